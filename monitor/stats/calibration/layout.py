"""The state of every stream, as rows of a few shared arrays.

A stream has *lanes*: one, or one for each side of a signed score, or one for each class. A lane has a
window and a baseline of scores, and for each target a *track*, which steers that target's threshold.
Saved state holds these numbers and field names, so only ever append.
"""

from typing import Annotated, NamedTuple, Protocol, cast

import numpy as np

from monitor.records import Floats, Int32, Ints, Records, record_dtype


def fixed(*numbers: int) -> tuple[int, ...]:
    """Constants to pass as arguments. numba would compile a callee once more for each plain integer."""
    return cast("tuple[int, ...]", tuple(map(np.int64, numbers)))


(FIRST,) = fixed(0)  # lane or target

SCORES = ("", "absolute", "signed", "normalised", "cqr", "ready", "lac", "aps", "raps", "multilabel")
UNSETTLED, ABSOLUTE, SIGNED, NORMALISED, CQR, READY, LAC, APS, RAPS, MULTILABEL = range(len(SCORES))
FIRST_SET_SCORE = LAC

METHODS = ("adaptive", "split", "rolling", "decayed", "aci", "dtaci", "pid")
ADAPTIVE, SPLIT, ROLLING, DECAYED, ACI, DTACI, PID = range(len(METHODS))

# A baseline gathers labels, then lets late ones displace later-predicted ones, then stays as it is.
GATHERING, DISPLACING, SETTLED, READING_FILE = fixed(0, 1, 2, 3)

Float32 = Annotated[float, np.float32]


class Stream(Protocol):
    # From the settings.
    score: int
    method: int
    targets: int
    window: int
    max_age: float  # infinite if there is none
    step: float
    growth: float  # under `decayed`, the log of how much more each label weighs than the one before
    penalty: float  # with `free_ranks`, for RAPS
    free_ranks: int
    per_class: bool
    borrow_below: int  # a segment's lane with fewer labels takes the model's threshold
    span: int
    patience: float  # seconds for which a baseline waits for late labels
    experts: int  # of each track
    notes: int  # words that the method adds to each stamped threshold
    seed: int
    # Where its rows are.
    lanes_at: int
    lane_count: int
    tracks_at: int
    experts_at: int
    tallies_at: int
    history_at: int
    classes_at: int
    class_room: int
    # What has happened.
    signature: int  # stamps that carry another one no longer mean the same
    weighted: bool
    classes_seen: int
    unknown_labels: int
    issued: int
    judged: int
    learned: int
    rescaled: int  # what `learned` was when decayed weights were last brought back to 1
    started: float  # the time of the first prediction since a calibration file
    baseline: int  # its phase
    baseline_labels: int
    baseline_from: int  # predictions numbered from here to `baseline_until` may enter it
    baseline_until: int
    baseline_time: float  # when it became full
    inferred: bool  # the score is no setting
    borne_out: bool  # while it was `ready`, some label had a score


class Lane(Protocol):
    oldest: int  # addresses in the queue of the window's entries
    newest: int
    entries: int
    labels: int  # a multi-label example is one label of several entries
    ranked: int  # the tree of the window's scores
    baseline: int  # the tree of the baseline's scores
    members: int  # the same by prediction number, while they can still be displaced
    baseline_labels: int
    learned: int
    origin: int  # under `decayed`, the number of the label that weighs 1
    usual_weight: float
    in_flight: float  # the recent mean number of labels learned between a stamp and its own label


class Track(Protocol):
    alpha: float  # the miss rate to hold
    needs: int  # labels, before it issues anything
    level: float  # the miss rate now asked of the window
    threshold: float  # for a prediction of the usual weight; NaN while warming
    frozen: float
    extrapolated: bool
    offset: float  # `adaptive`: what the integrator adds to the level; `pid`: the tracked quantile
    surplus: float  # misses beyond the target
    rounds: int
    noise: float  # `adaptive`: the scale of the differences between its experts' losses


class Expert(Protocol):
    level: float
    threshold: float
    loss: float  # `adaptive`: beyond that of the first expert, which never moves
    weight: float


class Tally(Protocol):
    """One target's counts."""

    target: float
    adaptive_scored: int
    adaptive_covered: int
    frozen_scored: int
    frozen_covered: int
    served_scored: int
    served_covered: int
    width_sum: float
    width_count: int
    infinite: int
    empty: int
    extrapolated: int
    risk_sum: float


class ClassTally(Protocol):
    """One class at one target."""

    token: int  # on the model's own stream
    scored: int
    covered: int
    recent: float


class Judged(Protocol):
    """One scored prediction at one target, kept for the gauges."""

    width: Float32
    frozen_width: Float32
    marks: Int32  # two bits for each of adaptive, frozen and served, then the false-negative rate


RISK_SHIFT, RISK_UNIT = 6, 2**24


class State(NamedTuple):
    streams: Records[Stream]
    lanes: Records[Lane]
    tracks: Records[Track]
    experts: Records[Expert]
    tallies: Records[Tally]
    classes: Records[ClassTally]
    history: Records[Judged]
    pages: Floats
    # Scratch space, as long as the longest list of classes.
    class_scores: Floats
    heap: Ints
    label_scores: Floats


STREAM = record_dtype(Stream)
LANE = record_dtype(Lane)
TRACK = record_dtype(Track)
EXPERT = record_dtype(Expert)
TALLY = record_dtype(Tally)
CLASS_TALLY = record_dtype(ClassTally)
JUDGED = record_dtype(Judged)
