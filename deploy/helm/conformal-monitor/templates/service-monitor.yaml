{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "monitor.metadata" (dict "root" $ "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "monitor.selector" $ | nindent 6 }}
      app.kubernetes.io/component: http
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        # The rules take each job for one deployment.
        - action: replace
          targetLabel: job
          replacement: conformal-monitor/{{ .Release.Namespace }}/{{ .Release.Name }}
        # A pod keeps its name across restarts, but not its address.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
{{- end }}
