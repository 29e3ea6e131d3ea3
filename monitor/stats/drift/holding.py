"""When a model's held labels are released, so that the tests can take them in prediction order.

Everything up to the watermark, a prediction time, is released. It trails the *labels'* clock by the
hold-back, so it stands still in a label outage. A nightly batch or a backfill may then come with any times
and in any order, so after a pause the watermark also waits for the labels that the pause owes.
"""

import math
from typing import Annotated, Protocol

import numpy as np

from monitor.records import record_dtype
from monitor.stats.compiled import inner
from monitor.stats.drift.clock import CLOCK, Clock, tick
from monitor.stats.drift.delays import DELAYS, Delays, count_delay, reviewed

_PAUSE = 24.0  # labels that must be overdue to make a pause
_JUMP = 1 / 16  # the part of a pause that the label clock must skip for labels to be missing
_BACKLOG = 64  # records for which one more label of a backlog is awaited
_SPOILT = 0.25  # the part of a pause's labels that may be lost, or dated late, without harm
_SHARE_MEMORY = 1000.0  # labels
_STRAYS = 256  # labels from behind the watermark are released at least this often


class Pause(Protocol):
    start: float  # the prediction times that it may have touched
    end: float
    length: float
    wait_until: float
    due: float  # labels that it should deliver; 0 once it is over
    paid: float
    late: float  # those among them whose delay is past the hold-back
    backlog: int
    jumped: bool


class Holding(Protocol):
    hold_back: float  # infinite until known
    watermark: float
    deadline: float
    began: float
    unlabelled: int  # predictions since the last label
    quiet_since: float  # the prediction clock at the first of those
    recent_predictions: float  # up to the last label
    recent_labels: float
    strays: int
    # Around an outage only quick labels are on time, then only slow ones. The exact test skips that span.
    spoilt_from: float
    spoilt_until: float
    predictions: Annotated[Clock, CLOCK]
    labels: Annotated[Clock, CLOCK]
    pause: Annotated[Pause, record_dtype(Pause)]
    delays: Annotated[Delays, DELAYS]
    lost: bool  # the spoilt span's labels never came, so what there is of it is biased for every purpose
    fixed: bool  # the hold-back is a setting


HOLDING = record_dtype(Holding)


@inner
def place(holding: Holding, time: float) -> float:
    """Where a prediction goes in the order: at its time, or next in line if that has been released."""
    return time if time > holding.watermark else float(np.nextafter(holding.watermark, np.inf))


@inner
def overdue(holding: Holding) -> float:
    """The labels that the predictions since the last one would usually have brought."""
    return holding.unlabelled * min(1.0, (holding.recent_labels + 1.0) / (holding.recent_predictions + 1.0))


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
    if holding.pause.backlog:
        holding.pause.backlog -= 1
        if not _waits(holding):
            _release(holding, _due(holding))
    if advance:
        # The join gives up on a prediction after two deadlines at most, so nothing is held longer.
        holding.watermark = max(holding.watermark, now - 2.0 * holding.deadline)


@inner
def note_label(holding: Holding, time: float, label_time: float) -> None:
    """Take the label of the prediction made at `time`."""
    pause, delay = holding.pause, max(label_time - time, 0.0)
    if holding.unlabelled >= _PAUSE:
        _open_pause(holding)
    holding.recent_predictions += holding.unlabelled
    holding.recent_labels += 1.0
    holding.unlabelled = 0
    pause.jumped |= tick(holding.labels, label_time) > _JUMP * pause.length
    pause.backlog = max(pause.backlog - 1, 0)
    owed = time <= pause.end
    if owed:
        pause.paid += 1.0
        pause.late += delay > holding.hold_back
        if time < holding.labels.time - holding.hold_back and pause.due:
            pause.backlog = _BACKLOG
    # When a batch leaves no label outstanding there is nothing to wait for.
    complete = owed and holding.labels.ticks == holding.predictions.ticks
    if complete:
        pause.backlog, pause.paid = 0, max(pause.paid, pause.due)
    if not holding.fixed:
        count_delay(holding.delays, delay, holding.hold_back)
    holding.strays += time <= holding.watermark
    if not _waits(holding) and _knows_hold_back(holding, complete):
        latest = max(holding.predictions.time, min(time, holding.predictions.last))
        _release(holding, place(holding, latest) if complete else _due(holding))
    if holding.strays >= _STRAYS:
        _release(holding, place(holding, holding.watermark))


@inner
def _knows_hold_back(holding: Holding, complete: bool) -> bool:
    before, now = holding.hold_back, holding.labels.time
    if not holding.fixed:
        holding.hold_back = reviewed(holding.delays, before, now, np.inf if complete else now - holding.began)
    if before == np.inf and holding.hold_back < np.inf and not complete:
        holding.pause.backlog = _BACKLOG  # only now can it show that the first labels are out of order
        holding.pause.due = 1.0 if holding.pause.end > -np.inf else 0.0
        holding.pause.paid, holding.pause.late = holding.pause.due, 0.0
        return False
    return holding.hold_back < np.inf


@inner
def _due(holding: Holding) -> float:
    if holding.labels.ticks < 3:
        return -np.inf
    # Labels dated after every prediction say nothing of predictions still to be read.
    due = min(holding.labels.time - holding.hold_back, holding.predictions.time)
    return due - abs(due) * 2.0**-51 - 1e-300  # a label may still come at exactly the hold-back


@inner
def _release(holding: Holding, until: float) -> None:
    if until > holding.watermark:
        holding.watermark, holding.strays = until, 0


@inner
def _open_pause(holding: Holding) -> None:
    pause, now, labels = holding.pause, holding.predictions.time, overdue(holding)
    # The share of predictions that get a label can change for good.
    kept = min(max(_SHARE_MEMORY, 4.0 * labels) / (holding.recent_labels + 1.0), 1.0)
    holding.recent_labels *= kept
    holding.recent_predictions *= kept
    if labels < _PAUSE:
        return
    waiting = _waits(holding)
    pause.end = max(now, holding.predictions.last)
    if holding.hold_back == np.inf:
        return
    if not waiting:
        pause.start, pause.length = holding.quiet_since - holding.hold_back, now - holding.quiet_since
        pause.wait_until = now + max(pause.length, holding.hold_back, 1.0)
        pause.due = pause.paid = pause.late = 0.0
        pause.jumped, pause.backlog = False, _BACKLOG  # its first labels cannot show that they are in order
    # Erring low: to wait for labels that never come would leave the tests idle.
    pause.due += 0.95 * labels - 2.0 * math.sqrt(labels)


@inner
def _waits(holding: Holding) -> bool:
    """Whether a pause still holds the watermark. When it stops doing so, note what it has spoilt."""
    pause = holding.pause
    if pause.backlog:
        return True
    if not pause.due:
        return False
    if pause.paid < pause.due:
        if not pause.jumped:
            return False  # its labels are coming in order, and the watermark can follow them
        if holding.predictions.time <= pause.wait_until:
            return True
    lost = pause.paid < (1.0 - _SPOILT) * pause.due
    if lost or pause.late > _SPOILT * pause.paid:
        holding.spoilt_from, holding.spoilt_until, holding.lost = pause.start, pause.end, lost
    pause.due = 0.0
    return False
