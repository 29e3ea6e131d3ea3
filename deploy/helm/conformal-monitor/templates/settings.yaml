apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "monitor.metadata" (dict "root" $) | nindent 2 }}
data:
  monitor.toml: {{ .Values.settings | toJson }}
{{- with .Values.secrets.env }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "monitor.metadata" (dict "root" $) | nindent 2 }}
data:
  {{- range $name, $value := . }}
  {{ $name | quote }}: {{ $value | b64enc | quote }}
  {{- end }}
{{- end }}
