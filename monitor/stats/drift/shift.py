"""Scores or predictions as features against a sample of their normal, which is replaced when they settle.

Features are functions of ranks, so nothing here depends on the scale or the sign of the values.
"""

import math
from statistics import NormalDist
from typing import Annotated, Protocol

import numpy as np

from monitor.records import Floats, record_dtype
from monitor.stats.compiled import inner
from monitor.stats.drift.bars import BIAS, MISSES, PREDICTIONS, SIZE, TAIL, TAIL_UNIT
from monitor.stats.drift.incident import (
    INCIDENT,
    MEMORY,
    RECENT,
    Incident,
    advance,
    blocks_changed,
    count_value,
)
from monitor.stats.drift.signals import NOTHING, PAGED
from monitor.stats.drift.swings import BLOCK, FEATURES, RING, mean

SAMPLE = 256
_STRIDE = 6  # every sixth value is sampled, so that the sample spans the ring
_SAMPLE_WEIGHT = 10.0  # in blocks
_ARMED_BLOCKS = 3 * RING  # an alarm comes before the windows have filled, and must outlast them
_WHILE_WAITING = 1.6
_THRESHOLD_MEMORY = 16.0  # samples
_SATURATED = 1.2  # a level so far from the sample that ranks would miss a further move
_LARGEST = float(np.finfo(np.float32).max)
_PAGE_FACTOR, _PAGE_MISSES = 3.0, 20.0
_NORMAL_SCORES = np.array([NormalDist().inv_cdf((at + 1) / (2 * SAMPLE + 2)) for at in range(2 * SAMPLE + 1)])


class Shift(Protocol):
    incident: Annotated[Incident, INCIDENT]
    target: float
    page_after: float
    seen: int
    armed_blocks: int
    armed_until: float
    threshold: float  # the quantile of the scores at the target, before any open incident
    next_threshold: float
    threshold_weight: float
    fence: float  # a score past this is an outlier
    features: Annotated[Floats, (np.float64, FEATURES)]  # of the latest value
    normal: Annotated[Floats, (np.float32, (TAIL, SAMPLE))]  # sorted scores, and sorted residuals
    recent: Annotated[Floats, (np.float32, (TAIL, SAMPLE))]
    familiar: Annotated[Floats, (np.float64, (TAIL, 2))]  # the medians behind `Incident.familiar`


SHIFT = record_dtype(Shift)


@inner
def arm(shift: Shift) -> None:
    shift.armed_blocks = _ARMED_BLOCKS


@inner
def _bars_needed(shift: Shift, time: float) -> float:
    """Nothing opens without an alarm. One that arms for a time may see any number of blocks, so asks more."""
    if shift.armed_blocks:
        return 1.0
    return _WHILE_WAITING if time < shift.armed_until else np.inf


@inner
def is_busy(shift: Shift) -> bool:
    return shift.incident.active or shift.incident.muted


@inner
def start_afresh(shift: Shift) -> None:
    """Take the coming values as normal."""
    incident = shift.incident
    shift.seen = incident.count = 0
    incident.active = incident.muted = incident.paging = False


@inner
def miss_rate(shift: Shift, blocks: int) -> float:
    """Of the threshold from before the incident, over the latest blocks."""
    incident = shift.incident
    return mean(incident.swings, MISSES, 0, min(blocks, blocks_changed(incident))) * _miss_unit(shift)


@inner
def observe(shift: Shift, score: float, residual: float, time: float, version: int) -> int:
    """Take a value and give the event to signal. A prediction comes as both score and residual."""
    score = min(max(score, -_LARGEST), _LARGEST)
    residual = 0.0 if math.isnan(residual) else min(max(residual, -_LARGEST), _LARGEST)
    seen, incident = shift.seen, shift.incident
    shift.seen += 1
    if seen < SAMPLE or seen % _STRIDE == 0:
        slot = seen if seen < SAMPLE else seen // _STRIDE % SAMPLE
        shift.recent[SIZE, slot], shift.recent[BIAS, slot] = score, residual
    if seen < SAMPLE:
        if seen == SAMPLE - 1:
            _adopt(shift, _SAMPLE_WEIGHT / 2)
        return NOTHING
    _add_features(shift, score, residual)
    return _close_block(shift, time) if count_value(incident, time, version) else NOTHING


@inner
def _close_block(shift: Shift, time: float) -> int:
    incident, swings = shift.incident, shift.incident.swings
    shift.armed_blocks = max(shift.armed_blocks - 1, 0)
    event = advance(incident, time, _bars_needed(shift, time))
    blocks = (shift.seen - SAMPLE) // BLOCK
    if incident.settled:
        incident.settled = False
        _remember(shift, time)
        _adopt(shift, _SAMPLE_WEIGHT)
    elif incident.active:
        if shift.incident.series != PREDICTIONS and not incident.paging and _keeps_missing(shift, time):
            incident.paging = True
            return PAGED
    elif blocks % RING == 0 and not incident.muted:
        # The first sample is of a few consecutive values, and a far one no longer tells levels apart.
        if blocks == RING or max(abs(swings.level[SIZE]), abs(swings.level[BIAS])) > _SATURATED:
            _adopt(shift, _SAMPLE_WEIGHT)
        else:
            # Each sample counts one ring later, when it is known not to hold the start of a break.
            shift.threshold_weight = min(shift.threshold_weight + 1.0, _THRESHOLD_MEMORY)
            shift.threshold += (shift.next_threshold - shift.threshold) / shift.threshold_weight
            shift.next_threshold = _recent_quantile(shift)
    return event


@inner
def _keeps_missing(shift: Shift, time: float) -> bool:
    incident = shift.incident
    alpha = max(1.0 - shift.target, 1.0 / SAMPLE)
    limit = min(_PAGE_FACTOR * alpha, (1.0 + alpha) / 2.0)
    overall, blocks = miss_rate(shift, RING), incident.swings.filled
    return (
        incident.age > 0
        and blocks >= RECENT
        and time - incident.changed >= shift.page_after
        and overall * blocks * BLOCK >= _PAGE_MISSES
        and min(overall, miss_rate(shift, RECENT // 2)) >= limit
    )


@inner
def _miss_unit(shift: Shift) -> float:
    return math.sqrt(shift.target * (1.0 - shift.target))


@inner
def _doubled_rank(shift: Shift, feature: int, value: float) -> int:
    """Twice the number of sampled values below this one, and once those equal to it."""
    normal, rounded = shift.normal, np.float32(value)
    total = np.int32(0)
    for slot in range(SAMPLE):
        total = np.int32(total + (normal[feature, slot] < rounded) + (normal[feature, slot] <= rounded))
    return int(total)


@inner
def _add_features(shift: Shift, score: float, residual: float) -> None:
    features, sums = shift.features, shift.incident.swings.sums
    place = _doubled_rank(shift, BIAS, residual)
    features[BIAS] = _NORMAL_SCORES[place]
    if shift.incident.series == PREDICTIONS:
        features[SIZE] = _NORMAL_SCORES[2 * abs(place - SAMPLE)]
    else:
        features[SIZE] = _NORMAL_SCORES[_doubled_rank(shift, SIZE, score)]
        features[TAIL] = (np.float32(score) > shift.fence) / TAIL_UNIT
        features[MISSES] = (np.float32(score) > shift.threshold) / _miss_unit(shift)
    for feature in range(FEATURES):
        sums[feature] += features[feature]


@inner
def _recent_quantile(shift: Shift) -> float:
    recent, wanted = shift.recent, min(math.ceil((SAMPLE + 1) * shift.target), SAMPLE)
    found = np.inf
    for slot in range(SAMPLE):
        value, within = recent[SIZE, slot], 0
        for other in range(SAMPLE):
            within += recent[SIZE, other] <= value
        if within >= wanted:
            found = min(found, value)
    return float(found)


@inner
def _remember(shift: Shift, time: float) -> None:
    """Add the normal that is about to be replaced to the range of familiar levels."""
    at = shift.incident.familiar_at
    for feature in range(TAIL):
        median = shift.normal[feature, SAMPLE // 2]
        for end in range(2):
            beyond = (median - shift.familiar[feature, end]) * (2 * end - 1) >= 0.0
            if beyond or at[feature, end] == 0.0 or time - at[feature, end] >= MEMORY:
                shift.familiar[feature, end], at[feature, end] = median, time


@inner
def _adopt(shift: Shift, weight: float) -> None:
    """Make the recent sample the normal."""
    normal, recent, incident, swings = shift.normal, shift.recent, shift.incident, shift.incident.swings
    for feature in range(TAIL):
        for count in range(SAMPLE):
            slot = count
            while slot and normal[feature, slot - 1] > recent[feature, count]:
                normal[feature, slot] = normal[feature, slot - 1]
                slot -= 1
            normal[feature, slot] = recent[feature, count]
        for end in range(2):
            place = _doubled_rank(shift, feature, shift.familiar[feature, end])
            incident.familiar[feature, end] = _NORMAL_SCORES[place]
    high = np.float64(normal[SIZE, int(0.98 * SAMPLE)])
    shift.fence = high + 0.6 * (high - normal[SIZE, SAMPLE // 2])
    shift.threshold = shift.next_threshold = _recent_quantile(shift)
    shift.threshold_weight = 0.0
    swings.filled, swings.weight, swings.anchored = 0, weight, 0.0
    for feature in range(FEATURES):
        swings.sums[feature] = 0.0
    for slot in range(SAMPLE):
        _add_features(shift, np.float64(recent[SIZE, slot]), np.float64(recent[BIAS, slot]))
    for feature in range(FEATURES):
        swings.level[feature], swings.sums[feature] = swings.sums[feature] / SAMPLE, 0.0
