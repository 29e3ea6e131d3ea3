"""What the compiled passes tell the episodes."""

import math
from typing import NamedTuple, Protocol

from monitor.records import Int8, Int32, Ints, Records, record_dtype
from monitor.stats.compiled import inner
from monitor.stats.steps import NO_STREAM

# Positions in `ALERTS`.
COVERAGE, BROKEN, WIDENED, SHIFTED, UNLABELLED, UNJOINED, REJECTING = range(7)
ALERTS = (
    "CoverageBelowTarget",
    "ExchangeabilityBroken",
    "IntervalsWidened",
    "PredictionsShifted",
    "LabelsStopped",
    "JoinFailing",
    "RecordsRejected",
)
NOTHING, OPENED, ESCALATED, PAGED, UPDATED, CLOSED = range(6)
INHERITED = 6  # opened, for the model alone that has just begun to use a failing label source
MOST_SIGNALS = 8  # that one step or one released label can give


class Signal(Protocol):
    serial: int  # of the step at which it was found
    now: float
    changed: float  # NaN if unknown
    value: float
    usual: float  # what `value` is to be compared with
    count: float  # the records behind `value`
    stream: Int32  # NO_STREAM for a label source, or for records that name no model
    source: Int32
    first_moved: Int32
    second_moved: Int32
    third_moved: Int32
    alert: Int8
    event: Int8
    feature: Int8
    upward: bool
    gradual: bool
    new_version: bool
    served: bool
    paging: bool  # of a join


SIGNAL = record_dtype(Signal)


class Signals(NamedTuple):
    rows: Records[Signal]
    used: Ints  # one number


@inner
def emit(signals: Signals, alert: int, event: int, stream: int, serial: int, now: float) -> Signal:
    """Append a signal, for the caller to fill in. Rows start zeroed."""
    signal = signals.rows[int(signals.used[0])]
    signals.used[0] += 1
    signal.alert, signal.event, signal.stream, signal.serial, signal.now = alert, event, stream, serial, now
    signal.first_moved = signal.second_moved = signal.third_moved = NO_STREAM
    signal.changed = math.nan
    return signal
