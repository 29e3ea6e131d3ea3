apiVersion: v1
kind: Service
metadata:
  {{- include "monitor.metadata" (dict "root" $ "labels" (dict "app.kubernetes.io/component" "http")) | nindent 2 }}
spec:
  selector:
    {{- include "monitor.selector" $ | nindent 4 }}
  ports:
    - name: http
      port: 9655
      targetPort: http
---
# Gives each pod a name, for the commands that must reach the owner of a shard.
apiVersion: v1
kind: Service
metadata:
  {{- include "monitor.metadata" (dict "root" $ "suffix" "-pods") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "monitor.selector" $ | nindent 4 }}
