# The alerts about the monitor itself: with no series, healthy, firing, and resolved.
rule_files: [../rules.yml]
evaluation_interval: 1m
group_eval_order: [conformal-monitor.models, conformal-monitor.daemon, conformal-monitor.history]
tests:
  - name: a quick restart is silent, and an outage pages
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1 0 0 1 0x5 1
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 0m, exp_alerts: [] }
      - { alertname: MonitorDown, eval_time: 2m, exp_alerts: [] }
      - { alertname: MonitorDown, eval_time: 5m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, severity: page, reason: unreachable }
            exp_annotations:
              summary: "The monitor at a does not answer."
              description: Its models are not being watched.
              runbook_url: docs/runbooks/MonitorDown.md
      - { alertname: MonitorDown, eval_time: 10m, exp_alerts: [] }

  - name: a monitor is recognised under another job name, and its neighbours are not
    interval: 1m
    input_series:
      - series: up{job="pods",instance="a"}
        values: 1 1 1 0x5
      - series: conformal_build_info{job="pods",instance="a"}
        values: 1 1 1 stale
      - series: up{job="pods",instance="other"}
        values: 0x8
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 2m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: pods, instance: a, severity: page, reason: unreachable }
            exp_annotations:
              summary: "The monitor at a does not answer."
              description: Its models are not being watched.
              runbook_url: docs/runbooks/MonitorDown.md

  - name: no target at all
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 1x5
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 1m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: page, reason: absent }
            exp_annotations:
              summary: "Prometheus has no conformal-monitor target."
              description: No alert about a model can fire.
              runbook_url: docs/runbooks/MonitorDown.md

  - name: the only target vanishes
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1 1 stale
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 3m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, severity: page, reason: unreachable }
            exp_annotations:
              summary: "The monitor at a has left service discovery."
              description: Its models are not being watched.
              runbook_url: docs/runbooks/MonitorDown.md

  - name: one target of two vanishes
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x9 stale
      - series: up{job="conformal-monitor",instance="b"}
        values: 1x600
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 11m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, severity: page, reason: unreachable }
            exp_annotations:
              summary: "The monitor at a has left service discovery."
              description: Its models are not being watched.
              runbook_url: docs/runbooks/MonitorDown.md
      - alertname: MonitorDown
        eval_time: 600m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, severity: page, reason: unreachable }
            exp_annotations:
              summary: "The monitor at a has left service discovery."
              description: Its models are not being watched.
              runbook_url: docs/runbooks/MonitorDown.md

  - name: a target comes back at another address, overlapping the old one
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x9 stale
      - series: up{job="conformal-monitor",instance="b"}
        values: _x8 1x30
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 9m, exp_alerts: [] }
      - { alertname: MonitorDown, eval_time: 13m, exp_alerts: [] }
      - { alertname: MonitorDown, eval_time: 30m, exp_alerts: [] }

  - name: a standby is silent, ready or not, and so are its restarts
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x30
      - series: up{job="conformal-monitor",instance="b"}
        values: 1x30
      - series: conformal_shard_owned{job="conformal-monitor",instance="a",shard="s"}
        values: 1x30
      - series: conformal_shard_owned{job="conformal-monitor",instance="b",shard="s"}
        values: 0x30
      - series: conformal_ready{job="conformal-monitor",instance="b"}
        values: 0x30
      - series: conformal_shards{job="conformal-monitor",instance="b"}
        values: 0x30
      - series: conformal_start_timestamp_seconds{job="conformal-monitor",instance="b"}
        values: 0+60x30
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 30m, exp_alerts: [] }

  - name: a failover only warns
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1 0x30
      - series: up{job="conformal-monitor",instance="b"}
        values: 1x30
      - series: conformal_shard_owned{job="conformal-monitor",instance="a",shard="s"}
        values: 1 stale
      - series: conformal_shard_owned{job="conformal-monitor",instance="b",shard="s"}
        values: 0 0 1x30
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 10m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, severity: warning, reason: member_lost }
            exp_annotations:
              summary: "The monitor at a does not answer."
              description: >-
                The failover group has one member fewer. A shard that is left with no owner pages apart.
              runbook_url: docs/runbooks/MonitorDown.md

  - name: the last member of a failover group pages
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1 0x30
      - series: conformal_shard_owned{job="conformal-monitor",instance="a",shard="s"}
        values: 1 stale
    alert_rule_test:
      - alertname: MonitorDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, severity: page, reason: unreachable }
            exp_annotations:
              summary: "The monitor at a does not answer."
              description: Its models are not being watched.
              runbook_url: docs/runbooks/MonitorDown.md

  - name: a shard that nobody takes
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x30
      - series: up{job="conformal-monitor",instance="b"}
        values: 1x30
      - series: conformal_shard_owned{job="conformal-monitor",instance="a",shard="s"}
        values: 1 0x30
      - series: conformal_shard_owned{job="conformal-monitor",instance="b",shard="s"}
        values: 0x30
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 5m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, shard: s, severity: page, reason: no_owner }
            exp_annotations:
              summary: "No process owns shard s."
              description: Its models are not being watched.
              runbook_url: docs/runbooks/MonitorDown.md

  - name: a start that never ends
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x30
      - series: conformal_ready{job="conformal-monitor",instance="a"}
        values: 0x12 1
      - series: conformal_shards{job="conformal-monitor",instance="a"}
        values: 0x12 1
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 9m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, severity: page, reason: not_ready }
            exp_annotations:
              summary: "The monitor at a answers, but does not become ready."
              description: Its models are not being watched.
              runbook_url: docs/runbooks/MonitorDown.md
      - { alertname: MonitorDown, eval_time: 13m, exp_alerts: [] }

  - name: a crash loop
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x30
      - series: conformal_start_timestamp_seconds{job="conformal-monitor",instance="a"}
        values: 0+60x5 300x25
      - series: conformal_shards{job="conformal-monitor",instance="a"}
        values: 0x30
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 4m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, severity: page, reason: restarting }
            exp_annotations:
              summary: "The monitor at a has restarted 5 times in 15 minutes."
              description: It may be making no progress between restarts.
              runbook_url: docs/runbooks/MonitorDown.md
      - { alertname: MonitorDown, eval_time: 30m, exp_alerts: [] }

  - name: a full disk
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x30
      - series: conformal_store_ok{job="conformal-monitor",instance="a",shard="s"}
        values: 1 0x3 1
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 0m, exp_alerts: [] }
      - { alertname: MonitorDown, eval_time: 2m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, shard: s, severity: page, reason: cannot_write }
            exp_annotations:
              summary: "The monitor at a cannot save shard s."
              description: It accepts no records until it can. The usual cause is a full disk.
              runbook_url: docs/runbooks/MonitorDown.md
      - { alertname: MonitorDown, eval_time: 5m, exp_alerts: [] }

  - name: a dead broker
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x30
      - series: conformal_broker_up{job="conformal-monitor",instance="a",shard="s"}
        values: 1 0x6 1
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 0m, exp_alerts: [] }
      - { alertname: MonitorDown, eval_time: 5m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, shard: s, severity: page, reason: no_broker }
            exp_annotations:
              summary: "The monitor at a cannot reach Kafka for shard s."
              description: It sees no records. It will catch up on those that the broker retains.
              runbook_url: docs/runbooks/MonitorDown.md
      - { alertname: MonitorDown, eval_time: 8m, exp_alerts: [] }

  - name: a missing topic
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x30
      - series: conformal_missing_topic{job="conformal-monitor",instance="a",shard="s",topic="labels"}
        values: _ 1x11 stale
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 0m, exp_alerts: [] }
      - { alertname: MonitorDown, eval_time: 10m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, shard: s, topic: labels, severity: page, reason: no_topic }
            exp_annotations:
              summary: "Kafka has no topic labels for shard s."
              description: The monitor sees none of the records that it expects there.
              runbook_url: docs/runbooks/MonitorDown.md
      - { alertname: MonitorDown, eval_time: 13m, exp_alerts: [] }

  - name: partitions that no shard lists page once, however many shards report them
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x30
      - series: conformal_unread_partition{job="conformal-monitor",instance="a",shard="s",topic="labels",partition="4"}
        values: _ 1x11 stale
      - series: conformal_unread_partition{job="conformal-monitor",instance="a",shard="t",topic="labels",partition="4"}
        values: _ 1x11 stale
    alert_rule_test:
      - { alertname: MonitorDown, eval_time: 10m, exp_alerts: [] }
      - alertname: MonitorDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, topic: labels, severity: page, reason: unread_partition }
            exp_annotations:
              summary: "No shard reads 1 of the partitions of labels."
              description: The records there are in no figure.
              runbook_url: docs/runbooks/MonitorDown.md
      - { alertname: MonitorDown, eval_time: 13m, exp_alerts: [] }

  - name: dead letters that cannot be written
    interval: 1m
    input_series:
      - series: conformal_undelivered_dead_letters{job="conformal-monitor",instance="a",shard="s"}
        values: _ 0 7x11 0
    alert_rule_test:
      - { alertname: DeadLettersUndelivered, eval_time: 0m, exp_alerts: [] }
      - { alertname: DeadLettersUndelivered, eval_time: 11m, exp_alerts: [] }
      - alertname: DeadLettersUndelivered
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, shard: s, severity: warning }
            exp_annotations:
              summary: "Shard s cannot write 7 dead letters."
              description: They wait in the monitor's state, which grows until their topic takes them.
              runbook_url: docs/runbooks/DeadLettersUndelivered.md
      - { alertname: DeadLettersUndelivered, eval_time: 14m, exp_alerts: [] }

  - name: a refused reload
    interval: 1m
    input_series:
      - series: conformal_settings_ok{job="conformal-monitor",instance="a"}
        values: _ 1 0x6 1
    alert_rule_test:
      - { alertname: SettingsRefused, eval_time: 0m, exp_alerts: [] }
      - { alertname: SettingsRefused, eval_time: 1m, exp_alerts: [] }
      - { alertname: SettingsRefused, eval_time: 6m, exp_alerts: [] }
      - alertname: SettingsRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, instance: a, severity: warning }
            exp_annotations:
              summary: "The monitor at a refused its new settings."
              description: The earlier settings are in force, but a restart would fail on this file.
              runbook_url: docs/runbooks/SettingsRefused.md
      - { alertname: SettingsRefused, eval_time: 9m, exp_alerts: [] }

  - name: a loss warns for an hour, and not again after an outage
    interval: 1m
    input_series:
      - series: conformal_lost_records_total{job="conformal-monitor",instance="a",topic="labels",partition="0"}
        values: _ 0 30x70 stale _x89 30x70
    alert_rule_test:
      - { alertname: RecordsLost, eval_time: 0m, exp_alerts: [] }
      - { alertname: RecordsLost, eval_time: 1m, exp_alerts: [] }
      - alertname: RecordsLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, topic: labels, severity: warning }
            exp_annotations:
              summary: "Kafka has deleted 30 records of labels before the monitor read them."
              description: They are in no figure, and their partners in the join will expire or be orphaned.
              runbook_url: docs/runbooks/RecordsLost.md
      - { alertname: RecordsLost, eval_time: 65m, exp_alerts: [] }
      - { alertname: RecordsLost, eval_time: 170m, exp_alerts: [] }
      - { alertname: RecordsLost, eval_time: 200m, exp_alerts: [] }

  - name: a loss in the very first scrape
    interval: 1m
    input_series:
      - series: conformal_lost_records_total{job="conformal-monitor",instance="a",topic="labels",partition="0"}
        values: 2000000x5
    alert_rule_test:
      - alertname: RecordsLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: { job: conformal-monitor, topic: labels, severity: warning }
            exp_annotations:
              summary: "Kafka has deleted 2000000 records of labels before the monitor read them."
              description: They are in no figure, and their partners in the join will expire or be orphaned.
              runbook_url: docs/runbooks/RecordsLost.md
