"""A stream's rows as a `CalibrationView`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.config.calibration import CalibrationSettings
from monitor.records import Records, plain
from monitor.stats.calibration import layout
from monitor.stats.calibration.layout import Stream, Tally, Track
from monitor.stats.calibration.memory import Memory
from monitor.stats.calibration.upkeep import recent_sums, weigh_thresholds
from monitor.views.calibration import CalibrationView, ClassView, Coverage, Rung, TargetView

LEAST_FOR_GAUGE = 20  # scored predictions, before a recent coverage is shown
_RUNGS = 2.0 ** np.arange(25)  # the weights whose thresholds are shown, over the usual one


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value


def _ratio(total: float, count: float, least: int = 1) -> float | None:
    return total / count if count >= least else None


def view_stream(
    memory: Memory, slot: int, model: int, settings: CalibrationSettings, names: Sequence[str]
) -> CalibrationView:
    """`model` is the slot of the whole model's stream, and `names` are its classes."""
    (stream,), whole = plain(memory.state.streams[slot : slot + 1]), memory.state.streams[model]
    score, names = int(whole.score), names[: whole.classes_seen]
    sets = score >= layout.FIRST_SET_SCORE
    lanes, own = plain(memory.rows(slot, "lanes")), plain(memory.rows(slot, "tracks"))
    held = [lane.baseline_labels if stream.method == layout.SPLIT else lane.labels for lane in lanes]
    borrows = [labels < stream.borrow_below for labels in held]
    tracks = own
    if any(borrows):
        lent = plain(memory.rows(model, "tracks"))
        tracks = [lent[at] if borrows[at // stream.targets] else track for at, track in enumerate(own)]
    warming = all(
        borrowed or math.isnan(track.threshold)
        for borrowed, track in zip(borrows, own[:: stream.targets], strict=True)
    )
    targets = []
    for target, tally in enumerate(plain(memory.rows(slot, "tallies"))):
        fields = _counts(memory, stream, target, tally, score == layout.MULTILABEL)
        if sets and stream.per_class:
            fields |= _class_thresholds(tracks[target :: stream.targets], names)
        else:
            fields |= _thresholds(tracks[target :: stream.targets], own[target], score == layout.SIGNED)
            if stream.weighted and not warming:
                fields["by_weight"] = _by_weight(
                    memory, slot, target, lanes[0].usual_weight, score == layout.SIGNED
                )
        if sets:
            tallies = memory.rows(slot, "classes")[target :: stream.targets][: len(names)]
            fields["classes"] = _classes(
                tallies, names, fields.get("class_thresholds", {}), settings.class_series
            )
        targets.append(TargetView(**fields))
    return CalibrationView(
        score=layout.SCORES[score],
        method=settings.method,
        sets=sets,
        warming=warming,
        window_size=sum(lane.labels for lane in lanes) if sets else lanes[0].labels,
        unknown_class_labels=stream.unknown_labels,
        targets=tuple(targets),
        gauge_span=settings.gauge_span,
        raps_penalty=settings.raps_penalty,
        raps_free_ranks=settings.raps_free_ranks,
    )


def _thresholds(sides: list[Track], own: Track, signed: bool) -> dict[str, Any]:
    """`sides` may be borrowed from the whole model; a frozen threshold never is."""
    return {
        "alpha": sides[0].level + (sides[1].level if signed else 0.0),
        "threshold": _number(sides[0].threshold),
        "lower_threshold": _number(sides[1].threshold) if signed else None,
        "frozen_threshold": _number(own.frozen),
    }


def _by_weight(memory: Memory, slot: int, target: int, usual: float, signed: bool) -> tuple[Rung, ...]:
    weights, sides = usual * _RUNGS, np.full((2, len(_RUNGS)), math.nan)
    for side in range(1 + signed):
        weigh_thresholds(memory.state, slot, side, target, weights, sides[side])
    # Of the weights that share their thresholds, the heaviest stands for all.
    rungs = {
        (upper, _number(lower)): weight for weight, upper, lower in np.vstack([weights, sides]).T.tolist()
    }
    return tuple((weight, *thresholds) for thresholds, weight in rungs.items())


def _class_thresholds(tracks: list[Track], names: Sequence[str]) -> dict[str, Any]:
    warm = {
        name: track for name, track in zip(names, tracks, strict=False) if not math.isnan(track.threshold)
    }
    return {
        "alpha": sum(track.level for track in warm.values()) / len(warm) if warm else tracks[0].level,
        "threshold": None,
        "class_thresholds": {name: track.threshold for name, track in warm.items()},
    }


def _counts(memory: Memory, stream: Stream, target: int, tally: Tally, multilabel: bool) -> dict[str, Any]:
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
    if len(names) > cap:
        chosen = np.sort(np.argsort(-tallies["scored"], kind="stable")[:cap])
        tallies, names = tallies[chosen], [names[number] for number in chosen.tolist()]
    columns = (tallies[name].tolist() for name in ("scored", "covered", "recent"))
    return tuple(
        ClassView(
            name,
            Coverage(scored, covered, recent if scored >= LEAST_FOR_GAUGE else None),
            thresholds.get(name),
        )
        for name, scored, covered, recent in zip(names, *columns, strict=True)
    )
