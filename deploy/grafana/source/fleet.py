"""Every model on one screen, and the health of the daemons."""

from deploy.grafana.source import streams
from deploy.grafana.source.parts import (
    JOB,
    PRIMARY,
    Column,
    board,
    chart,
    figure,
    link_to_model,
    listing,
    rows,
    steps,
    style,
    words,
)

MODELS = f'{JOB}, segment=""'
MONITORS = f"instance:conformal_target:up{{{JOB}}}"


def fleet():
    builder = board("conformal-fleet", "Fleet", "Every model's coverage and alerts, and the daemons' health.")
    return rows(builder, {"Now": _headline(), "Models": _models(), "Daemons": _daemons()})


def _firing(severity):
    alerts = f'ALERTS{{{JOB}, alertstate="firing", severity="{severity}"}}'
    return f"count({alerts}) or 0 * count({MONITORS})"


def _headline():
    bad, doubtful = steps("green", (1, "red")), steps("green", (1, "orange"))
    missing = f"count(instance:conformal_target:missing{{{JOB}}}) or 0 * count({MONITORS})"
    warming = f"sum(conformal_warming{{{MODELS}}})"
    labels = f'sum(rate(conformal_labels_total{{{JOB}, outcome="matched"}}[$__rate_interval]))'
    return [
        figure("Pages", "Alerts that page, firing now.", _firing("page"), colours=bad),
        figure("Warnings", "Other alerts firing now.", _firing("warning"), colours=doubtful),
        figure("Monitors down", "Processes that fail their scrape or have vanished.", missing, colours=bad),
        figure("Models", "Models that a monitor reports on.", f"count(conformal_model_info{{{JOB}}})"),
        figure("Warming", "Models with too few labels for a threshold. They have no coverage yet.", warming),
        figure("Labels matched", "Labels a second that found their prediction.", labels, unit="cps"),
    ]


def _models():
    def by_model(expr):
        return f"max by (job, model) ({expr})"

    day = f'model:conformal_coverage:ratio_rate1d{{{JOB}, {PRIMARY}, interval="adaptive"}}'
    extra = [
        Column("Adaptive, 1 day", by_model(day), "percentunit", style(decimals=1)),
        Column("Pending", by_model(f"conformal_pending_predictions{{{JOB}}}")),
        Column(
            "Last label",
            by_model(f"conformal_last_label_timestamp_seconds{{{JOB}}} * 1000"),
            "dateTimeFromNow",
        ),
    ]
    table = streams.stream_table(
        "Models, worst first",
        "By alert, a segment's too, then by the shortfall of served (else adaptive) coverage.",
        ["model", "job"],
        MODELS,
        alerts=f'{JOB}, model!=""',
        extra=extra,
        height=10,
    )
    alerts = streams.alert_table(["alert", "model", "segment", "kind"], JOB, height=6)
    first = f"{MODELS}, {PRIMARY}"
    growth = by_model(f"{streams.width(first)} / ({streams.width(first, 'frozen_')} > 0)")
    return [
        table.override_by_name("model", link_to_model("job", "model")),
        alerts.override_by_name("model", link_to_model("model", keep=["job"])),
        chart(
            "Coverage off target",
            "Served (else adaptive) coverage less the target, for the ten lowest models at each moment.",
            {"{{model}}": f"bottomk(10, {streams.gap(MODELS, 'job, model')})"},
            unit="percentunit",
        ).axis_centered_zero(True),
        chart(
            "Width against the baseline",
            "Interval width or set size over what the frozen threshold gives, for the ten highest models.",
            {"{{model}}": f"topk(10, {growth})"},
            unit="suffix:×",
        ),
    ]


def _daemons():
    def rate(metric, by, where=JOB):
        return f"sum by ({by}) (rate({metric}{{{where}}}[$__rate_interval]))"

    def own(expr):
        return f"{expr} and on (job, instance) {MONITORS}"

    traffic = {
        "predictions {{outcome}}": rate("conformal_predictions_total", "outcome"),
        "labels {{outcome}}": rate("conformal_labels_total", "outcome"),
    }
    # A reason is drawn once it has occurred.
    reasons = f"sum by (kind, reason) (conformal_rejected_records_total{{{JOB}}}) > 0"
    rejected = f"{rate('conformal_rejected_records_total', 'kind, reason')} and {reasons}"
    lag = f"sum by (shard, topic) (conformal_lag_records{{{JOB}}})"
    cpu = own(f"rate(process_cpu_seconds_total{{{JOB}}}[$__rate_interval])")
    memory = own(f"process_resident_memory_bytes{{{JOB}}}")
    store = f"max by (job, shard) (conformal_store_bytes{{{JOB}}})"
    return [
        _processes(),
        chart("Records by outcome", "Records a second.", traffic, unit="cps", span=8),
        chart(
            "Rejected records",
            "Records a second. The daemon's own page shows the latest.",
            {"{{kind}}: {{reason}}": rejected},
            unit="cps",
            absent="None rejected",
            span=8,
        ),
        chart("Lag", "Records not yet counted.", {"{{shard}}: {{topic}}": lag}, absent="No Kafka", span=8),
        chart("CPU", "As a share of one core.", {"{{instance}}": cpu}, unit="percentunit", span=8).min(0),
        chart("Memory", "Resident.", {"{{instance}}": memory}, unit="bytes", span=8).min(0),
        chart(
            "State on disk", "It grows with pending predictions.", {"{{shard}}": store}, unit="bytes", span=8
        ).min(0),
    ]


def _processes():
    def check(title, expr, bad, good):
        looks = style(mappings=words(bad, good), custom_cellOptions=streams.TINTED)
        return Column(title, f"min by (job, instance) ({expr})", styles=looks)

    def value(title, expr, unit="short"):
        return Column(title, f"min by (job, instance) ({expr})", unit)

    up = f"{MONITORS} or 0 * instance:conformal_target:missing{{{JOB}}}"
    columns = [
        check("Scrape", up, ("Down", "red"), ("Up", "green")),
        check("Ready", f"conformal_ready{{{JOB}}}", ("No", "orange"), ("Yes", "green")),
        check("Store", f"conformal_store_ok{{{JOB}}}", ("Failing", "red"), ("Writing", "green")),
        check("Kafka", f"conformal_broker_up{{{JOB}}}", ("Unreachable", "red"), ("Connected", "green")),
        check("Backlog", f"1 - conformal_catching_up{{{JOB}}}", ("Catching up", "orange"), ("None", "green")),
        check("Settings", f"conformal_settings_ok{{{JOB}}}", ("Refused", "orange"), ("Loaded", "green")),
        value("Shards", f"conformal_shards{{{JOB}}}"),
        value("Last commit", f"conformal_commit_timestamp_seconds{{{JOB}}} * 1000", "dateTimeFromNow"),
        value("Started", f"conformal_start_timestamp_seconds{{{JOB}}} * 1000", "dateTimeFromNow"),
    ]
    return listing(
        "Processes", "A process with no shard is a standby.", ["instance", "job"], columns, height=5
    )
