"""One model or segment, in the order in which someone on call needs it."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery

from deploy.grafana.source import streams
from deploy.grafana.source.parts import (
    JOB,
    PRIMARY,
    SOURCE,
    Column,
    board,
    chart,
    colour,
    dashed,
    figure,
    label_variable,
    link_to_model,
    listing,
    rows,
    starting_at_all,
    steps,
    style,
)

MODEL = f'{JOB}, model="$model"'
STREAM = f'{MODEL}, segment=~"$segment"'
TARGET = f"{STREAM}, {PRIMARY}"
SEGMENTS = f'{MODEL}, segment!=""'
COLOURS = {"adaptive": "blue", "served": "green", "frozen": "purple"}


def model():
    # Prometheus lists no empty label value, so "All" stands in for the whole model's segment="".
    segment = label_variable("segment", "Segment (All: the whole model)", f"conformal_warming{{{MODEL}}}")
    builder = (
        board("conformal-model", "Model", "Coverage, width, drift and the join, for one model or segment.")
        .with_variable(label_variable("model", "Model", f"conformal_model_info{{{JOB}}}"))
        .with_variable(starting_at_all(segment).all_value("()"))
        .annotations(_annotations())
    )
    panels = {
        "Now": _headline(),
        "Coverage and width": _coverage(),
        "Drift": _drift(),
        "Segments, classes and versions": _breakdown(),
        "Labels and the join": _join(),
    }
    return rows(builder, panels)


def _one(metric, which=TARGET):
    """One line, whichever process reported it."""
    return f"max({metric}{{{which}}})"


def _rate(metric, which, by=""):
    return f"sum by ({by}) (rate({metric}{{{which}}}[$__rate_interval]))"


def _annotations():
    def marks(name, shade, expr, title):
        query = AnnotationQuery().name(name).datasource(SOURCE).enable(True).icon_color(shade)
        return query.expr(expr).title_format(title).step("15s")

    here = f'{MODEL}, segment=~"|$segment"'
    firing = f"group by (alert, segment, kind) (conformal:alert:firing{{{here}}})"
    change = f"max by (alert) (conformal_alert_change_timestamp_seconds{{{here}}}) * 1000"
    actions = f"max by (action) (conformal_action_timestamp_seconds{{{MODEL}}}) * 1000"
    return [
        marks("Alerts", "red", firing, "{{alert}}").text_format("{{kind}}").tag_keys("segment"),
        marks("Estimated changes", "orange", change, "{{alert}}: estimated change").use_value_for_time(True),
        marks("Versions and rebaselines", "blue", actions, "{{action}}").use_value_for_time(True),
    ]


def _headline():
    def share(interval, about, absent):
        expr = f"max({streams.coverage(STREAM, interval)})"
        return figure(interval.capitalize(), about, expr, unit="percentunit", absent=absent).decimals(1)

    last_label = f"{_one('conformal_last_label_timestamp_seconds', MODEL)} * 1000"
    return [
        figure(
            "Target", "The coverage asked for.", _one("conformal_target_coverage_ratio"), unit="percentunit"
        ),
        share("served", "Coverage of what users were given.", "Not reported"),
        share("adaptive", "Coverage of the monitor's own intervals or sets.", "No data"),
        share("frozen", "Coverage had the threshold stayed at the baseline's.", "No data"),
        figure("Width or set size", "The recent mean.", f"max({streams.width(TARGET)})"),
        figure("Last label", "The figures are no fresher than this.", last_label, unit="dateTimeFromNow"),
        streams.alert_table(["alert", "segment", "kind"], MODEL, height=5),
    ]


def _coloured(panel):
    for name, shade in COLOURS.items():
        panel.override_by_name(name, style(color=colour(shade)))
    return panel


def _coverage_chart():
    target = _one("conformal_target_coverage_ratio")
    scored = _one("conformal_scored_total", f'{TARGET}, interval="adaptive"')
    spread = f"2 * sqrt({target} * (1 - {target}) / clamp_max({scored} > 0, 1000))"
    lines = {
        "{{interval}}": f"max by (interval) (conformal_coverage_ratio{{{TARGET}}})",
        "target": target,
        "band top": f"clamp_max({target} + {spread}, 1)",
        "band bottom": f"{target} - {spread}",
    }
    about = (
        "Of the latest scored predictions. The band is two standard errors of 1,000 of them, the "
        "default span: a healthy model leaves it now and then. Frozen falling while adaptive holds "
        "means that the model got worse."
    )
    hidden = {"legend": True, "tooltip": True, "viz": False}
    edge = style(color=colour("gray"), custom_lineWidth=0, custom_hideFrom=hidden)
    return (
        _coloured(chart("Coverage", about, lines, unit="percentunit", height=9))
        .override_by_name("target", dashed("text"))
        .override_by_name("band top", edge + style(custom_fillBelowTo="band bottom", custom_fillOpacity=20))
        .override_by_name("band bottom", edge)
    )


def _coverage():
    widths = {
        "adaptive": f"max({streams.width(TARGET)})",
        "frozen": f"max({streams.width(TARGET, 'frozen_')})",
    }
    thresholds = {
        "adaptive": _one("conformal_threshold"),
        "frozen": _one("conformal_frozen_threshold"),
        "lower side": _one("conformal_lower_threshold"),
    }
    alphas = {
        "adaptive": _one("conformal_alpha"),
        "1 − target": f"1 - {_one('conformal_target_coverage_ratio')}",
    }
    unusual = {
        kind: _rate(f"conformal_{kind}_intervals_total", TARGET)
        for kind in ("infinite", "empty", "extrapolated")
    }
    return [
        _coverage_chart(),
        _coloured(chart("Width or set size", "The price of that coverage.", widths, height=9).min(0)),
        _coloured(chart("Threshold q̂", "Only the signed score has a lower side.", thresholds, span=8)),
        _coloured(
            chart("α", "Under 1 − target, the controller is making up for misses.", alphas, span=8)
        ).override_by_name("1 − target", dashed("text")),
        chart(
            "Unusual intervals",
            "A second. An extrapolated threshold lies past every score in the window.",
            unusual,
            unit="cps",
            span=8,
        ).min(0),
    ]


def _drift():
    tests = {"errors": "exchangeability", "predictions": "prediction_shift"}
    evidence = {name: _one(f"conformal_{test}_evidence", STREAM) for name, test in tests.items()}
    alarms = {
        name: f"round(sum(increase(conformal_{test}_alarms_total{{{STREAM}}}[1h])))"
        for name, test in tests.items()
    }
    return [
        chart(
            "Evidence against exchangeability",
            "log10 of each statistic over its alarm level. An alarm resets it, often between two scrapes.",
            evidence | {"alarm level": "vector(0)"},
            span=16,
        ).override_by_name("alarm level", dashed("red")),
        chart(
            "Alarms in the past hour",
            "Real streams alarm often. An alert also needs a shift that is unusual for the stream.",
            alarms,
            span=8,
        )
        .min(0)
        .decimals(0),
    ]


def _breakdown():
    classes = f"max by (class) (conformal_class_coverage_ratio{{{TARGET}}})"
    target = _one("conformal_target_coverage_ratio")
    segments = streams.stream_table(
        "Segments, worst first",
        "A segment with a small window borrows the whole model's threshold.",
        ["segment"],
        SEGMENTS,
        alerts=SEGMENTS,
        absent="This model has no segments",
    )
    short = style(decimals=1, thresholds=steps("red", (-0.05, "text")), custom_cellOptions=streams.TINTED)
    class_columns = [
        Column("Off target", f"{classes} - scalar({target})", "percentunit", short),
        Column("Coverage", classes, "percentunit", style(decimals=1)),
        Column("Labels", f"max by (class) (conformal_class_scored_total{{{TARGET}}})"),
    ]
    covered, scored = (
        _rate(f"conformal_version_{each}_total", MODEL, "version") for each in ("covered", "scored")
    )
    return [
        segments.override_by_name("segment", link_to_model("segment", keep=["job", "model"])),
        listing(
            "Classes, worst first",
            "Overall coverage can hide a rare class.",
            ["class"],
            class_columns,
            order=f"-{classes} or -1 * group by (class) (conformal_class_scored_total{{{TARGET}}})",
            absent="Not a classifier",
            span=8,
            height=8,
        ),
        chart(
            "Coverage by class",
            "The ten lowest classes at each moment.",
            {"{{class}}": f"bottomk(10, {classes})"},
            unit="percentunit",
            absent="Not a classifier",
            span=8,
        ),
        chart(
            "Coverage by version",
            "Versions share the whole model's threshold, so the better one covers more.",
            {"{{version}}": f"{covered} / ({scored} > 0)"},
            unit="percentunit",
            absent="No versions reported",
            span=8,
        ).interval("5m"),
    ]


def _join():
    buckets = _rate("conformal_label_delay_seconds_bucket", MODEL, "le")
    delays = {f"p{rank}": f"histogram_quantile({rank / 100}, {buckets})" for rank in (50, 90, 99)}
    delays["test's hold-back"] = _one("conformal_hold_back_seconds", STREAM)
    of_source = f"and on (job, shard, source) conformal_model_info{{{MODEL}}}"
    labels = f"sum by (outcome) (rate(conformal_labels_total{{{JOB}}}[$__rate_interval]) {of_source})"
    waiting = {
        "predictions": _one("conformal_pending_predictions", MODEL),
        "labels of the source": f"max(conformal_waiting_labels{{{JOB}}} {of_source})",
    }
    predictions = _rate("conformal_predictions_total", MODEL, "outcome")
    return [
        chart(
            "Label delay",
            "Event time from prediction to label, estimated from wide buckets.",
            delays,
            unit="s",
        ).override_by_name("test's hold-back", dashed("text")),
        chart("Waiting for a match", "Both rising at once means that ids do not match.", waiting).min(0),
        chart(
            "Predictions by outcome",
            "A second, for the whole model.",
            {"{{outcome}}": predictions},
            unit="cps",
        ),
        chart(
            "Labels by outcome",
            "A second, for the model's label source, which other models may share.",
            {"{{outcome}}": labels},
            unit="cps",
        ),
    ]
