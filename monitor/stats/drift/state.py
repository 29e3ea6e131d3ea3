"""The rows that the two passes keep and exchange."""

from typing import Annotated, Protocol

from monitor.records import Int8, Int32, record_dtype
from monitor.stats.drift.exact import EXACT, LATENESS, Exact, Lateness
from monitor.stats.drift.holding import HOLDING, Holding


class Stream(Protocol):
    """A whole model's or a segment's labels, in prediction order."""

    seed: int
    parent: int
    budget: float
    hold_back: float  # that of the test's present reference
    exact: Annotated[Exact, EXACT]


class Model(Protocol):
    """What only a whole model has."""

    holding: Annotated[Holding, HOLDING]
    lateness: Annotated[Lateness, LATENESS]
    predictions: Annotated[Exact, EXACT]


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
    verdict: Int8  # served if there is one, else adaptive
    segment_verdict: Int8
    served: bool
    stray: bool  # its turn had passed when it came


class Release(Protocol):
    """A step that moved a model's watermark."""

    watermark: float
    hold_back: float
    now: float
    step: Int32
    owner: Int32
    following: Int32  # the same model's next release


STREAM, MODEL, HELD, RELEASE = map(record_dtype, (Stream, Model, Held, Release))
