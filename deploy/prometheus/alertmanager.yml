# An example to merge into your own. Replace the two webhooks with your pager and your chat or ticket queue.
route:
  receiver: warnings
  # One notification a model, however many alerts and segments a fault sets off.
  # Alerts about the monitor itself have no model, and form one group a job.
  group_by: [job, model]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    # A route has groups of its own, so a warning that becomes a page goes out as news.
    - matchers: ['severity="page"']
      receiver: pages
      # A group outlives its last alert, and a new page that joins it waits this long, or ends unsent.
      group_interval: 30s
      repeat_interval: 4h

receivers:
  - name: pages
    webhook_configs:
      - url: http://127.0.0.1:5001/pages
  - name: warnings
    webhook_configs:
      - url: http://127.0.0.1:5001/warnings

# A page about one model is never held back, except by the page that says that the monitor sees nothing.
inhibit_rules:
  # When a warning becomes a page, Prometheus ends the warning. That must not read as "resolved".
  - source_matchers: ['severity="page"', 'alertname!="MonitorDown"']
    target_matchers: ['severity="warning"']
    equal: [alertname, job, shard, model]

  # Lost coverage is the symptom. The warnings that explain it stay on the dashboard.
  - source_matchers: ['alertname="CoverageBelowTarget"', 'severity="page"', 'segment=""']
    target_matchers: &causes
      - alertname=~"ExchangeabilityBroken|IntervalsWidened|PredictionsShifted"
      - severity="warning"
    equal: [job, model]
  - source_matchers: ['alertname="CoverageBelowTarget"', 'severity="page"']
    target_matchers: *causes
    equal: [job, model, segment]

  # Once the errors are known to have changed, the early warning adds nothing.
  - source_matchers: ['alertname="ExchangeabilityBroken"']
    target_matchers: ['alertname="PredictionsShifted"', 'severity="warning"']
    equal: [job, model, segment]

  - source_matchers: ['alertname="JoinFailing"']
    target_matchers: ['alertname="RecordsRejected"', 'severity="warning"']
    equal: [job, model]

  # A monitor that takes in nothing would report each of its models as silent.
  - source_matchers: ['alertname="MonitorDown"', 'reason=~"no_broker|cannot_write"']
    target_matchers: ['alertname=~"LabelsStopped|PredictionsStopped|MonitorLagging"']
    equal: [job]
