"""The kinds of panel that both dashboards are made of."""

from dataclasses import dataclass, field

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
TAG = "conformal-monitor"
JOB = 'job=~"$job"'
PRIMARY = 'primary="true"'


def style(**properties):
    """Overrides for one field. `custom_width` stands for Grafana's `custom.width`."""
    return [model.DynamicConfigValue(name.replace("_", "."), value) for name, value in properties.items()]


def colour(name):
    return {"mode": "fixed", "fixedColor": name}


def dashed(name):
    return style(color=colour(name), custom_lineStyle={"fill": "dash", "dash": [10, 10]}, custom_lineWidth=1)


def steps(base, *above):
    """Colours by value: the base colour, then (value, colour) pairs."""
    levels = [model.Threshold(None, base), *(model.Threshold(*each) for each in above)]
    return model.ThresholdsConfig(model.ThresholdsMode.ABSOLUTE, levels)


def words(*choices):
    """Shows 0, 1, ... as the first, second, ... (text, colour)."""
    results = [model.ValueMappingResult(text=text, color=name) for text, name in choices]
    return [model.ValueMap({str(value): result for value, result in enumerate(results)})]


def _query(expr, name):
    return prometheus.Dataquery().datasource(SOURCE).expr(expr).ref_id(name)


def _panel(builder, title, about, span, height):
    return builder.title(title).description(about).datasource(SOURCE).span(span).height(height)


def figure(title, about, expr, *, unit="short", colours=None, absent="No data", span=4):
    """One number, as of now. It is never green for want of data."""
    colours = colours or steps("text")
    missing = model.DashboardSpecialValueMapOptions(
        model.SpecialValueMatch.NULL, model.ValueMappingResult(text=absent, color="text")
    )
    return (
        _panel(stat.Panel(), title, about, span, 4)
        .with_target(_query(expr, "A").instant())
        .unit(unit)
        .no_value(absent)
        .mappings([model.SpecialValueMap(missing)])
        .thresholds(dashboard.ThresholdsConfig().mode(colours.mode).steps(colours.steps))
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def chart(title, about, lines, *, unit="short", absent="No data", span=12, height=8):
    """A time series for each entry of `lines`, from legend to query."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    panel = (
        _panel(timeseries.Panel(), title, about, span, height)
        .unit(unit)
        .no_value(absent)
        .line_width(2)
        .show_points(options.VisibilityMode.NEVER)
        .legend(legend.placement(options.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(options.SortOrder.DESCENDING))
    )
    for position, (name, expr) in enumerate(lines.items()):
        panel.with_target(_query(expr, chr(ord("A") + position)).range().legend_format(name))
    return panel


@dataclass
class Column:
    title: str
    expr: str
    unit: str = "short"
    styles: list = field(default_factory=list)


def listing(title, about, labels, columns, *, order=None, absent="No data", span=24, height=9):
    """A table with a row for each combination of `labels`, in falling order of the query `order`."""
    panel = _panel(table.Panel(), title, about, span, height).no_value(absent)
    names = [
        f"Value #{column.title}" for column in columns
    ]  # as Grafana names the results of several queries
    for name, column in zip(names, columns, strict=True):
        panel.with_target(_query(column.expr, column.title).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(
            name, style(displayName=column.title, unit=column.unit, noValue="–") + column.styles
        )
    for label in labels:
        panel.override_by_name(label, style(displayName=label.capitalize(), noValue="–"))
    changes = [("merge", {})]
    if order:
        panel.with_target(_query(order, "order").instant().format(PromQueryFormat.TABLE))
        changes.append(("sortBy", {"sort": [{"field": "Value #order", "desc": True}]}))
    positions = {name: position for position, name in enumerate([*labels, *names])}
    changes.append(
        ("organize", {"excludeByName": {"Time": True, "Value #order": True}, "indexByName": positions})
    )
    return panel.transformations([model.DataTransformerConfig(id_val=id, options=how) for id, how in changes])


def label_variable(name, title, series):
    return (
        dashboard.QueryVariable(name)
        .label(title)
        .datasource(SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def starting_at_all(variable):
    return variable.include_all(True).current(model.VariableOption(True, "All", "$__all"))


def board(uid, title, about):
    others = dashboard.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    jobs = label_variable("job", "Deployment", "instance:conformal_target:up").multi(True)
    return (
        dashboard.Dashboard(f"Conformal monitor / {title}")
        .uid(uid)
        .description(about)
        .tags([TAG])
        .readonly()
        .refresh("30s")
        .time("now-6h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True).include_vars(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(starting_at_all(jobs))
    )


def link_to_model(*fields, keep=()):
    """Makes cells open the model dashboard, with the row's `fields` and the `keep` variables selected."""
    query = [
        "${__url_time_range}",
        *(f"${{{name}:queryparam}}" for name in ("datasource", *keep)),
        *(f"var-{name}=${{__data.fields.{name}:percentencode}}" for name in fields),
    ]
    return style(links=[{"title": "Open", "url": f"/d/conformal-model?{'&'.join(query)}"}])


def rows(builder, panels_by_row):
    for title, panels in panels_by_row.items():
        builder.with_row(dashboard.Row(title))
        for panel in panels:
            builder.with_panel(panel)
    return builder
