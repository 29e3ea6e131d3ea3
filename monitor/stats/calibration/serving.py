"""Intervals and sets from published thresholds, with no state, by the code that the monitor judges with."""

import math
import random
from collections.abc import Mapping
from itertools import compress

import numpy as np

from monitor.errors import MonitorError
from monitor.events.batch import class_token
from monitor.records import Floats, Ints
from monitor.stats.calibration import layout
from monitor.stats.calibration.scores import Point, SetRule, fits, interval, score_classes, unfit_reason
from monitor.stats.compiled import compiled

_DRAWS = random.Random()


def build_interval(
    score: str,
    threshold: float,
    lower_threshold: float | None = None,
    *,
    prediction: float | None = None,
    std: float | None = None,
    lower: float | None = None,
    upper: float | None = None,
) -> tuple[float, float] | None:
    """The interval's ends, which may be infinite, or None if it is empty."""
    code = _code(score, range(layout.ABSOLUTE, layout.READY), "an interval")
    if code == layout.SIGNED and lower_threshold is None:
        raise MonitorError("the score `signed` needs `lower_threshold` as well")
    given = (threshold, lower_threshold, prediction, std, lower, upper)
    fit, low, high = _interval(code, *(math.nan if each is None else float(each) for each in given))
    if not fit:
        raise MonitorError(unfit_reason(code))
    return None if math.isnan(low) else (low, high)


def build_set(
    score: str,
    threshold: float | Mapping[str, float],
    probabilities: Mapping[str, float],
    *,
    raps_penalty: float = 0.0,
    raps_free_ranks: int = 0,
    draw: float | None = None,
) -> tuple[str, ...]:
    """The classes in the set, in the order given.

    With a threshold for each class, one that has none yet is always in. APS and RAPS are randomised
    by `draw`, a uniform number in (0, 1); without it they take a fresh one.
    """
    code = _code(score, range(layout.FIRST_SET_SCORE, len(layout.SCORES)), "a set")
    values = np.fromiter(probabilities.values(), float, len(probabilities))
    limits: float | Floats
    if isinstance(threshold, Mapping):
        by_token = {class_token(name): value for name, value in threshold.items()}
        limits = np.array([by_token.get(class_token(name), math.inf) for name in probabilities])
        limit = math.inf
    else:
        limits = limit = float(threshold)
    rule = code, float(raps_penalty), raps_free_ranks, _DRAWS.random() if draw is None else float(draw)
    scores = np.empty(len(values) + 1)
    _score_classes(*rule, values, limit, scores, np.empty(len(values), np.int64))
    return tuple(compress(probabilities, (scores[:-1] <= limits).tolist()))


def _code(score: str, allowed: range, what: str) -> int:
    if score not in layout.SCORES[allowed.start : allowed.stop]:
        raise MonitorError(f"{what} cannot be built from a threshold on the score `{score}`")
    return layout.SCORES.index(score)


@compiled
def _interval(
    score: int,
    threshold: float,
    lower_threshold: float,
    value: float,
    spread: float,
    lower: float,
    upper: float,
) -> tuple[bool, float, float]:
    point = Point(value, spread, lower, upper)
    low, high, _ = interval(score, point, threshold, lower_threshold)
    return fits(score, point, 0), low, high


@compiled
def _score_classes(
    score: int,
    penalty: float,
    free_ranks: int,
    draw: float,
    values: Floats,
    limit: float,
    scores: Floats,
    heap: Ints,
) -> None:
    score_classes(SetRule(score, penalty, free_ranks, draw), values, limit, len(values), scores, heap)
