"""From published thresholds and a model's output to the interval or set that its user gets."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec

from monitor.errors import MonitorError
from monitor.events.validation import as_text, segment_name
from monitor.export.thresholds import ModelThresholds, TargetThresholds, Threshold
from monitor.models.outputs import Output, plain
from monitor.views.snapshot import OVERFLOW


class Served(NamedTuple):
    status: Literal["ready", "warming", "failed"]
    lower: float | None = None  # an empty interval runs from infinity down to minus infinity
    upper: float | None = None
    classes: tuple[str, ...] | None = None
    threshold: float | None = None
    age: float | None = None  # of the threshold, in seconds


def already_served(output: Output) -> Served | None:
    if "served_set" in output:
        return Served("ready", classes=tuple(output["served_set"]))
    if "served_lower" in output:
        return Served("ready", output["served_lower"], output["served_upper"])
    return None


def served_fields(served: Served) -> Output:
    if served.classes is not None:
        return {"served_set": list(served.classes)}
    if served.lower is None or served.upper is None:
        return {}
    if served.lower > served.upper:  # empty, with ends that an event can hold
        return {"served_lower": 1.0, "served_upper": 0.0}
    return {"served_lower": served.lower, "served_upper": served.upper}


class Builder:
    def __init__(self) -> None:
        from monitor.stats.calibration.serving import build_interval, build_set

        self._interval, self._set = build_interval, build_set
        # The first calls load or compile machine code, which no request should wait for.
        build_interval("absolute", 1.0, prediction=0.0)
        build_set("lac", 1.0, {"": 1.0})

    def build(
        self, model: ModelThresholds, output: Output, coverage: float | None, fields: Mapping[str, object]
    ) -> Served:
        target = _target(model, coverage, fields)
        threshold, lower_threshold = map(_number, _sides(target, fields.get("weight")))
        if target.classes:
            by_class = {name: float(value) for name, value in target.classes.items() if value is not None}
            return Served("ready", classes=self._classes(model, by_class, output))
        if threshold is None:
            return Served("warming")
        if model.score == "ready":  # only the caller knows what set its own score makes
            return Served("ready", threshold=threshold)
        if model.sets:
            return Served("ready", classes=self._classes(model, threshold, output), threshold=threshold)
        ends = self._interval(
            model.score,
            threshold,
            lower_threshold,
            prediction=_usable(output.get("prediction")),
            std=_usable(output.get("std"), least=0.0),
            lower=_usable(output.get("lower")),
            upper=_usable(output.get("upper")),
        )
        lower, upper = ends or (math.inf, -math.inf)
        return Served("ready", lower, upper, threshold=threshold)

    def _classes(
        self, model: ModelThresholds, threshold: float | dict[str, float], output: Output
    ) -> tuple[str, ...]:
        # In the monitor's order, so that equal probabilities are ranked alike.
        chances = dict(sorted((str(name), value) for name, value in output.get("probabilities", {}).items()))
        if not chances or not math.isfinite(sum(chances.values())):
            raise MonitorError(f"the model's score is `{model.score}`, which needs finite `probabilities`")
        return self._set(
            model.score,
            threshold,
            chances,
            raps_penalty=model.raps_penalty,
            raps_free_ranks=model.raps_free_ranks,
        )


def _target(model: ModelThresholds, coverage: float | None, fields: Mapping[str, object]) -> TargetThresholds:
    targets = model.targets
    if model.segments:
        values = msgspec.to_builtins([fields.get(name) for name in model.segment_by], enc_hook=plain)
        name = segment_name(list(map(as_text, values)))
        if name and (segment := model.segments.get(name) or model.segments.get(OVERFLOW)):
            targets = segment.targets or targets
    for target in targets:
        if coverage in (None, target.coverage):
            return target
    known = ", ".join(str(target.coverage) for target in targets)
    raise MonitorError(f"{model.model} has no target {coverage}: its `coverage` setting is {known}")


def _sides(target: TargetThresholds, weight: object) -> tuple[Threshold | None, Threshold | None]:
    """Those of the first rung at or above the weight, so never narrower than the monitor's own."""
    if weight is None or not target.by_weight:
        return target.threshold, target.lower_threshold
    try:
        size = float(str(weight))  # the monitor takes a number as text too
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise MonitorError(f"`weight` must be a finite number that is not negative, not {weight!r}")
    rungs = ((upper, lower) for heaviest, upper, lower in target.by_weight if size <= heaviest)
    return next(rungs, (math.inf, math.inf))


def _number(threshold: Threshold | None) -> float | None:
    return None if threshold is None else float(threshold)


def _usable(value: float | None, least: float = -math.inf) -> float | None:
    """A number that the monitor would reject builds no interval here either."""
    return value if value is not None and math.isfinite(value) and value >= least else None
