"""The course of one shift in a series: it opens, may get worse, and then returns or settles."""

from typing import Annotated, Protocol

import numpy as np

from monitor.records import Floats, record_dtype
from monitor.stats.compiled import inner
from monitor.stats.drift.bars import (
    BIAS,
    LABELS,
    MISSES,
    PREDICTIONS,
    SEGMENT_LABELS,
    SIZE,
    TAIL,
    WIDTHS,
    bar,
    least,
)
from monitor.stats.drift.signals import CLOSED, ESCALATED, NOTHING, OPENED, UPDATED, Signal
from monitor.stats.drift.swings import (
    BLOCK,
    FEATURES,
    RAMP,
    RING,
    SPANS,
    SWINGS,
    WINDOWS,
    Swings,
    close_block,
    mean,
)

DAY = 86400.0
MEMORY = 35 * DAY  # long enough for a monthly rhythm
YOUNG = 8 * DAY  # until then a weekly rhythm has not been seen
RECENT = 10  # blocks over which the present level is judged

_SHORTEST = 26  # blocks for which an incident stays open at least
_LONGEST = 400  # blocks after which a warning settles, however little time they took
_PAGE_HOLDS, _PAGE_BLOCKS = 7 * DAY, 120  # a page needs one of these to settle, so that someone gets to it
_WORSE = 0.5  # growth of the errors past their announced size that escalates, even if it came slowly
_RETURNED = 0.4  # the part of the move that may remain
_FAMILIAR = 0.25  # how near a level must be to one that was normal before


class Incident(Protocol):
    swings: Annotated[Swings, SWINGS]
    series: int  # which bars apply
    settle_after: float
    count: int  # values in the block being filled
    began: float
    block_began: float
    starts: Annotated[Floats, (np.float64, RING)]  # the time of each block in the ring
    level_until: Annotated[Floats, (np.float64, FEATURES)]  # when each feature was last at its anchor
    version: int
    version_block: int  # the block that first had the latest version; 0 if it came with the stream
    # The lowest and highest levels that were normal within MEMORY, and when: by feature and end.
    familiar: Annotated[Floats, (np.float64, (TAIL, 2))]
    familiar_at: Annotated[Floats, (np.float64, (TAIL, 2))]
    active: bool
    muted: bool  # it has moved to a familiar level, which is followed in silence
    paging: bool
    settled: bool  # set when the present becomes the normal; the caller clears it
    gradual: bool
    new_version: bool
    feature: int
    move: float
    announced: float  # the level of SIZE when it opened or last got worse
    age: int  # blocks since it opened or last got worse
    since: float
    changed: float
    before: Annotated[Floats, (np.float64, FEATURES)]
    before_weight: float


INCIDENT = record_dtype(Incident)


@inner
def count_value(incident: Incident, time: float, version: int) -> bool:
    """Count a value whose features have been added to the sums, and say whether the block is full."""
    if incident.count == 0:
        incident.block_began = time
    if version > incident.version:
        incident.version, incident.version_block = version, incident.swings.blocks
    incident.count += 1
    return incident.count == BLOCK


@inner
def advance(incident: Incident, time: float, needed: float) -> int:
    """Close a block, and give the event to signal. A move must pass `needed` times its bar to count."""
    swings = incident.swings
    close_block(swings, not incident.active)
    _keep_time(incident)
    incident.count = 0
    incident.age += 1
    feature, window = _strongest(incident, needed)
    if feature < 0 and _has_worsened(incident):
        feature, window = SIZE, 1
    if feature >= 0 and needed < np.inf:
        return _begin(incident, feature, window, time)
    if incident.muted and incident.age >= RING:
        incident.muted, incident.settled = False, True
    if not incident.active:
        return NOTHING
    if incident.age >= _SHORTEST and _present_move(incident) / incident.move < _RETURNED:
        swings.filled, swings.weight = RECENT, incident.before_weight
        for each in range(FEATURES):
            swings.level[each] = incident.before[each]
    elif _has_settled(incident, time):
        incident.settled = True
    else:
        return UPDATED if incident.age % RECENT == 0 else NOTHING
    incident.active = incident.paging = False
    return CLOSED


@inner
def _present_move(incident: Incident) -> float:
    swings, feature = incident.swings, incident.feature
    blocks = RING if feature == TAIL else RECENT  # outliers are too few to judge in less
    return float(mean(swings, feature, 0, min(swings.filled, blocks)) - incident.before[feature])


@inner
def blocks_changed(incident: Incident) -> int:
    """The latest blocks that describe the incident. At first there are too few to leave one out."""
    return incident.swings.filled + (incident.age == 0)


@inner
def describe(incident: Incident, signal: Signal) -> None:
    signal.changed, signal.feature, signal.upward = incident.changed, incident.feature, incident.move > 0.0
    signal.gradual, signal.new_version = incident.gradual, incident.new_version
    signal.count = blocks_changed(incident) * BLOCK
    signal.value = mean(incident.swings, incident.feature, 0, blocks_changed(incident))
    signal.usual = incident.before[incident.feature]


@inner
def _keep_time(incident: Incident) -> None:
    swings = incident.swings
    for block in range(RING - 1, 0, -1):
        incident.starts[block] = incident.starts[block - 1]
    incident.starts[0] = incident.block_began
    if swings.blocks == 1:
        incident.began = incident.block_began
    for feature in range(FEATURES):
        if abs(swings.moves[feature, RAMP]) < least(incident.series, feature, RAMP) / 8.0:
            incident.level_until[feature] = incident.starts[swings.filled - 1]


@inner
def _strongest(incident: Incident, needed: float) -> tuple[int, int]:
    """The feature and window furthest past their bar, or -1. While open, only a move for the worse counts."""
    best, found, found_window = needed, -1, -1
    for feature in range(FEATURES):
        # A change of size or bias moves the later features too, and is the better description.
        if found >= 0 and feature >= TAIL:
            break
        for window in range(WINDOWS):
            move = incident.swings.moves[feature, window]
            if abs(move) <= least(incident.series, feature, window):
                continue
            if incident.active or incident.muted:
                onward = feature == incident.feature and move * incident.move > 0.0
                larger = feature in (SIZE, MISSES) and move > 0.0
                returning = incident.feature == SIZE and not onward
                if window == RAMP or not (incident.muted or onward or (larger and not returning)):
                    continue
            excess = abs(move) / bar(incident.swings, incident.series, feature, window)
            if excess > best:
                best, found, found_window = excess, feature, window
    return found, found_window


@inner
def _has_worsened(incident: Incident) -> bool:
    swings = incident.swings
    if not incident.active or incident.series > SEGMENT_LABELS:
        return False
    if incident.age == 2:
        incident.announced = max(mean(swings, SIZE, 0, 2), mean(swings, SIZE, 0, swings.filled))
    level = min(mean(swings, SIZE, 0, RECENT // 2), mean(swings, SIZE, RECENT // 2, RECENT))
    return incident.age >= RECENT and level > max(incident.announced, incident.before[SIZE]) + _WORSE


@inner
def _best_description(swings: Swings, feature: int, window: int, span: int) -> int:
    """Outliers may be only the first sign of larger errors, and larger errors only the effect of a bias."""
    size = mean(swings, SIZE, 0, span) - swings.bases[SIZE, window]
    bias = mean(swings, BIAS, 0, span) - swings.bases[BIAS, window]
    if feature == SIZE or (feature >= TAIL and size > _WORSE):
        return BIAS if abs(bias) > 0.8 * abs(size) and size > 0.0 else SIZE
    return feature


@inner
def _begin(incident: Incident, feature: int, window: int, time: float) -> int:
    swings = incident.swings
    span = RING if window == RAMP else _blocks_since_change(swings, feature, window)
    feature = _best_description(swings, feature, window, span)
    event = ESCALATED if incident.active else OPENED
    if event == OPENED:
        incident.feature, incident.gradual = feature, window == RAMP
        incident.before_weight = max(swings.weight + swings.filled - span, 1.0)
        incident.changed = incident.level_until[feature] if window == RAMP else incident.starts[span - 1]
        for each in range(FEATURES):
            incident.before[each] = swings.bases[each, window]
        incident.move = mean(swings, feature, 0, span) - incident.before[feature]
        incident.muted = _is_familiar(incident, time)
        incident.active = not incident.muted
    elif feature == SIZE:
        incident.feature, incident.move = feature, mean(swings, feature, 0, span) - incident.before[feature]
    incident.new_version = incident.version_block > 0 and swings.blocks - incident.version_block <= span + 2
    incident.age, incident.since = 0, time
    # From here on, moves are measured from the new level, without the block in which it changed.
    swings.filled, swings.weight = span - 1, 0.0
    return NOTHING if incident.muted else event


@inner
def _blocks_since_change(swings: Swings, feature: int, window: int) -> int:
    """The most likely place of a step in the mean."""
    best, span, total = 0.0, SPANS[window], 0.0
    for block in range(swings.filled):
        total += (swings.ring[feature, block] - swings.bases[feature, window]) * swings.moves[feature, window]
        if block + 1 >= max(SPANS[window] // 2, 2) and total > 0.0 and total * total / (block + 1) > best:
            best, span = total * total / (block + 1), block + 1
    return int(span)


@inner
def _is_familiar(incident: Incident, time: float) -> bool:
    """Whether the move is a rhythm or a repair. A sudden rise in errors never is."""
    swings, feature = incident.swings, incident.feature
    if incident.series == PREDICTIONS and incident.gradual and time - incident.began < YOUNG:
        return True
    grew = mean(swings, SIZE, 0, 2) - incident.before[SIZE] > least(LABELS, SIZE, RAMP)
    if (
        incident.series == WIDTHS
        or feature >= TAIL
        or (incident.series != PREDICTIONS and grew and not incident.gradual)
    ):
        return False
    end = int(incident.move > 0.0)
    reach = (incident.familiar[feature, end] - incident.before[feature]) * (2 * end - 1)
    fresh = time - incident.familiar_at[feature, end] < MEMORY
    return bool(fresh and reach > _FAMILIAR / 2.0 and abs(incident.move) < 1.25 * reach + _FAMILIAR)


@inner
def _has_settled(incident: Incident, time: float) -> bool:
    age, lasted = incident.age, time - incident.since
    if age < RING * (2 if incident.series == WIDTHS else 1) - 1:
        return False
    if incident.paging:
        return lasted >= incident.settle_after and (lasted >= _PAGE_HOLDS or age >= _PAGE_BLOCKS)
    return lasted >= incident.settle_after or age >= _LONGEST
