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
    classes: dict[str, Threshold] = {}  # under per-class calibration; other classes take `threshold`


class SegmentThresholds(msgspec.Struct, frozen=True, kw_only=True):
    window_size: int
    targets: tuple[TargetThresholds, ...]


class ModelThresholds(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    model: str
    time: float  # the model's prediction clock
    status: Literal["ready", "warming"]
    score: str  # empty until the first prediction settles it
    method: str
    window_size: int
    targets: tuple[TargetThresholds, ...]
    segment_by: tuple[str, ...] = ()
    segments: dict[str, SegmentThresholds] = {}  # one that is not listed takes the model's thresholds


def thresholds(snapshot: Snapshot) -> dict[str, ModelThresholds]:
    return {model.name: _model(model) for model in snapshot.models}


def _model(model: ModelView) -> ModelThresholds:
    whole = model.streams[0].calibration
    return ModelThresholds(
        model=model.name,
        time=model.time,
        status="warming" if whole.warming else "ready",
        score=whole.score,
        method=whole.method,
        window_size=whole.window_size,
        targets=_targets(whole),
        segment_by=model.segment_by,
        segments={
            stream.segment: SegmentThresholds(
                window_size=stream.calibration.window_size, targets=_targets(stream.calibration)
            )
            for stream in model.streams[1:]
            if not stream.calibration.warming
        },
    )


def _targets(calibration: CalibrationView) -> tuple[TargetThresholds, ...]:
    return tuple(map(_target, calibration.targets))


def _target(target: TargetView) -> TargetThresholds:
    by_class = {each.name: _spelt(each.threshold) for each in target.classes}
    return TargetThresholds(
        coverage=target.target,
        threshold=_spelt(target.threshold),
        lower_threshold=_spelt(target.lower_threshold),
        classes={name: value for name, value in by_class.items() if value is not None},
    )


def _spelt(value: float | None) -> Threshold | None:
    if value is None or math.isnan(value):
        return None
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value
