"""A stream's rows as a `CalibrationView`."""

import functools
import math
from collections import namedtuple
from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.config.calibration import CalibrationSettings
from monitor.records import Records, Row
from monitor.stats.calibration import layout
from monitor.stats.calibration.layout import Stream
from monitor.stats.calibration.memory import Memory
from monitor.stats.calibration.upkeep import recent_sums
from monitor.views.calibration import CalibrationView, ClassView, Coverage, TargetView

LEAST_FOR_GAUGE = 20  # scored predictions, before a recent coverage is shown


@functools.cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names)


def _read(rows: Records[Row]) -> list[Row]:
    """Rows as named tuples of Python numbers: numpy is slower to give one field than the whole row."""
    return list(map(_row_type(rows.dtype.names)._make, np.asarray(rows).tolist()))


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value


def _ratio(total: float, count: float, least: int = 1) -> float | None:
    return total / count if count >= least else None


def view_stream(
    memory: Memory, slot: int, model: int, settings: CalibrationSettings, names: Sequence[str]
) -> CalibrationView:
    """`model` is the slot of the whole model's stream, and `names` are its classes."""
    streams = memory.state.streams
    stream = _read(streams[slot : slot + 1])[0]
    whole = stream if model == slot else _read(streams[model : model + 1])[0]
    sets = whole.score >= layout.FIRST_SET_SCORE
    lanes = _read(memory.rows(slot, "lanes"))
    own = _read(memory.rows(slot, "tracks"))
    held = [lane.baseline_labels if stream.method == layout.SPLIT else lane.labels for lane in lanes]
    borrows = [labels < stream.borrow_below for labels in held]
    tracks = own
    if any(borrows):
        lent = _read(memory.rows(model, "tracks"))
        tracks = [lent[at] if borrows[at // stream.targets] else track for at, track in enumerate(own)]
    names = names[: whole.classes_seen]
    targets = []
    for target in range(stream.targets):
        mine = tracks[target :: stream.targets]
        fields = _counts(memory, slot, stream, target, whole.score == layout.MULTILABEL)
        if sets and stream.per_class:
            warm_classes = [
                each for each in zip(names, mine, strict=False) if not math.isnan(each[1].threshold)
            ]
            by_class = {name: track.threshold for name, track in warm_classes}
            alpha = (
                sum(track.level for _, track in warm_classes) / len(by_class) if by_class else mine[0].level
            )
            fields |= {"alpha": alpha, "threshold": None, "class_thresholds": by_class}
        else:
            by_class, signed = {}, whole.score == layout.SIGNED
            fields["alpha"] = mine[0].level + (mine[1].level if signed else 0.0)
            fields["threshold"] = _number(mine[0].threshold)
            fields["lower_threshold"] = _number(mine[1].threshold) if signed else None
            fields["frozen_threshold"] = _number(own[target].frozen)
        if sets:
            tallies = memory.rows(slot, "classes")[target :: stream.targets][: len(names)]
            fields["classes"] = _classes(tallies, names, by_class, settings.class_series)
        targets.append(TargetView(**fields))
    warm = (
        not borrows[at] and not math.isnan(own[at * stream.targets].threshold) for at in range(len(lanes))
    )
    return CalibrationView(
        score=layout.SCORES[whole.score],
        method=settings.method,
        sets=sets,
        warming=not any(warm),
        window_size=sum(lane.labels for lane in lanes) if sets else lanes[0].labels,
        unknown_class_labels=stream.unknown_labels,
        targets=tuple(targets),
        gauge_span=settings.gauge_span,
        raps_penalty=settings.raps_penalty,
        raps_free_ranks=settings.raps_free_ranks,
    )


def _counts(memory: Memory, slot: int, stream: Stream, target: int, multilabel: bool) -> dict[str, Any]:
    tally = _read(memory.rows(slot, "tallies"))[target]
    start, count = stream.history_at + target * stream.span, min(stream.judged, stream.span)
    *recent, width, widths, frozen_width, frozen_widths, risk = recent_sums(
        memory.state.history, start, count
    )
    least = min(LEAST_FOR_GAUGE, stream.span)
    intervals = {
        "adaptive": Coverage(
            tally.adaptive_scored, tally.adaptive_covered, _ratio(recent[1], recent[0], least)
        ),
        "frozen": Coverage(tally.frozen_scored, tally.frozen_covered, _ratio(recent[3], recent[2], least)),
    }
    if tally.served_scored:
        intervals["served"] = Coverage(
            tally.served_scored, tally.served_covered, _ratio(recent[5], recent[4], least)
        )
    return {
        "target": tally.target,
        "intervals": intervals,
        "width": _ratio(width, widths),
        "frozen_width": _ratio(frozen_width, frozen_widths),
        "width_sum": tally.width_sum,
        "width_count": tally.width_count,
        "infinite": tally.infinite,
        "empty": tally.empty,
        "extrapolated": tally.extrapolated,
        "risk": _ratio(risk, recent[0], least) if multilabel else None,
        "risk_sum": tally.risk_sum,
    }


def _classes(
    tallies: Records[layout.ClassTally], names: Sequence[str], thresholds: dict[str, float], cap: int
) -> tuple[ClassView, ...]:
    """Every class, or the `cap` that have had most labels."""
    shown: Sequence[int] = range(len(names))
    if len(names) > cap:
        chosen = np.sort(np.argsort(-tallies["scored"], kind="stable")[:cap])
        tallies, shown = tallies[chosen], chosen.tolist()
    return tuple(
        ClassView(
            names[number],
            Coverage(tally.scored, tally.covered, tally.recent if tally.scored >= LEAST_FOR_GAUGE else None),
            thresholds.get(names[number]),
        )
        for number, tally in zip(shown, _read(tallies), strict=True)
    )
