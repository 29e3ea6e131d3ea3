"""Nonconformity scores, and the intervals and sets that a threshold on them makes."""

import math
from typing import NamedTuple

from monitor.records import Floats, Ints
from monitor.stats.calibration.layout import (
    ABSOLUTE,
    APS,
    CQR,
    FIRST,
    FIRST_SET_SCORE,
    LAC,
    NORMALISED,
    RAPS,
    READY,
    SCORES,
    SIGNED,
)
from monitor.stats.compiled import inner

LARGEST = 1e100  # scores and weights stop here, so that sums and squares of them stay finite
_LEAST_SPREAD = 1e-9  # of the prediction's size: a `std` of 0 must still give a finite score


class Point(NamedTuple):
    """A numeric prediction. What it lacks is NaN."""

    value: float
    spread: float
    lower: float
    upper: float


class SetRule(NamedTuple):
    score: int
    penalty: float
    free_ranks: int
    draw: float


@inner
def natural_score(point: Point, classes: int) -> int:
    if classes:
        return LAC
    if not math.isnan(point.value):
        return ABSOLUTE
    return READY if math.isnan(point.lower) or math.isnan(point.upper) else CQR


@inner
def fits(score: int, point: Point, classes: int) -> bool:
    if score >= FIRST_SET_SCORE:
        return classes > 0
    if score == CQR:
        return not (math.isnan(point.lower) or math.isnan(point.upper))
    return score == READY or not (
        math.isnan(point.value) or (score == NORMALISED and math.isnan(point.spread))
    )


_LACKS = {NORMALISED: "`prediction` and `std`", CQR: "`lower` and `upper`"}


def unfit_reason(score: int) -> str:
    lacks = "`probabilities`" if score >= FIRST_SET_SCORE else _LACKS.get(score, "a numeric `prediction`")
    return f"the model's score is `{SCORES[score]}`, which needs {lacks}"


@inner
def bounded(score: float) -> float:
    return score if math.isnan(score) else max(-LARGEST, min(LARGEST, score))


@inner
def _frame(score: int, point: Point) -> tuple[float, float, float]:
    """Every numeric score is a distance outside a band, in some unit: the band's ends, and the unit."""
    if score == CQR:  # crossed quantiles are put in order
        return min(point.lower, point.upper), max(point.lower, point.upper), 1.0
    unit = 1.0
    if score == NORMALISED:
        least = _LEAST_SPREAD * (abs(point.value) if point.value else 1.0)
        unit = least if point.spread < least else point.spread
    return point.value, point.value, unit


@inner
def number_score(score: int, point: Point, label: float) -> tuple[float, float]:
    """A label's score and its signed residual. Both are NaN if the prediction lacks what the score needs."""
    low, high, unit = _frame(score, point)
    return bounded(max(low - label, label - high) / unit), bounded((label - (low / 2 + high / 2)) / unit)


@inner
def interval(
    score: int, point: Point, threshold: float, lower_threshold: float
) -> tuple[float, float, float]:
    """The ends and the width. An empty interval has NaN ends and no width. `signed` has two thresholds."""
    if score == READY:  # only the producer knows the shape, so the threshold stands for the width
        return math.nan, math.nan, 0.0 if threshold < 0.0 else threshold
    low, high, unit = _frame(score, point)
    below, above = unit * (lower_threshold if score == SIGNED else threshold), unit * threshold
    width = high - low + below + above
    if width < 0.0 or below == -math.inf or above == -math.inf:
        return math.nan, math.nan, 0.0
    return min(low - below, high + above), high + above, width


@inner
def is_ranked(rule: SetRule) -> bool:
    """Whether a class's score depends on the other classes."""
    return rule.score == APS or rule.score == RAPS


@inner
def own_score(probability: float) -> float:
    """A class's score under a rule that is not ranked."""
    return 1.0 - probability


@inner
def score_class(rule: SetRule, probabilities: Floats, position: int, scores: Floats, heap: Ints) -> float:
    """The score of one class, whose position is negative if it is not listed. The arrays are scratch."""
    if not is_ranked(rule):
        return own_score(probabilities[position] if position >= 0 else 0.0)
    score_classes(rule, probabilities, math.inf, max(0, position), scores, heap)
    return float(scores[position if position >= 0 else len(probabilities)])


@inner
def score_classes(
    rule: SetRule, probabilities: Floats, limit: float, wanted: int, scores: Floats, heap: Ints
) -> None:
    """Fill `scores`, with one more at the end for a class that is not listed.

    APS and RAPS rank classes only until a score passes `limit` or position `wanted` is reached. The
    rest are given infinity, so a confident prediction over many classes is never sorted.
    """
    count = len(probabilities)
    if not is_ranked(rule):
        for position in range(count):
            scores[position] = own_score(probabilities[position])
        scores[count] = own_score(0.0)
        return
    for position in range(count):
        heap[position] = position
        scores[position] = math.inf
    for top in range(count // 2 - 1, -1, -1):
        _sift(probabilities, heap, top, count)
    penalty = rule.penalty if rule.score == RAPS else 0.0
    scores[count] = 1.0 + penalty * max(0, count + 1 - rule.free_ranks)
    ahead = 0.0
    for rank in range(1, count + 1):
        position = heap[0]
        share = min(1.0, ahead + rule.draw * probabilities[position])  # rows sum to 1 only roughly
        scores[position] = share + penalty * max(0, rank - rule.free_ranks)
        if position == wanted or scores[position] > limit:
            return
        ahead += probabilities[position]
        heap[0] = heap[count - rank]
        _sift(probabilities, heap, FIRST, count - rank)


@inner
def _sift(probabilities: Floats, heap: Ints, at: int, count: int) -> None:
    moving = heap[at]
    while 2 * at + 1 < count:
        child = 2 * at + 1
        if child + 1 < count and _precedes(probabilities, heap[child + 1], heap[child]):
            child += 1
        if _precedes(probabilities, moving, heap[child]):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = moving


@inner
def _precedes(probabilities: Floats, one: int, other: int) -> bool:
    first, second = probabilities[one], probabilities[other]
    return bool(first > second or (first == second and one < other))
