"""Queries and tables that describe a stream, whether it is a whole model or a segment."""

from deploy.grafana.source.parts import PRIMARY, Column, listing, steps, style, words

STATES = style(
    mappings=words(("No alert", "transparent"), ("Warming", "blue"), ("Warning", "orange"), ("Page", "red")),
    custom_cellOptions={"type": "color-background"},
    custom_width=100,
)
TINTED = {"type": "color-text"}


def width(which, prefix=""):
    """A stream has a width or a set size, never both."""
    return f"(conformal_{prefix}interval_width{{{which}}} or conformal_{prefix}set_size{{{which}}})"


def coverage(which, interval):
    return f'conformal_coverage_ratio{{{which}, {PRIMARY}, interval="{interval}"}}'


def gap(which, by):
    """Coverage less the target. It is the served coverage where predictions say what they served."""
    served, adaptive = (f"max by ({by}) ({coverage(which, each)})" for each in ("served", "adaptive"))
    return f"({served} or {adaptive}) - max by ({by}) (conformal_target_coverage_ratio{{{which}, {PRIMARY}}})"


def alert_state(which, by):
    """The place in STATES of the worst alert, where there is one."""
    pages, alerts = (f"conformal:alert:firing{{{which}{more}}}" for more in (', severity="page"', ""))
    return f"3 * group by ({by}) ({pages}) or 2 * group by ({by}) ({alerts})"


def stream_table(title, about, labels, which, *, alerts, extra=(), **layout):
    """A row for each stream of `which`, worst first, in the state of the alerts of `alerts`."""
    by, first = ", ".join(labels), f"{which}, {PRIMARY}"
    worst, warming = alert_state(alerts, by), f"max by ({by}) (conformal_warming{{{which}}})"

    def column(name, expr, unit="short", **styles):
        return Column(name, f"max by ({by}) ({expr})", unit, style(**styles))

    def share(name, expr):
        return column(name, expr, "percentunit", decimals=1)

    short = style(
        decimals=1, thresholds=steps("red", (-0.05, "orange"), (-0.02, "text")), custom_cellOptions=TINTED
    )
    columns = [
        Column("State", f"{worst} or {warming}", styles=STATES),
        Column("Off target", gap(which, by), "percentunit", short),
        share("Target", f"conformal_target_coverage_ratio{{{first}}}"),
        *(share(each.capitalize(), coverage(which, each)) for each in ("served", "adaptive", "frozen")),
        column("Width", width(first)),
        column(
            "Width / baseline", f"{width(first)} / ({width(first, 'frozen_')} > 0)", "suffix:×", decimals=2
        ),
        column("Evidence", f"conformal_exchangeability_evidence{{{which}}}", decimals=1),
        column("Window", f"conformal_window_scores{{{which}}}"),
        *extra,
    ]
    # An alert outranks any shortfall, and a stream that is still warming has none.
    level = f"({worst} or 0 * {warming})"
    order = f"{level} - ({gap(which, by)}) or {level}"
    return listing(title, about, labels, columns, order=order, **layout)


def alert_table(labels, which, **layout):
    about = "What is firing now. It stays listed while the daemon is down. Times are event times."
    by = ", ".join(labels)

    def time(title, metric):
        seconds = f"conformal_alert_{metric}_timestamp_seconds{{{which}}}"
        with_kind = f"conformal_alert_info{{{which}}} * ignoring (kind) group_left {seconds}"
        return Column(title, f"1000 * max by ({by}) ({with_kind})", "dateTimeFromNow")

    columns = [
        Column("State", alert_state(which, by), styles=STATES),
        time("Opened", "start"),
        time("Estimated change", "change"),
    ]
    order = alert_state(which, by)
    return listing("Alerts", about, labels, columns, order=order, absent="No alert is firing", **layout)
