{{/* At most 52 characters, which leaves room for the suffixes of a StatefulSet's pods and revisions. */}}
{{- define "monitor.name" -}}
{{- if contains .Chart.Name .Release.Name -}}
{{ .Release.Name | trunc 52 | trimSuffix "-" }}
{{- else -}}
{{ .Release.Name | trunc 34 | trimSuffix "-" }}-{{ .Chart.Name }}
{{- end -}}
{{- end }}

{{- define "monitor.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The metadata of a resource: (dict "root" $ "suffix" "-x" "labels" (dict ...)). */}}
{{- define "monitor.metadata" -}}
name: {{ include "monitor.name" .root }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "monitor.selector" .root | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
