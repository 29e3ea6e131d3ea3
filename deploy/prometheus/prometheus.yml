# The Compose stack's settings. For a Prometheus of your own, take the rule files and the job.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml, runbooks.yml]

scrape_configs:
  - job_name: conformal-monitor
    static_configs:
      - targets: ["monitor:9655"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
