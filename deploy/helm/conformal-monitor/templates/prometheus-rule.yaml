{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "monitor.metadata" (dict "root" $ "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- $groups := (.Files.Get "files/rules.yml" | fromYaml).groups }}
    {{- required "files/rules.yml must be a symbolic link: use a checkout that keeps links" $groups | toYaml | nindent 4 }}
    {{- with .Values.prometheusRule.runbookBaseUrl }}
    - name: conformal-monitor.site
      rules:
        - record: conformal:runbooks:info
          expr: vector(1)
          labels:
            url: {{ trimSuffix "/" . | quote }}
    {{- end }}
{{- end }}
