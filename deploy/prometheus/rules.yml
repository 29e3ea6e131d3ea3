# Load this file as it is. docs/deployment.md explains the job name and the runbook links.
groups:
  # The daemon decides when a model's alert fires and whether it pages, so that `replay` shows what production
  # would send. These rules carry its decisions across restarts. Their order matters.
  - name: conformal-monitor.models
    rules:
      # Each firing alert's size, kind and severity. Without the instance, it stays the same alert when its model
      # moves to another process.
      - record: conformal:alert:reported
        expr: |
          topk without (severity, kind) (1, max without (instance, pod) (
            (conformal_alert_info * ignoring (kind) group_left conformal_alert_value or ignoring (kind) conformal_alert == 1)
            * ignoring (severity, kind) group_left (severity)
            (label_replace(conformal_alert_paging == 1, "severity", "page", "", "") or ignoring (severity) conformal_alert == 1)
          ))

      # The monitor's targets: those of a job with its name, and any other that has answered as a monitor.
      - record: instance:conformal_target:up
        expr: |
          up{job=~"conformal-monitor(/.*)?"}
          or up and on (job, instance) present_over_time(conformal_build_info[1d])
      - record: job:conformal_target:count
        expr: count by (job) (instance:conformal_target:up)
      - record: job:conformal_target:steady_count
        expr: min_over_time(job:conformal_target:count[5m])

      # 0 for a target that fails its scrape. 1 for one that left service discovery with none in its place.
      - record: instance:conformal_target:missing
        expr: |
          instance:conformal_target:up == 0
          or (
            present_over_time(instance:conformal_target:up[1d])
            unless on (job, instance) instance:conformal_target:up
            unless on (job) job:conformal_target:count >= max_over_time(job:conformal_target:steady_count[1d])
          )

      # A process reports no alerts while it starts or catches up, and needs a minute more to judge silence.
      - record: instance:conformal_settled:present
        expr: |
          group by (job, instance) (
            conformal_start_timestamp_seconds == conformal_start_timestamp_seconds offset 2m
            unless on (job, instance) (
              changes(conformal_shards[2m]) > 0
              or min_over_time(conformal_ready[2m]) == 0
              or min_over_time(conformal_broker_up[2m]) == 0
              or max_over_time(conformal_catching_up[2m]) == 1
            )
          )

      # Only members of a failover group export conformal_shard_owned. There, a lost process is no lost shard.
      - record: job:conformal_impaired:present
        expr: |
          group by (job) (
            (instance:conformal_target:missing unless on (job) conformal_shard_owned)
            or max by (job, shard) (conformal_shard_owned) == 0
            or conformal_start_timestamp_seconds unless on (job, instance) instance:conformal_settled:present
          )

      # Silence from an impaired job is not good news: an alert stands until a settled process reports it as 0.
      - record: conformal:alert:firing
        expr: |
          conformal:alert:reported
          or ignoring (severity, kind, segment) (
            conformal:alert:firing
            and on (job) present_over_time(job:conformal_impaired:present[1m])
            unless ignoring (severity, kind, segment, instance, pod)
            (conformal_alert == 0 and on (job, instance) instance:conformal_settled:present)
          )

      - alert: CoverageBelowTarget
        expr: conformal:alert:firing{alert="CoverageBelowTarget"}
        labels: &decided-by-the-daemon
          severity: '{{ or $labels.severity "warning" }}'
          # An empty value removes a label, so that a new kind does not make a new alert.
          alert: ""
          kind: ""
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.segment }} [{{ . }}]{{ end }}: coverage is too low
            {{- with $labels.kind }}; {{ . }} coverage is {{ $value | humanizePercentage }}{{ end }}
            {{- with printf "conformal_target_coverage_ratio{job=%q,model=%q,primary='true'}" $labels.job $labels.model | query }}
            (target {{ . | first | value | humanizePercentage }}){{ end }}.
          description: Intervals or sets miss the label more often than was promised, and have kept doing so.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/CoverageBelowTarget.md

      - alert: ExchangeabilityBroken
        expr: conformal:alert:firing{alert="ExchangeabilityBroken"}
        labels: *decided-by-the-daemon
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.segment }} [{{ . }}]{{ end }}: the errors have changed
            {{- with $labels.kind }}; {{ . }}, and the old threshold now covers {{ $value | humanizePercentage }}{{ end }}
            {{- with printf "conformal_target_coverage_ratio{job=%q,model=%q,primary='true'}" $labels.job $labels.model | query }}
            (target {{ . | first | value | humanizePercentage }}){{ end }}.
          description: >-
            The errors no longer look like those that the threshold was calibrated on. Adaptation may be
            hiding this from the coverage figure.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/ExchangeabilityBroken.md

      - alert: IntervalsWidened
        expr: conformal:alert:firing{alert="IntervalsWidened"}
        labels: *decided-by-the-daemon
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.segment }} [{{ . }}]{{ end }}: intervals or sets have grown
            {{- with $labels.kind }}; they are {{ printf "%.1f" $value }} times their usual size{{ end }}.
          description: Coverage holds only because intervals or sets are larger than usual.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/IntervalsWidened.md

      - alert: PredictionsShifted
        expr: conformal:alert:firing{alert="PredictionsShifted"}
        labels: *decided-by-the-daemon
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.segment }} [{{ . }}]{{ end }}: the predictions have shifted
            {{- with $labels.kind }}; they are {{ . }}, by {{ printf "%.1f" $value }} standard deviations{{ end }}.
          description: >-
            The model's outputs are distributed differently. Labels will show whether its errors changed too.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/PredictionsShifted.md

      - alert: LabelsStopped
        expr: conformal:alert:firing{alert="LabelsStopped"}
        labels: *decided-by-the-daemon
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.segment }} [{{ . }}]{{ end }}: labels have stopped
            {{- with $labels.kind }}; none has matched for {{ $value | humanizeDuration }}{{ end }}.
          description: >-
            No label has come for longer than is usual for this model. Its coverage figures are stale.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/LabelsStopped.md

      - alert: PredictionsStopped
        expr: conformal:alert:firing{alert="PredictionsStopped"}
        labels: *decided-by-the-daemon
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.segment }} [{{ . }}]{{ end }}: predictions have stopped
            {{- with $labels.kind }}; none has come for {{ $value | humanizeDuration }}{{ end }}.
          description: No prediction has come for longer than is usual for this model.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/PredictionsStopped.md

      - alert: JoinFailing
        expr: conformal:alert:firing{alert="JoinFailing"}
        labels: *decided-by-the-daemon
        annotations:
          summary: >-
            {{ $labels.model }}: labels do not find their predictions
            {{- with $labels.kind }}; {{ $value | humanizePercentage }} of the latest matched{{ end }}.
          description: >-
            Records arrive, but few of them match by id. Coverage is measured on what is left, if anything.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/JoinFailing.md

      - alert: RecordsRejected
        expr: conformal:alert:firing{alert="RecordsRejected"}
        labels: *decided-by-the-daemon
        annotations:
          summary: >-
            {{ or $labels.model (print "Shard " $labels.shard) }}: records are being rejected
            {{- with $labels.kind }}; {{ $value | humanizePercentage }} of the latest{{ end }}.
          description: An unusual share of records cannot be read or used.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/RecordsRejected.md

      - alert: MonitorLagging
        expr: conformal:alert:firing{alert="MonitorLagging"}
        labels: *decided-by-the-daemon
        annotations:
          summary: >-
            Shard {{ $labels.shard }}: the monitor is behind
            {{- with $labels.kind }}; it was last up to date {{ $value | humanizeDuration }} ago{{ end }}.
          description: Figures, thresholds and alerts describe the past until the monitor catches up.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/MonitorLagging.md

  - name: conformal-monitor.daemon
    rules:
      - alert: MonitorDown
        expr: instance:conformal_target:missing unless on (job) conformal_shard_owned
        for: 2m
        labels: { severity: page, reason: unreachable }
        annotations:
          summary: &missing >-
            The monitor at {{ $labels.instance }}
            {{ if $value }}has left service discovery{{ else }}does not answer{{ end }}.
          description: Its models are not being watched.
          runbook_url: &monitor-down >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/MonitorDown.md

      - alert: MonitorDown
        expr: instance:conformal_target:missing and on (job) conformal_shard_owned
        for: 10m
        labels: { severity: warning, reason: member_lost }
        annotations:
          summary: *missing
          description: The failover group has one member fewer. A shard that is left with no owner pages apart.
          runbook_url: *monitor-down

      - alert: MonitorDown
        expr: absent(instance:conformal_target:up) unless on () instance:conformal_target:missing
        for: 2m
        labels: { severity: page, reason: absent }
        annotations:
          summary: Prometheus has no conformal-monitor target.
          description: No alert about a model can fire.
          runbook_url: *monitor-down

      - alert: MonitorDown
        expr: max without (instance, pod) (conformal_shard_owned) == 0
        for: 5m
        labels: { severity: page, reason: no_owner }
        annotations:
          summary: No process owns shard {{ $labels.shard }}.
          description: Its models are not being watched.
          runbook_url: *monitor-down

      - alert: MonitorDown
        expr: |
          conformal_ready == 0
          unless on (job, instance) (conformal_shards == 0 and on (job, instance) conformal_shard_owned)
        for: 10m
        labels: { severity: page, reason: not_ready }
        annotations:
          summary: The monitor at {{ $labels.instance }} answers, but does not become ready.
          description: Its models are not being watched.
          runbook_url: *monitor-down

      # Each restart may be too brief for the rules above.
      - alert: MonitorDown
        expr: |
          changes(conformal_start_timestamp_seconds[15m]) >= 5
          unless on (job, instance)
          (max_over_time(conformal_shards[15m]) == 0 and on (job) present_over_time(conformal_shard_owned[15m]))
        labels: { severity: page, reason: restarting }
        annotations:
          summary: The monitor at {{ $labels.instance }} has restarted {{ $value }} times in 15 minutes.
          description: It may be making no progress between restarts.
          runbook_url: *monitor-down

      - alert: MonitorDown
        expr: conformal_store_ok == 0
        for: 2m
        labels: { severity: page, reason: cannot_write }
        annotations:
          summary: The monitor at {{ $labels.instance }} cannot save shard {{ $labels.shard }}.
          description: It accepts no records until it can. The usual cause is a full disk.
          runbook_url: *monitor-down

      - alert: MonitorDown
        expr: conformal_broker_up == 0
        for: 5m
        labels: { severity: page, reason: no_broker }
        annotations:
          summary: The monitor at {{ $labels.instance }} cannot reach Kafka for shard {{ $labels.shard }}.
          description: It sees no records. It will catch up on those that the broker retains.
          runbook_url: *monitor-down

      - alert: MonitorDown
        expr: conformal_missing_topic == 1
        for: 10m
        labels: { severity: page, reason: no_topic }
        annotations:
          summary: Kafka has no topic {{ $labels.topic }} for shard {{ $labels.shard }}.
          description: The monitor sees none of the records that it expects there.
          runbook_url: *monitor-down

      - alert: MonitorDown
        expr: count by (job, topic) (group by (job, topic, partition) (conformal_unread_partition))
        for: 10m
        labels: { severity: page, reason: unread_partition }
        annotations:
          summary: No shard reads {{ $value }} of the partitions of {{ $labels.topic }}.
          description: The records there are in no figure.
          runbook_url: *monitor-down

      - alert: DeadLettersUndelivered
        expr: max without (instance, pod) (conformal_undelivered_dead_letters) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} cannot write {{ printf "%.0f" $value }} dead letters.
          description: They wait in the monitor's state, which grows until their topic takes them.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/DeadLettersUndelivered.md

      - alert: SettingsRefused
        expr: conformal_settings_ok == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The monitor at {{ $labels.instance }} refused its new settings.
          description: The earlier settings are in force, but a restart would fail on this file.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/SettingsRefused.md

  - name: conformal-monitor.history
    interval: 1m
    rules:
      - record: topic:conformal_lost_records:sum
        expr: sum without (instance, pod, partition) (conformal_lost_records_total)

      # A loss is usually found at a start after a long outage. increase() would miss a counter that appears then.
      - alert: RecordsLost
        expr: |
          topic:conformal_lost_records:sum > 0
          unless topic:conformal_lost_records:sum == last_over_time(topic:conformal_lost_records:sum[14d] offset 1h)
        labels: { severity: warning }
        annotations:
          summary: >-
            Kafka has deleted {{ printf "%.0f" $value }} records of {{ $labels.topic }} before the monitor read them.
          description: They are in no figure, and their partners in the join will expire or be orphaned.
          runbook_url: >-
            {{ with query "conformal:runbooks:info" }}{{ . | first | label "url" }}{{ else }}docs/runbooks{{ end }}/RecordsLost.md

      # Whole models only: a day of every segment is too much to read each minute.
      - record: model:conformal_coverage:ratio_rate1h
        expr: |
          sum without (instance, pod) (rate(conformal_covered_total{segment=""}[1h]))
          / (sum without (instance, pod) (rate(conformal_scored_total{segment=""}[1h])) > 0)
      - record: model:conformal_coverage:ratio_rate1d
        expr: |
          sum without (instance, pod) (rate(conformal_covered_total{segment=""}[1d]))
          / (sum without (instance, pod) (rate(conformal_scored_total{segment=""}[1d])) > 0)
      - record: model:conformal_width:mean1h
        expr: |
          sum without (instance, pod) (rate(conformal_width_total{segment=""}[1h]))
          / (sum without (instance, pod) (rate(conformal_finite_intervals_total{segment=""}[1h])) > 0)
