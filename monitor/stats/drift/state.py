"""The rows that the two passes keep and exchange.

Neither pass reads what the other writes, but for held rows and releases. That is why a batch can go
through the first pass whole and then through the second, and its boundaries make no difference.

A nested row must follow a field of eight bytes: numpy does not align it, and numba insists.
"""

from typing import Annotated, NamedTuple, Protocol

import numpy as np

from monitor.records import Floats, Int8, Int32, Ints, Records, record_dtype
from monitor.stats.drift.coverage import SHORTFALL, Shortfall
from monitor.stats.drift.exact import EXACT, LATENESS, Exact, Lateness
from monitor.stats.drift.faults import JOINING, REJECTIONS, Joining, Rejecting
from monitor.stats.drift.holding import HOLDING, Holding
from monitor.stats.drift.incident import INCIDENT, Incident
from monitor.stats.drift.rhythm import RHYTHM, Rhythm
from monitor.stats.drift.shift import SHIFT, Shift
from monitor.stats.drift.swings import FEATURES


class Stream(Protocol):
    """A whole model's or a segment's labels, in prediction order."""

    seed: int
    budget: float
    hold_back: float  # that of the test's present reference
    era: int  # how often the whole model's shifts have ended; a segment holds the count it last saw
    led: int  # labels behind `lean` and `poise`
    lean: Annotated[Floats, (np.float64, FEATURES)]  # a segment's latest features, on its model's scale
    poise: Annotated[Floats, (np.float64, FEATURES)]  # their usual values
    shortfall: Annotated[Shortfall, SHORTFALL]
    exact: Annotated[Exact, EXACT]
    shift: Annotated[Shift, SHIFT]


class Model(Protocol):
    """What only a whole model has."""

    source: int
    joined: int  # the serial of its first prediction under that source; 0 before
    defaults: bool  # it has a default label, so labels show only when their cohort is mature
    unlabelled: bool  # LabelsStopped is open
    held: int
    holding: Annotated[Holding, HOLDING]
    prediction_rhythm: Annotated[Rhythm, RHYTHM]
    label_rhythm: Annotated[Rhythm, RHYTHM]
    joining: Annotated[Joining, JOINING]  # of labels that name the model
    rejecting: Annotated[Rejecting, REJECTIONS]
    width_sum: float
    widths: Annotated[Incident, INCIDENT]
    predictions: Annotated[Exact, EXACT]
    prediction_shift: Annotated[Shift, SHIFT]
    # The second pass's own.
    released: int
    stray_credit: float
    lateness: Annotated[Lateness, LATENESS]
    unconfirmed: bool  # a lateness alarm that no shift in the scores has borne out yet


class Common(Protocol):
    """What belongs to no model."""

    serial: int  # steps so far
    rejecting: Annotated[Rejecting, REJECTIONS]


class Tables(NamedTuple):
    streams: Records[Stream]
    models: Records[Model]  # by stream too; a segment's row is never touched
    parents: Ints
    sources: Records[Joining]  # of labels that name no model
    common: Records[Common]  # one row


class Held(Protocol):
    """A label that waits for its turn or, with an even key, the place kept for one."""

    time: float
    key: int
    owner: int
    score: float
    residual: float
    delay: float
    segment: Int32
    segment_seed: Int32  # tells the segment from a later one in the same slot
    version: Int32
    served: Int8
    adaptive: Int8
    segment_adaptive: Int8
    stray: bool  # its turn had passed when it came


class Release(Protocol):
    """A step that moved a model's watermark."""

    watermark: float
    hold_back: float
    spoilt_from: float
    spoilt_until: float
    pause: float  # the length of the latest one
    now: float
    serial: int
    owner: Int32
    following: Int32  # the same model's next release
    lost: bool


STREAM, MODEL, COMMON, HELD, RELEASE = map(record_dtype, (Stream, Model, Common, Held, Release))
SEED_BITS = 0x7FFFFFFF
