image:
  # No image is published. Build deploy/Dockerfile and push it to a registry of yours.
  repository: conformal-monitor
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of the settings file: --set-file settings=monitor.toml. The chart sets `listen` and `state`.
# With no [kafka] table the monitor takes its events over HTTP, which needs CONFORMAL_MONITOR_TOKEN below.
settings: ""

# More than one needs a [failover] table in the settings.
replicas: 1

secrets:
  # Environment variables, such as CONFORMAL_MONITOR_TOKEN, that the chart keeps in a Secret of its own.
  env: {}
  # An existing Secret whose keys become environment variables.
  envFrom: ""
  # An existing Secret whose keys become files in /etc/conformal-monitor/secrets, such as TLS keys.
  filesFrom: ""

# The volume for the state and the compiled code. It outlives the release.
# docs/operations.md sizes it, and the memory below, from your traffic and streams.
persistence:
  size: 20Gi
  storageClass: "" # the cluster's default

resources:
  requests:
    cpu: 500m
    memory: 1Gi
  limits:
    memory: 2Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# For calibration files and the like.
extraVolumes: []
extraVolumeMounts: []

# These two need the Prometheus operator. Set the labels by which your Prometheus selects them.
serviceMonitor:
  enabled: true
  interval: 15s
  labels: {}
prometheusRule:
  # The rules cover every monitor that a Prometheus scrapes, so enable them in one release only.
  enabled: true
  labels: {}
  # Where your copy of docs/runbooks is served.
  runbookBaseUrl: ""

# A ConfigMap for Grafana's dashboard sidecar. Likewise in one release only.
dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"
  annotations: {}
