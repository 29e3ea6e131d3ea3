# Tells rules.yml where your copy of docs/runbooks is served. In the Compose stack, Prometheus serves it.
groups:
  - name: conformal-monitor.site
    rules:
      - record: conformal:runbooks:info
        expr: vector(1)
        labels:
          url: http://localhost:9090/user
