"""The join's working memory. Each id has an entry, which chains its predictions and labels."""

from typing import NamedTuple, Protocol

from monitor.records import Floats, Int8, Int32, Ints, Records, record_dtype
from monitor.stats.steps import Step

END = -1

# What a row is.
PENDING = 0  # a prediction with no label yet; its words are its ticket
UNRIPE = 1  # a labelled prediction whose cohort is not yet mature
SCORED = 2  # a prediction that is remembered only so that a repeat is known for one
WAITING = 3  # a label with no prediction yet
COUNTED = 4  # a label with an outcome, kept for repeats and for predictions that come later
KEPT = 5  # an UNRIPE prediction's own copy of its label

# A label's words. The members of a set follow them.
LABEL_VALUE, LABEL_TOKEN, LABEL_SCORE, LABEL_MEMBERS, LABEL_WORDS = range(5)
ANY_MODEL = 0


class Row(Protocol):
    time: float
    since: float  # its deadline runs from here: its time, or its owner's clock if that was later
    scope: int  # a prediction's identity beyond its id; a label's model, as `Party.seed`, or ANY_MODEL
    owner: Int32  # the party on whose clock it lapses
    segment: Int32  # a serial number, since slots are reused: see `Memory.segments`
    version: Int32
    word_count: Int32
    state: Int32
    needs: Int32
    # Only the fields above are stored, as STORED_WORDS words, each row followed by its own words.
    words_at: Int32
    following: Int32


STORED_WORDS = 6


class Entry(Protocol):
    key: int
    key_high: int
    first: Int32
    length: Int32
    changed: bool
    stored: bool


class Party(Protocol):
    """A model or a label source. `own` is the clock of its own records, `other` that of the other side."""

    seed: int  # a hash of its name
    deadline: float
    cohort: float  # with a default label: how much event time matures at once; otherwise 0
    default_value: float
    default_token: int
    own: float
    own_last: float
    own_before: float
    other: float
    other_last: float
    other_before: float
    trusted: float  # `other`, held back while a backfill may be under way
    resumed: float  # `other`, when its last outage ended
    unanswered: float  # how far `own` has run ahead of `other`, leaps aside
    longest_gap: float  # the longest that `other` has stood still while `own` ran
    blind_from: float  # the span of the latest outage of `other` that no backfill filled in
    blind_until: float
    brief_gap: float  # that outage's length, if it was short for the deadline; otherwise 0
    longest_delay: float  # from a prediction to its label
    delays: int  # how many of those have been measured
    uncut: int  # records of its own since the cutoff last moved
    cutoff: float  # rows with `since` up to here have lapsed
    matched: int
    lapsed: int  # expired predictions, or orphaned labels
    defaulted: int
    duplicate: int
    conflict: int
    rejected: int
    open_rows: int  # pending predictions, or waiting labels
    stream: Int32
    source: Int32
    seen: bool  # a prediction of this model has been read
    retired: bool


class Route(Protocol):
    """Where one event goes."""

    scope: int  # a prediction's model and version, hashed; a label's `Row.scope`
    model: Int32  # a party, or END
    source: Int32
    segment: Int32
    version: Int32
    ticket_size: Int32
    needs: Int8
    reason: Int8


class Timer(Protocol):
    time: float
    key: int
    key_high: int
    owner: int


class Used(Protocol):
    """How much of each array is taken."""

    entries: int
    rows: int
    words: int
    steps: int
    timers: int
    ripe: bool  # a cohort has just matured


ROW, ENTRY, PARTY, ROUTE, TIMER, USED = map(record_dtype, (Row, Entry, Party, Route, Timer, Used))


class Memory(NamedTuple):
    used: Records[Used]  # one row
    entries: Records[Entry]
    rows: Records[Row]
    words: Floats
    integers: Ints  # the same memory as `words`
    steps: Records[Step]
    timers: Records[Timer]
    parties: Records[Party]
    segments: Ints  # by serial number: the segment's stream, or NO_STREAM; number 0 is "no segment"
