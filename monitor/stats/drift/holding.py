"""How long a model's labels are held so that the tests can take them in prediction order.

Everything up to the watermark, a prediction time, is released. It trails the *labels'* clock by the
hold-back, so it stands still in a label outage. After a pause in the labels it also waits for those that
the pause owes, which may come with any times and in any order.
"""

import math
from typing import Annotated, Protocol

import numpy as np

from monitor.records import Floats, record_dtype
from monitor.stats.compiled import inner
from monitor.stats.drift.clock import CLOCK, Clock, tick

_BINS, _PER_OCTAVE, _SHORTEST = 160, 4, 2.0**-10  # delays from a millisecond to decades
_FIRST_SAMPLE, _SAMPLE = 64, 512  # labels behind the first hold-back, and behind each review
_TOO_LATE = 0.03  # the share of late labels at which the hold-back grows
_PAUSE = 24.0  # labels that must be overdue to make a pause
_STRAYS = 256  # labels from behind the watermark are released at least this often


class Delays(Protocol):
    """The delays of the labels since the last review."""

    count: int
    late: int
    since: float
    least: float
    most: float
    bins: Annotated[Floats, (np.float32, _BINS)]


class Holding(Protocol):
    fixed: bool  # the hold-back is a setting
    hold_back: float  # infinite until known
    proposed: float  # a hold-back that one review asked for and the next must confirm, or NaN
    watermark: float
    deadline: float
    predictions: Annotated[Clock, CLOCK]
    labels: Annotated[Clock, CLOCK]
    began: float
    unlabelled: int  # predictions since the last label
    quiet_since: float  # the prediction clock at the first of those
    owed: float  # labels that a pause has yet to deliver
    pause_end: float
    wait_until: float
    strays: int
    delays: Annotated[Delays, record_dtype(Delays)]


HOLDING = record_dtype(Holding)


@inner
def place(holding: Holding, time: float) -> float:
    """Where a prediction goes in the order: at its time, or next in line if that has been released."""
    return time if time > holding.watermark else float(np.nextafter(holding.watermark, np.inf))


@inner
def _label_share(holding: Holding) -> float:
    return min(1.0, (holding.labels.ticks + 1) / max(holding.predictions.ticks - holding.unlabelled, 1))


@inner
def is_overdue(holding: Holding, labels: float) -> bool:
    """Whether the predictions since the last label would usually have brought this many."""
    return holding.unlabelled >= labels and holding.unlabelled * _label_share(holding) >= labels


@inner
def present(holding: Holding) -> float:
    """The later of the model's two clocks, once it is attested."""
    labels = holding.labels
    return max(holding.predictions.time, labels.time) if labels.ticks >= 3 else holding.predictions.time


@inner
def note_prediction(holding: Holding, time: float) -> None:
    advance = tick(holding.predictions, time)
    now = holding.predictions.time
    if holding.predictions.ticks <= 3:
        holding.began = holding.quiet_since = now
    # The clock is one prediction behind, so only the second after a gap in traffic shows the gap's end.
    if holding.unlabelled <= 1:
        holding.quiet_since = now
    holding.unlabelled += 1
    # The join gives up on a prediction after two deadlines at most, so nothing is held longer.
    if advance:
        holding.watermark = max(holding.watermark, now - 2.0 * holding.deadline)


@inner
def note_label(holding: Holding, time: float, label_time: float) -> None:
    """Take the label of the prediction made at `time`, and move the watermark."""
    paused = _pay(holding, time)
    tick(holding.labels, label_time)
    # With no label outstanding there is nothing to wait for.
    complete = holding.labels.ticks == holding.predictions.ticks
    if complete:
        holding.owed = 0.0
    if not holding.fixed:
        _count(holding.delays, max(label_time - time, 0.0), holding.hold_back)
        if holding.owed <= 0.0:
            _review(holding, complete and paused)
    if time <= holding.watermark:
        holding.strays += 1
    target = -np.inf
    if complete and paused and holding.hold_back < np.inf:
        target = place(holding, max(holding.predictions.time, min(time, holding.predictions.last)))
    elif holding.owed <= 0.0 and holding.labels.ticks >= 3:
        # Labels dated after every prediction say nothing of predictions still to be read.
        due = min(holding.labels.time - holding.hold_back, holding.predictions.time)
        target = np.nextafter(due, -np.inf)
    if holding.strays >= _STRAYS:
        target = place(holding, target)
    if target > holding.watermark:
        holding.watermark, holding.strays = target, 0


@inner
def _pay(holding: Holding, time: float) -> bool:
    """Open a pause if many labels are overdue, and say whether this label is one that a pause owes."""
    now = holding.predictions.time
    if now > holding.wait_until:
        holding.owed = 0.0
    if is_overdue(holding, _PAUSE):
        overdue = holding.unlabelled * _label_share(holding)
        if holding.owed <= 0.0:
            holding.wait_until = now + max(now - holding.quiet_since, 1.0)
        # Erring low: to wait for labels that never come would leave the tests idle.
        holding.owed = max(holding.owed, 0.0) + 0.99 * overdue - 2.0 * math.sqrt(overdue)
        holding.pause_end = max(now, holding.predictions.last)
    holding.unlabelled = 0
    if time > holding.pause_end:
        return False
    holding.owed -= 1.0
    return True


@inner
def _count(delays: Delays, delay: float, hold_back: float) -> None:
    delays.least = min(delays.least, delay) if delays.count else delay
    delays.most = max(delays.most, delay) if delays.count else delay
    delays.count += 1
    delays.late += delay > hold_back
    delays.bins[min(int(math.log2(max(delay / _SHORTEST, 1.0)) * _PER_OCTAVE), _BINS - 1)] += 1.0


@inner
def _quantile(delays: Delays, share: float, side: int) -> float:
    """The lower (`side` 0) or upper (1) bound of the bin that holds a quantile."""
    index, passed = 0, float(delays.bins[0])
    while passed < share * delays.count and index < _BINS - 1:
        index += 1
        passed += delays.bins[index]
    return float(min(max(_SHORTEST * 2.0 ** ((index + side) / _PER_OCTAVE), delays.least), delays.most))


@inner
def _review(holding: Holding, complete: bool) -> None:
    """Set the first hold-back, or change one that two samples in a row find much too short or too long."""
    delays, now, current = holding.delays, holding.labels.time, holding.hold_back
    if current == np.inf:
        if delays.count < _FIRST_SAMPLE or (delays.count % 16 and not complete):
            return
    elif delays.count < _SAMPLE or now - delays.since < current:
        return
    high = _quantile(delays, 0.99, 1)
    spread = high - _quantile(delays, 0.1, 0)
    wanted = min(high + 0.25 * spread, delays.most + 0.05 * spread)
    if current == np.inf:
        # The first labels are the quick ones: wait until slower ones have had time to show.
        if not complete and now - holding.began < high + spread:
            return
        holding.hold_back = wanted
    elif delays.late > _TOO_LATE * delays.count and wanted > current:
        if holding.proposed > current:
            holding.hold_back = min(wanted, holding.proposed)
    elif wanted < current / 3.0:
        if holding.proposed < current:
            holding.hold_back = max(wanted, holding.proposed)
    else:
        wanted = np.nan
    holding.proposed = wanted if holding.hold_back == current else np.nan
    delays.count, delays.late, delays.since = 0, 0, now
    for index in range(_BINS):
        delays.bins[index] = 0.0
