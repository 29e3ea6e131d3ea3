# Each alert that the daemon decides: with no series, at 0, firing, and at 0 again.
rule_files: [../rules.yml]
evaluation_interval: 1m
group_eval_order: [conformal-monitor.models, conformal-monitor.daemon, conformal-monitor.history]
tests:
  - name: CoverageBelowTarget
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="CoverageBelowTarget",model="eta"}
        values: _ 0 1 0
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="CoverageBelowTarget",model="eta",kind="served"}
        values: _ _ 1 stale
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="CoverageBelowTarget",model="eta"}
        values: _ _ 0.712 stale
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="CoverageBelowTarget",model="eta"}
        values: _ _ 1 stale
      - series: conformal_target_coverage_ratio{job="conformal-monitor",instance="a",model="eta",primary="true"}
        values: 0.975x3
    alert_rule_test:
      - { alertname: CoverageBelowTarget, eval_time: 0m, exp_alerts: [] }
      - { alertname: CoverageBelowTarget, eval_time: 1m, exp_alerts: [] }
      - alertname: CoverageBelowTarget
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, model: eta, severity: page }
            exp_annotations:
              summary: "eta: coverage is too low; served coverage is 71.2% (target 97.5%)."
              description: >-
                Intervals or sets miss the label more often than was promised, and have kept doing so.
              runbook_url: docs/runbooks/CoverageBelowTarget.md
      - { alertname: CoverageBelowTarget, eval_time: 3m, exp_alerts: [] }

  - name: ExchangeabilityBroken
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta",segment="north"}
        values: _ 0 1 0
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta",segment="north",kind="errors larger"}
        values: _ _ 1 stale
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta",segment="north"}
        values: _ _ 0.61 stale
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta",segment="north"}
        values: _ _ 0 stale
      - series: conformal_target_coverage_ratio{job="conformal-monitor",instance="a",model="eta",primary="true"}
        values: 0.975x3
    alert_rule_test:
      - { alertname: ExchangeabilityBroken, eval_time: 0m, exp_alerts: [] }
      - { alertname: ExchangeabilityBroken, eval_time: 1m, exp_alerts: [] }
      - alertname: ExchangeabilityBroken
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, model: eta, segment: north, severity: warning }
            exp_annotations:
              summary: "eta [north]: the errors have changed; errors larger, and the old threshold now covers 61% (target 97.5%)."
              description: >-
                The errors no longer look like those that the threshold was calibrated on. Adaptation may be
                hiding this from the coverage figure.
              runbook_url: docs/runbooks/ExchangeabilityBroken.md
      - { alertname: ExchangeabilityBroken, eval_time: 3m, exp_alerts: [] }

  - name: IntervalsWidened
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="IntervalsWidened",model="eta"}
        values: _ 0 1 0
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="IntervalsWidened",model="eta",kind="wider"}
        values: _ _ 1 stale
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="IntervalsWidened",model="eta"}
        values: _ _ 2.14 stale
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="IntervalsWidened",model="eta"}
        values: _ _ 0 stale
    alert_rule_test:
      - { alertname: IntervalsWidened, eval_time: 0m, exp_alerts: [] }
      - { alertname: IntervalsWidened, eval_time: 1m, exp_alerts: [] }
      - alertname: IntervalsWidened
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, model: eta, severity: warning }
            exp_annotations:
              summary: "eta: intervals or sets have grown; they are 2.1 times their usual size."
              description: Coverage holds only because intervals or sets are larger than usual.
              runbook_url: docs/runbooks/IntervalsWidened.md
      - { alertname: IntervalsWidened, eval_time: 3m, exp_alerts: [] }

  - name: PredictionsShifted
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="PredictionsShifted",model="eta"}
        values: _ 0 1 0
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="PredictionsShifted",model="eta",kind="higher"}
        values: _ _ 1 stale
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="PredictionsShifted",model="eta"}
        values: _ _ 0.8 stale
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="PredictionsShifted",model="eta"}
        values: _ _ 0 stale
    alert_rule_test:
      - { alertname: PredictionsShifted, eval_time: 0m, exp_alerts: [] }
      - { alertname: PredictionsShifted, eval_time: 1m, exp_alerts: [] }
      - alertname: PredictionsShifted
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, model: eta, severity: warning }
            exp_annotations:
              summary: "eta: the predictions have shifted; they are higher, by 0.8 standard deviations."
              description: >-
                The model's outputs are distributed differently. Labels will show whether its errors changed
                too.
              runbook_url: docs/runbooks/PredictionsShifted.md
      - { alertname: PredictionsShifted, eval_time: 3m, exp_alerts: [] }

  - name: LabelsStopped
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="LabelsStopped",model="eta"}
        values: _ 0 1 0
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="LabelsStopped",model="eta",kind="predictions continue"}
        values: _ _ 1 stale
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="LabelsStopped",model="eta"}
        values: _ _ 7200 stale
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="LabelsStopped",model="eta"}
        values: _ _ 1 stale
    alert_rule_test:
      - { alertname: LabelsStopped, eval_time: 0m, exp_alerts: [] }
      - { alertname: LabelsStopped, eval_time: 1m, exp_alerts: [] }
      - alertname: LabelsStopped
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, model: eta, severity: page }
            exp_annotations:
              summary: "eta: labels have stopped; none has matched for 2h 0m 0s."
              description: >-
                No label has come for longer than is usual for this model. Its coverage figures are stale.
              runbook_url: docs/runbooks/LabelsStopped.md
      - { alertname: LabelsStopped, eval_time: 3m, exp_alerts: [] }

  - name: PredictionsStopped
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="PredictionsStopped",model="eta"}
        values: _ 0 1 0
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="PredictionsStopped",model="eta",kind="silence"}
        values: _ _ 1 stale
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="PredictionsStopped",model="eta"}
        values: _ _ 600 stale
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="PredictionsStopped",model="eta"}
        values: _ _ 0 stale
    alert_rule_test:
      - { alertname: PredictionsStopped, eval_time: 0m, exp_alerts: [] }
      - { alertname: PredictionsStopped, eval_time: 1m, exp_alerts: [] }
      - alertname: PredictionsStopped
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, model: eta, severity: warning }
            exp_annotations:
              summary: "eta: predictions have stopped; none has come for 10m 0s."
              description: No prediction has come for longer than is usual for this model.
              runbook_url: docs/runbooks/PredictionsStopped.md
      - { alertname: PredictionsStopped, eval_time: 3m, exp_alerts: [] }

  - name: JoinFailing
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="JoinFailing",model="eta"}
        values: _ 0 1 0
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="JoinFailing",model="eta",kind="never matched"}
        values: _ _ 1 stale
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="JoinFailing",model="eta"}
        values: _ _ 0 stale
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="JoinFailing",model="eta"}
        values: _ _ 1 stale
    alert_rule_test:
      - { alertname: JoinFailing, eval_time: 0m, exp_alerts: [] }
      - { alertname: JoinFailing, eval_time: 1m, exp_alerts: [] }
      - alertname: JoinFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, model: eta, severity: page }
            exp_annotations:
              summary: "eta: labels do not find their predictions; 0% of the latest matched."
              description: >-
                Records arrive, but few of them match by id. Coverage is measured on what is left, if
                anything.
              runbook_url: docs/runbooks/JoinFailing.md
      - { alertname: JoinFailing, eval_time: 3m, exp_alerts: [] }

  - name: RecordsRejected
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="RecordsRejected",model="eta"}
        values: _ 0 1 0
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="RecordsRejected",model="eta",kind="rejected"}
        values: _ _ 1 stale
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="RecordsRejected",model="eta"}
        values: _ _ 0.4 stale
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="RecordsRejected",model="eta"}
        values: _ _ 0 stale
    alert_rule_test:
      - { alertname: RecordsRejected, eval_time: 0m, exp_alerts: [] }
      - { alertname: RecordsRejected, eval_time: 1m, exp_alerts: [] }
      - alertname: RecordsRejected
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, model: eta, severity: warning }
            exp_annotations:
              summary: "eta: records are being rejected; 40% of the latest."
              description: An unusual share of records cannot be read or used.
              runbook_url: docs/runbooks/RecordsRejected.md
      - { alertname: RecordsRejected, eval_time: 3m, exp_alerts: [] }

  - name: MonitorLagging
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="MonitorLagging",shard="default"}
        values: _ 0 1 0
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="MonitorLagging",shard="default",kind="behind"}
        values: _ _ 1 stale
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="MonitorLagging",shard="default"}
        values: _ _ 420 stale
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="MonitorLagging",shard="default"}
        values: _ _ 0 stale
    alert_rule_test:
      - { alertname: MonitorLagging, eval_time: 0m, exp_alerts: [] }
      - { alertname: MonitorLagging, eval_time: 1m, exp_alerts: [] }
      - alertname: MonitorLagging
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, shard: default, severity: warning }
            exp_annotations:
              summary: "Shard default: the monitor is behind; it was last up to date 7m 0s ago."
              description: Figures, thresholds and alerts describe the past until the monitor catches up.
              runbook_url: docs/runbooks/MonitorLagging.md
      - { alertname: MonitorLagging, eval_time: 3m, exp_alerts: [] }

  - name: conformal_alert alone is enough, and runbook links take the site's address
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1
      - series: conformal:runbooks:info{url="https://wiki.example/runbooks"}
        values: 1
    alert_rule_test:
      - alertname: ExchangeabilityBroken
        eval_time: 0m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, model: eta, severity: warning }
            exp_annotations:
              summary: "eta: the errors have changed."
              description: >-
                The errors no longer look like those that the threshold was calibrated on. Adaptation may be
                hiding this from the coverage figure.
              runbook_url: https://wiki.example/runbooks/ExchangeabilityBroken.md
