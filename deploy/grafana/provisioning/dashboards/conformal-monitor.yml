apiVersion: 1
providers:
  - name: conformal-monitor
    type: file
    folder: Conformal monitor
    options:
      path: /etc/grafana/conformal-monitor
