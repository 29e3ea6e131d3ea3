"""The demo's figures: a live panel in a terminal, and plain lines anywhere else."""

import math
from contextlib import AbstractContextManager, nullcontext
from time import monotonic
from typing import NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from monitor.config.types import DAY
from monitor.demo.story import END, FAULT, MENDED, START, Chapter, chapter_at, date
from monitor.views.alerts import Episode
from monitor.views.snapshot import Snapshot

_BARS = "▁▂▃▄▅▆▇"  # a full block would touch the row above
_WIDEST = 110
_REDRAW_SECONDS = 0.2
_EVIDENCE_FLOOR = -8.0


class Figures(NamedTuple):
    """None until the monitor has enough labels."""

    adaptive: float | None = None
    served: float | None = None
    frozen: float | None = None
    width: float | None = None
    evidence: float | None = None
    alarms: int = 0
    matched: int = 0
    pending: int = 0


def figures(snapshot: Snapshot) -> Figures:
    if not snapshot.models:
        return Figures()
    model = snapshot.models[0]
    whole = model.streams[0]
    target = whole.calibration.targets[0]
    recent = {name: coverage.recent for name, coverage in target.intervals.items()}
    return Figures(
        adaptive=recent.get("adaptive"),
        served=recent.get("served"),
        frozen=recent.get("frozen"),
        width=target.width,
        evidence=max(whole.alerts.evidence, _EVIDENCE_FLOOR),
        alarms=whole.alerts.alarms,
        matched=model.predictions.get("matched", 0),
        pending=model.pending,
    )


class Screen:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(console=console, auto_refresh=False) if console.is_interactive else None
        self._series: list[tuple[float, Figures]] = []
        self._announced: dict[tuple[str, str, float], str] = {}
        self._chapter: Chapter | None = None
        self._day = -1
        self._redraw_at = 0.0

    def showing(self) -> AbstractContextManager[object]:
        return self._live or nullcontext()

    def say(self, text: str, lead: str = "", style: str = "bold") -> None:
        line = Text.assemble((lead, style), text)
        self._console.print(line, soft_wrap=self._live is None, width=min(self._console.width, _WIDEST))

    def tell(self, time: float) -> None:
        """Announce the chapter, if it is a new one."""
        chapter = chapter_at(time)
        if chapter != self._chapter:
            self._chapter = chapter
            style = "bold magenta" if chapter.start == FAULT else "bold"
            self.say(chapter.text, f"{date(chapter.start)}  {chapter.title}: ", style)

    def update(self, time: float, snapshot: Snapshot, url: str) -> None:
        now = figures(snapshot)
        self._series.append((time, now))
        for episode in snapshot.episodes:
            self._announce(time, episode)
        if self._live:
            if time < END and monotonic() < self._redraw_at:
                return
            self._redraw_at = monotonic() + _REDRAW_SECONDS
            opened = [episode for episode in snapshot.episodes if episode.end is None]
            self._live.update(self._panel(time, now, opened, url), refresh=True)
        elif (day := int((time - START) // DAY)) > self._day:
            self._day = day
            self.say(
                f"{date(time)}  coverage: adaptive {_percent(now.adaptive)}, served {_percent(now.served)}, "
                f"frozen {_percent(now.frozen)}  width {_minutes(now.width)}  "
                f"evidence {_signed(now.evidence)}, {now.alarms} alarms  {now.matched:,} labels"
            )

    def _announce(self, time: float, episode: Episode) -> None:
        state = "closed" if episode.end is not None else episode.severity
        key = (episode.alert, episode.segment, episode.start)
        if self._announced.get(key) != state:
            self._announced[key] = state
            text = "" if state == "closed" else f": {episode.summary}"
            self.say(text, f"{date(time)}  {_name(episode)} ({state})", _colour(episode))

    def _panel(self, time: float, now: Figures, opened: list[Episode], url: str) -> Panel:
        width = min(self._console.width, _WIDEST)
        columns = self._columns(max(width - 34, 8))
        widest = max((each.width or 0 for each in columns if each), default=0) or 1
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        table.add_column(width=7, justify="right")
        table.add_column(no_wrap=True)
        for name in ("adaptive", "served", "frozen"):
            value = getattr(now, name)
            table.add_row(f"Coverage, {name}", _percent(value), _chart(columns, name, 0, 1))
        table.add_row("Interval width", _minutes(now.width), _chart(columns, "width", 0, widest))
        table.add_row(
            "Drift evidence", _signed(now.evidence), _chart(columns, "evidence", _EVIDENCE_FLOOR, 0)
        )
        table.add_row("", "", _phases(len(columns)))
        alerts = Text(", ").join(Text(_name(each), _colour(each)) for each in opened) or Text("none", "green")
        body = Group(
            table,
            Text(f"{now.matched:,} labels joined, {now.pending:,} awaited.", "dim"),
            Text(f"Test alarms (evidence 0): {now.alarms}. Only an unusual shift opens an alert.", "dim"),
            Text.assemble("Open alerts: ", alerts),
        )
        title = Text(f"{date(time)} · {chapter_at(time).title} · target 90%", "bold")
        return Panel(body, title=title, title_align="left", subtitle=Text(url), width=width)

    def _columns(self, count: int) -> list[Figures | None]:
        """The whole story's span in `count` columns, each with its latest figures."""
        columns: list[Figures | None] = [None] * count
        for time, sample in self._series:
            columns[_column(time, count)] = sample
        return columns


def _column(time: float, count: int) -> int:
    return min(int((time - START) / (END - START) * count), count - 1)


def _chart(columns: list[Figures | None], name: str, low: float, high: float) -> Text:
    chart = Text()
    for sample in columns:
        value = getattr(sample, name, None)
        if value is None:
            chart.append(" ")
            continue
        level = math.floor((value - low) / (high - low) * len(_BARS))
        colour = "green" if value >= 0.85 else "yellow" if value >= 0.7 else "red"
        chart.append(
            _BARS[max(0, min(level, len(_BARS) - 1))], "cyan" if name in ("width", "evidence") else colour
        )
    return chart


def _phases(count: int) -> Text:
    first, last = _column(FAULT, count), _column(MENDED, count)
    return Text.assemble(
        ("─" * first, "dim"),
        (" fault ".center(last - first, "━"), "magenta"),
        ("─" * (count - last), "dim"),
    )


def _name(episode: Episode) -> str:
    return f"{episode.alert} at {episode.segment}" if episode.segment else episode.alert


def _colour(episode: Episode) -> str:
    return "green" if episode.end is not None else "bold red" if episode.severity == "page" else "yellow"


def _percent(value: float | None) -> str:
    return "warming" if value is None else f"{value:.1%}"


def _minutes(value: float | None) -> str:
    return "warming" if value is None else f"{value:.0f} min"


def _signed(value: float | None) -> str:
    return "warming" if value is None else f"{value:+.1f}"
