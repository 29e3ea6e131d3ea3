"""How far a few features of a stream have just moved, and how far they usually move.

Features are averaged over blocks. Each window of the latest blocks is set against the level before it, and
the longest also against an anchor that does not follow, which shows a slow ramp.
"""

import math
from typing import Annotated, Protocol

import numpy as np

from monitor.records import Floats, record_dtype
from monitor.stats.compiled import inner

BLOCK, RING, FEATURES = 50, 30, 4
SPANS = np.array([2, 6, 16, RING, RING])  # each window's length in blocks
WINDOWS, RAMP = len(SPANS), len(SPANS) - 1

_LEVEL_MEMORY, _ANCHOR_MEMORY, _SPREAD_MEMORY = 60.0, 400.0, 1000.0  # blocks
_LEAST_BASE = 4.0
_CLIP = 4.0  # in standard deviations: one incident must not raise the bar for long
_YOUTH = 5.0  # a spread learned from this many windows counts double


class Swings(Protocol):
    blocks: int  # since the start
    filled: int  # blocks in the ring
    weight: float  # blocks behind `level`
    anchored: float  # blocks behind `anchor`
    sums: Annotated[Floats, (np.float64, FEATURES)]  # of the block being filled
    level: Annotated[Floats, (np.float64, FEATURES)]  # of the blocks that have left the ring
    anchor: Annotated[Floats, (np.float64, FEATURES)]
    ring: Annotated[Floats, (np.float32, (FEATURES, RING))]  # the newest first
    # The part of a window's move that both its halves show, so that one bad hour does not count.
    moves: Annotated[Floats, (np.float32, (FEATURES, WINDOWS))]
    bases: Annotated[Floats, (np.float32, (FEATURES, WINDOWS))]  # what each move is measured from
    noise: Annotated[Floats, (np.float32, WINDOWS)]  # of a move in independent values of variance 1
    samples: Annotated[Floats, (np.float32, RAMP)]
    # A move's variance: as learned, then on probation, then in use. The lag keeps a break out of its own bar.
    variances: Annotated[Floats, (np.float32, (3, FEATURES, RAMP))]


SWINGS = record_dtype(Swings)


@inner
def mean(swings: Swings, feature: int, start: int, stop: int) -> float:
    total = 0.0
    for block in range(start, stop):
        total += swings.ring[feature, block]
    return total / max(stop - start, 1)


@inner
def spread(swings: Swings, feature: int, window: int) -> float:
    """The usual size of a window's move, overstated while little has been seen."""
    variance = swings.variances[2, feature, min(window, RAMP - 1)]
    return float(math.sqrt(variance) * (1.0 + _YOUTH * SPANS[window] / swings.blocks))


@inner
def close_block(swings: Swings, calm: bool) -> None:
    """The anchor learns only while the stream is `calm`."""
    _push(swings, calm)
    for window in range(WINDOWS):
        _compare(swings, window)
    young = swings.blocks < RING // 2
    if young or swings.blocks % (RING // 2) == 0:
        variances = swings.variances
        for feature in range(FEATURES):
            latest = 1.0
            for window in range(RAMP):
                # A window that has never been full takes the variance of the next shorter one.
                latest = variances[0, feature, window] if swings.samples[window] else latest
                variances[2, feature, window] = latest if young else variances[1, feature, window]
                variances[1, feature, window] = latest


@inner
def _push(swings: Swings, calm: bool) -> None:
    swings.blocks += 1
    full = swings.filled == RING
    if full:
        swings.weight = min(swings.weight + 1.0, _LEVEL_MEMORY)
        swings.anchored += calm
    else:
        swings.filled += 1
    ring = swings.ring
    for feature in range(FEATURES):
        if full:
            swings.level[feature] += (ring[feature, RING - 1] - swings.level[feature]) / swings.weight
            if calm and swings.anchored <= _ANCHOR_MEMORY:
                swings.anchor[feature] += (ring[feature, RING - 1] - swings.anchor[feature]) / swings.anchored
        for block in range(RING - 1, 0, -1):
            ring[feature, block] = ring[feature, block - 1]
        ring[feature, 0] = swings.sums[feature] / BLOCK
        swings.sums[feature] = 0.0


@inner
def _compare(swings: Swings, window: int) -> None:
    span, older = SPANS[window], swings.filled - SPANS[window]
    weight = swings.anchored if window == RAMP else swings.weight + older
    ready = older >= 0 and weight >= (RING if window == RAMP else _LEAST_BASE)
    if ready:
        swings.noise[window] = math.sqrt((1.0 / span + 1.0 / weight) / BLOCK)
        if window != RAMP:
            swings.samples[window] = min(swings.samples[window] + 1.0, _SPREAD_MEMORY)
    for feature in range(FEATURES):
        swings.moves[feature, window] = 0.0
        if not ready:
            continue
        base = swings.anchor[feature]
        if window != RAMP:
            base = swings.level[feature] * swings.weight + mean(swings, feature, span, swings.filled) * older
            base /= weight
        newer = mean(swings, feature, 0, span // 2) - base
        earlier = mean(swings, feature, span // 2, span) - base
        swings.bases[feature, window] = base
        if newer * earlier > 0.0:
            swings.moves[feature, window] = newer if abs(newer) < abs(earlier) else earlier
        if window != RAMP:
            variance, square = swings.variances[0, feature, window], ((newer + earlier) / 2.0) ** 2
            if swings.samples[window] > RING:
                square = min(square, _CLIP**2 * max(variance, swings.noise[window] ** 2))
            swings.variances[0, feature, window] += (square - variance) / swings.samples[window]
