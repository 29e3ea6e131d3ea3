"""The published thresholds: all that a client needs to build an interval or a set by itself."""

import math
from typing import Literal

import msgspec

from monitor.views.calibration import CalibrationView, TargetView
from monitor.views.snapshot import ModelView, Snapshot

# Raised only when a reader of the old format would build a wrong interval. New fields do not raise it.
FORMAT = 1

# JSON has no infinity. Python, JavaScript, Java and Go all parse these two spellings as numbers.
Threshold = float | Literal["Infinity", "-Infinity"]


class TargetThresholds(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    coverage: float
    threshold: Threshold | None  # None while warming; for the signed score, the upper side's
    lower_threshold: Threshold | None = None  # for the signed score
    # Under per-class calibration, in place of `threshold`. A class that is not listed is in every set.
    classes: dict[str, Threshold | None] | None = None
    by_weight: tuple[tuple[float, Threshold | None, Threshold | None], ...] = ()  # up to a weight: both sides


class SegmentThresholds(msgspec.Struct, frozen=True, kw_only=True):
    window_size: int
    targets: tuple[TargetThresholds, ...]  # none while it borrows the model's


class ModelThresholds(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    model: str
    time: float  # the model's prediction clock
    status: Literal["ready", "warming"]
    score: str  # empty until the first prediction settles it
    sets: bool = False  # the score makes sets of classes, not intervals
    method: str
    window_size: int
    targets: tuple[TargetThresholds, ...]
    raps_penalty: float = 0.0
    raps_free_ranks: int = 0
    segment_by: tuple[str, ...] = ()
    segments: dict[str, SegmentThresholds] = {}  # one that is not listed takes `__other__`, else the model's


def thresholds(snapshot: Snapshot) -> dict[str, ModelThresholds]:
    return {model.name: _model(model) for model in snapshot.models}


def _model(model: ModelView) -> ModelThresholds:
    whole = model.streams[0].calibration
    return ModelThresholds(
        model=model.name,
        time=model.time,
        status="warming" if whole.warming else "ready",
        score=whole.score,
        sets=whole.sets,
        method=whole.method,
        window_size=whole.window_size,
        targets=_targets(whole),
        raps_penalty=whole.raps_penalty,
        raps_free_ranks=whole.raps_free_ranks,
        segment_by=model.segment_by,
        segments={stream.segment: _segment(stream.calibration) for stream in model.streams[1:]},
    )


def _segment(calibration: CalibrationView) -> SegmentThresholds:
    targets = () if calibration.warming else _targets(calibration)
    return SegmentThresholds(window_size=calibration.window_size, targets=targets)


def _targets(calibration: CalibrationView) -> tuple[TargetThresholds, ...]:
    return tuple(map(_target, calibration.targets))


def _target(target: TargetView) -> TargetThresholds:
    by_class = target.class_thresholds
    return TargetThresholds(
        coverage=target.target,
        threshold=_spelt(target.threshold),
        lower_threshold=_spelt(target.lower_threshold),
        classes=None if by_class is None else {name: _spelt(value) for name, value in by_class.items()},
        by_weight=tuple((weight, _spelt(upper), _spelt(lower)) for weight, upper, lower in target.by_weight),
    )


def _spelt(value: float | None) -> Threshold | None:
    if value is None or math.isnan(value):
        return None
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value
