# A model's alert neither resolves nor fires anew because of something that happened to the daemon.
rule_files: [../rules.yml]
evaluation_interval: 1m
group_eval_order: [conformal-monitor.models, conformal-monitor.daemon, conformal-monitor.history]
tests:
  - name: a page outlasts half an hour down, the start and the catch-up, and then resolves
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1 1 0x29 1x10
      - series: conformal_start_timestamp_seconds{job="conformal-monitor",instance="a"}
        values: 0 0 stale _x29 1900x10
      - series: conformal_ready{job="conformal-monitor",instance="a"}
        values: 1 1 stale _x29 0 0 1x8
      - series: conformal_catching_up{job="conformal-monitor",instance="a",shard="default"}
        values: 0 0 stale _x31 1x3 0x4
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1 1 stale _x31 0x4 1 1 0x2
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1 1 stale _x36 1 1 stale
    promql_expr_test:
      - expr: &severities count by (severity) (ALERTS{alertname="ExchangeabilityBroken"})
        eval_time: 30m
        exp_samples: [{ labels: '{severity="page"}', value: 1 }]
      - { expr: *severities, eval_time: 33m, exp_samples: [{ labels: '{severity="page"}', value: 1 }] }
      - { expr: *severities, eval_time: 38m, exp_samples: [{ labels: '{severity="page"}', value: 1 }] }
      - expr: &start max(ALERTS_FOR_STATE{alertname="ExchangeabilityBroken"}) # moves if it fires anew
        eval_time: 40m
        exp_samples: [{ labels: '{}', value: 0 }]
      - { expr: *severities, eval_time: 41m, exp_samples: [] }

  - name: an alert that ended during the outage resolves once the process has settled
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1 0 0 1x5
      - series: conformal_start_timestamp_seconds{job="conformal-monitor",instance="a"}
        values: 0 stale _ 170x5
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1 stale _ 0x5
    promql_expr_test:
      - { expr: *severities, eval_time: 4m, exp_samples: [{ labels: '{severity="warning"}', value: 1 }] }
      - { expr: *severities, eval_time: 5m, exp_samples: [] }

  - name: a restart between two scrapes leaves the daemon time to find a silence again
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x9
      - series: conformal_start_timestamp_seconds{job="conformal-monitor",instance="a"}
        values: 0x4 290x4
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1x4 0 0 1x2
    promql_expr_test:
      - { expr: *start, eval_time: 8m, exp_samples: [{ labels: '{}', value: 0 }] }

  - name: so does a dead broker
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x9
      - series: conformal_start_timestamp_seconds{job="conformal-monitor",instance="a"}
        values: 0x9
      - series: conformal_broker_up{job="conformal-monitor",instance="a"}
        values: 1x3 0x2 1x2
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1x3 0x3 1 1
    promql_expr_test:
      - { expr: *start, eval_time: 9m, exp_samples: [{ labels: '{}', value: 0 }] }

  - name: an alert stays the same alert when its shard moves
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1 0x10
      - series: up{job="conformal-monitor",instance="b"}
        values: 1x11
      - series: conformal_shard_owned{job="conformal-monitor",instance="a",shard="s"}
        values: 1 stale
      - series: conformal_shard_owned{job="conformal-monitor",instance="b",shard="s"}
        values: 0x4 1x6
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1 stale
      - series: conformal_alert{job="conformal-monitor",instance="b",alert="ExchangeabilityBroken",model="eta"}
        values: _x5 1x6
    promql_expr_test:
      - { expr: *start, eval_time: 11m, exp_samples: [{ labels: '{}', value: 0 }] }

  - name: a retired model's alert resolves at once
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x6
      - series: conformal_start_timestamp_seconds{job="conformal-monitor",instance="a"}
        values: 0x6
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1x4 stale
    promql_expr_test:
      - { expr: *severities, eval_time: 4m, exp_samples: [{ labels: '{severity="warning"}', value: 1 }] }
      - { expr: *severities, eval_time: 5m, exp_samples: [] }

  - name: one process's outage does not hold another's alert
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x6
      - series: conformal_start_timestamp_seconds{job="conformal-monitor",instance="a"}
        values: 0x6
      - series: up{job="conformal-monitor",instance="b"}
        values: 0x6
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1x4 0
    promql_expr_test:
      - { expr: *severities, eval_time: 4m, exp_samples: [{ labels: '{severity="warning"}', value: 1 }] }
      - { expr: *severities, eval_time: 5m, exp_samples: [] }

  - name: a segment's alert ends with its series, during another process's outage too
    interval: 1m
    input_series:
      - series: up{job="conformal-monitor",instance="a"}
        values: 1x6
      - series: conformal_start_timestamp_seconds{job="conformal-monitor",instance="a"}
        values: 0x6
      - series: up{job="conformal-monitor",instance="b"}
        values: 0x6
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta",segment="north"}
        values: 1x4 stale
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: _x5 0
    promql_expr_test:
      - { expr: *severities, eval_time: 4m, exp_samples: [{ labels: '{severity="warning"}', value: 1 }] }
      - { expr: *severities, eval_time: 5m, exp_samples: [] }

  - name: a new kind keeps the alert, and a page replaces it
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1x2
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta",kind="bad"}
        values: 1 stale
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta",kind="worse"}
        values: _ 1 1
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 0.8 0.7 0.6
      - series: conformal_alert_paging{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 0 0 1
    promql_expr_test:
      - { expr: *severities, eval_time: 1m, exp_samples: [{ labels: '{severity="warning"}', value: 1 }] }
      - { expr: *start, eval_time: 1m, exp_samples: [{ labels: '{}', value: 0 }] }
      - { expr: *severities, eval_time: 2m, exp_samples: [{ labels: '{severity="page"}', value: 1 }] }

  - name: two owners for a moment make one alert
    interval: 1m
    input_series:
      - series: conformal_alert{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 1
      - series: conformal_alert{job="conformal-monitor",instance="b",alert="ExchangeabilityBroken",model="eta"}
        values: 1
      - series: conformal_alert_info{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta",kind="old"}
        values: 1
      - series: conformal_alert_info{job="conformal-monitor",instance="b",alert="ExchangeabilityBroken",model="eta",kind="new"}
        values: 1
      - series: conformal_alert_value{job="conformal-monitor",instance="a",alert="ExchangeabilityBroken",model="eta"}
        values: 0.8
      - series: conformal_alert_value{job="conformal-monitor",instance="b",alert="ExchangeabilityBroken",model="eta"}
        values: 0.7
    promql_expr_test:
      - { expr: *severities, eval_time: 0m, exp_samples: [{ labels: '{severity="warning"}', value: 1 }] }
