rule_files: [../rules.yml]
evaluation_interval: 1m
group_eval_order: [conformal-monitor.models, conformal-monitor.daemon, conformal-monitor.history]
tests:
  - name: ratios follow a model from one process to the next, and leave segments out
    interval: 1m
    input_series:
      - series: conformal_scored_total{job="conformal-monitor",instance="a",model="eta"}
        values: 0+100x10 stale
      - series: conformal_covered_total{job="conformal-monitor",instance="a",model="eta"}
        values: 0+75x10 stale
      - series: conformal_scored_total{job="conformal-monitor",instance="b",model="eta"}
        values: _x11 1100+100x10
      - series: conformal_covered_total{job="conformal-monitor",instance="b",model="eta"}
        values: _x11 825+75x10
      - series: conformal_scored_total{job="conformal-monitor",instance="b",model="eta",segment="north"}
        values: 0+10x21
      - series: conformal_covered_total{job="conformal-monitor",instance="b",model="eta",segment="north"}
        values: 0+1x21
      - series: conformal_width_total{job="conformal-monitor",instance="a",model="eta"}
        values: 0+400x21
      - series: conformal_finite_intervals_total{job="conformal-monitor",instance="a",model="eta"}
        values: 0+100x21
    promql_expr_test:
      - expr: round(model:conformal_coverage:ratio_rate1h * 1000)
        eval_time: 21m
        exp_samples: [{ labels: '{job="conformal-monitor",model="eta"}', value: 750 }]
      - expr: round(model:conformal_coverage:ratio_rate1d * 1000)
        eval_time: 21m
        exp_samples: [{ labels: '{job="conformal-monitor",model="eta"}', value: 750 }]
      - expr: round(model:conformal_width:mean1h * 1000)
        eval_time: 21m
        exp_samples: [{ labels: '{job="conformal-monitor",model="eta"}', value: 4000 }]

  - name: an idle model has no ratio, rather than NaN
    interval: 1m
    input_series:
      - series: conformal_scored_total{job="conformal-monitor",instance="a",model="eta"}
        values: 5x10
      - series: conformal_covered_total{job="conformal-monitor",instance="a",model="eta"}
        values: 5x10
      - series: conformal_width_total{job="conformal-monitor",instance="a",model="eta"}
        values: 5x10
      - series: conformal_finite_intervals_total{job="conformal-monitor",instance="a",model="eta"}
        values: 5x10
    promql_expr_test:
      - expr: '{__name__=~"model:.*"}'
        eval_time: 10m
        exp_samples: []
