"""A replay's summary for people: plain enough to paste into a message."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from monitor.replay.summary import ClassSummary, ModelSummary, StreamSummary, Summary
from monitor.text import escaped
from monitor.views.alerts import Episode

_WIDTH = 110  # when the output is no terminal
_MOST_MODELS, _MOST_PARTS, _MOST_ALERTS = 40, 12, 10
_NONE = "-"


def print_summary(summary: Summary, title: str) -> None:
    console = Console(width=None if sys.stdout.isatty() else _WIDTH, highlight=False)
    with console.capture() as captured:
        for part in _parts(summary, title):
            console.print(part)
    print("\n".join(map(str.rstrip, captured.get().splitlines())))


def _parts(summary: Summary, title: str) -> Iterator[RenderableType]:
    span = f"{_when(summary.start, summary.timed)} to {_when(summary.end, summary.timed)}"
    yield _text(f"Replay of {title}, {span}{' UTC' * summary.timed}", "bold")
    yield ""
    yield _text(f"Predictions  {_counts(summary.predictions)}")
    yield _text(f"Labels       {_counts(summary.labels)}")
    if summary.scored:
        yield _text(f"Coverage     {_percent(summary.coverage)} of {summary.scored:,} scored")
    methods = dict.fromkeys(f"{each.method}, {each.score} score" for each in summary.models if each.score)
    yield _text(f"Method       {'; '.join(methods) or _NONE}")
    yield ""
    yield _models(summary.models)
    yield _text("Frozen: the coverage that a threshold fixed at the start would have had.", "dim")
    yield _text("Alarms: those of the exact test. Only an unusual shift opens an alert.", "dim")
    yield ""
    yield from _alerts(summary)
    if summary.rejected:
        yield Text("\nRejected", "bold")
    for each in summary.rejected:
        yield _text(f"  {each.count:,} {each.kind}{'s' * (each.count != 1)}: {each.reason}")
        for example in each.examples:
            yield _indented(f"{example['origin'] or example['excerpt']}: {example['message']}", 4)
    if summary.notes:
        yield Text("\nNotes", "bold")
    yield from (_indented(note, 2) for note in summary.notes)


def _models(models: Sequence[ModelSummary]) -> Table:
    kinds = {"Set size" if model.sets else "Width" for model in models}
    served = any(model.served_coverage is not None for model in models)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("Model", overflow="fold")
    names = ["Scored", "Target", "Coverage", "Frozen", *["Served"] * served, " / ".join(sorted(kinds))]
    for name in (*names, "Last q", "Alarms"):
        table.add_column(name, justify="right", no_wrap=True)
    shown = sorted(models, key=lambda model: (model.coverage or 0) - model.target)[:_MOST_MODELS]
    for model in sorted(shown, key=lambda model: model.model):
        for name, *cells in _model_rows(model, served):
            table.add_row(_text(name), *cells)
    if len(models) > len(shown):
        table.add_row(f"{len(models) - len(shown):,} more, covered better")
    return table


def _model_rows(model: ModelSummary, served: bool) -> Iterator[list[str]]:
    target = f"{100 * model.target:g}%"
    yield _stream_row(model.model, model, target, served)
    for other, coverage in list(model.targets.items())[1:]:
        yield ["  further target", "", f"{100 * float(other):g}%", _percent(coverage)]
    segments = sorted(model.segments, key=lambda each: -each.scored)
    yield from (_stream_row(f"  {each.segment}", each, target, served) for each in segments[:_MOST_PARTS])
    yield from _more(len(segments), "smaller segments")
    yield from _shares("class", model.classes, target)
    yield from _more(len(model.classes), "classes, covered better")
    yield from _shares("version", model.versions, target)
    yield from _more(len(model.versions), "versions, covered better")


def _stream_row(name: str, stream: StreamSummary, target: str, served: bool) -> list[str]:
    shares = [stream.coverage, stream.frozen_coverage, *[stream.served_coverage] * served]
    width = _number(stream.mean_width) + (f" ({stream.infinite:,} infinite)" if stream.infinite else "")
    threshold = "warming" if stream.warming else _number(stream.q_hat)
    alarms = f"{stream.exchangeability_alarms:,}"
    return [name, f"{stream.scored:,}", target, *map(_percent, shares), width, threshold, alarms]


def _shares(what: str, parts: Sequence[ClassSummary], target: str) -> Iterator[list[str]]:
    worst = sorted(parts, key=lambda each: 2 if each.coverage is None else each.coverage)
    for each in worst[:_MOST_PARTS]:
        yield [f"  {what} {each.name}", f"{each.scored:,}", target, _percent(each.coverage)]


def _more(count: int, what: str) -> Iterator[list[str]]:
    if count > _MOST_PARTS:
        yield [f"  {count - _MOST_PARTS:,} more {what}"]


def _alerts(summary: Summary) -> Iterator[RenderableType]:
    counts = Counter(episode.alert for episode in summary.alerts)
    listed = ", ".join(f"{count:,} {alert}" for alert, count in counts.most_common())
    yield _text(f"Alerts: {listed or 'none'}", "bold")
    pages_first = sorted(summary.alerts, key=lambda each: (each.paged is None, -_length(each, summary)))
    for episode in sorted(pages_first[:_MOST_ALERTS], key=lambda each: each.start):
        stream = " / ".join(filter(None, (episode.model, episode.segment))) or "no model"
        end = "the end" if episode.end is None else _when(episode.end, summary.timed)
        severity = "warning" if episode.paged is None else "page"
        yield _indented(
            f"{_when(episode.start, summary.timed)} to {end}  {episode.alert} ({severity}), {stream}", 2
        )
        if episode.summary:
            yield _indented(episode.summary, 4)
    if len(summary.alerts) > _MOST_ALERTS:
        yield _text(f"  and {len(summary.alerts) - _MOST_ALERTS:,} shorter or milder: see --json or --report")


def _length(episode: Episode, summary: Summary) -> float:
    return ((summary.end or 0.0) if episode.end is None else episode.end) - episode.start


def _counts(outcomes: dict[str, int]) -> str:
    listed = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items() if count)
    return f"{sum(outcomes.values()):,}: {listed}" if listed else "none"


def _when(time: float | None, timed: bool) -> str:
    if time is None:
        return _NONE
    if not timed:
        return f"row {time:,.0f}"
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time):%Y-%m-%d %H:%M}"


def _percent(share: float | None) -> str:
    return _NONE if share is None else f"{share:.2%}"


def _number(value: float | None) -> str:
    if value is None:
        return _NONE
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _text(text: str, style: str = "") -> Text:
    """Users' text is neither markup nor terminal codes."""
    return Text(escaped(text), style)


def _indented(text: str, by: int) -> Padding:
    return Padding(_text(text), (0, 0, 0, by), expand=False)
