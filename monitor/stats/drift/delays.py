"""A hold-back from the delays of labels. It changes seldom: each change empties the test's reference."""

import math
from typing import Annotated, Protocol

import numpy as np

from monitor.records import Floats, record_dtype
from monitor.stats.compiled import inner

_BINS, _PER_OCTAVE, _SHORTEST = 160, 4, 2.0**-10  # delays from a millisecond to decades
_FIRST_SAMPLE, _SAMPLE = 64, 1024  # labels behind the first hold-back, and behind each review
_LEAST_HOLD_BACK = 1.0  # seconds; a shorter delay tells of busy machines, and not of the outcome
_TOO_LATE = 0.03  # the share of late labels at which the hold-back grows


class Delays(Protocol):
    """The delays of the labels since the last review."""

    count: int
    late: int
    since: float
    least: float
    most: float
    proposed: float  # a hold-back that the last review asked for and the next must confirm, or NaN
    bins: Annotated[Floats, (np.float32, _BINS)]


DELAYS = record_dtype(Delays)


@inner
def count_delay(delays: Delays, delay: float, hold_back: float) -> None:
    delays.least = min(delays.least, delay) if delays.count else delay
    delays.most = max(delays.most, delay) if delays.count else delay
    delays.count += 1
    delays.late += delay > hold_back
    delays.bins[min(int(math.log2(max(delay / _SHORTEST, 1.0)) * _PER_OCTAVE), _BINS - 1)] += 1.0


@inner
def reviewed(delays: Delays, current: float, now: float, waited: float) -> float:
    """The hold-back from now on: a first one, or a new one if two samples in a row ask for it.

    `waited` is the longest delay that could have shown so far.
    """
    if current == np.inf:
        if delays.count < _FIRST_SAMPLE or (delays.count % 16 and waited < np.inf):
            return current
    elif delays.count < _SAMPLE or now - delays.since < current:
        return current
    high = _quantile(delays, 0.99, 1)
    spread = high - _quantile(delays, 0.1, 0)
    wanted, chosen = min(high + 0.25 * spread, delays.most + 0.05 * spread), current
    # A fixed delay is not quite fixed once its two times are rounded.
    wanted = max(wanted + _SHORTEST, _LEAST_HOLD_BACK)
    if current == np.inf:
        # The first labels are the quick ones: slower ones must have had time to show.
        if waited < high + spread:
            return current
        chosen = wanted
    elif delays.late > _TOO_LATE * delays.count and wanted > current:
        chosen = min(wanted, delays.proposed) if delays.proposed > current else current
    elif wanted < current / 3.0:
        chosen = max(wanted, delays.proposed) if delays.proposed < current else current
    else:
        wanted = np.nan
    delays.proposed = wanted if chosen == current else np.nan
    delays.count, delays.late, delays.since = 0, 0, now
    for index in range(_BINS):
        delays.bins[index] = 0.0
    return chosen


@inner
def _quantile(delays: Delays, share: float, side: int) -> float:
    """The lower (`side` 0) or upper (1) bound of the bin that holds a quantile."""
    index, passed = 0, float(delays.bins[0])
    while passed < share * delays.count and index < _BINS - 1:
        index += 1
        passed += delays.bins[index]
    return float(min(max(_SHORTEST * 2.0 ** ((index + side) / _PER_OCTAVE), delays.least), delays.most))
