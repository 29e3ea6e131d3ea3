"""Decoded events as columns: what every source gives and the engine takes."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import xxhash
from numpy.typing import NDArray

from monitor.events.grouping import factorize
from monitor.records import Floats, Int8, Int32, Ints, Records, joined, record_dtype, zeros

PREDICTION, LABEL = 0, 1
KINDS = ("prediction", "label")

# Why a row is not used. Stored batches hold the positions, so only ever append.
REASONS = (
    "",
    "ignored",  # left out on purpose (a filter, a change-log delete): counted, but no fault
    "malformed",
    "null_value",
    "wrong_type",
    "missing_field",
    "bad_number",
    "bad_time",
    "null_label",
    "too_large",
    "too_many_models",
    "unfit_for_model",  # valid in itself, but not what this model's score needs
    "other_shard",
)
ACCEPTED, IGNORED, OTHER_SHARD = map(REASONS.index, ("", "ignored", "other_shard"))
NO_LABEL = -1  # the `token` of a row with no label value


class Event(Protocol):
    """One record. An absent number is NaN."""

    time: float  # epoch seconds; always finite, also on a rejected row
    key: int  # with `key_high`, the id's 128-bit hash: see `hash_ids`
    key_high: int
    variant: int  # a hash of the extra identity fields, or 0
    prediction: float  # on a label: the label as a number
    spread: float  # the event's `std`
    lower: float
    upper: float
    weight: float
    served_lower: float
    served_upper: float
    score: float  # on a label: the producer's ready-made score
    token: int  # on a label: `class_token` of its value; for a set, the XOR of its members' tokens
    probabilities_at: int  # len(context.classes) numbers of `Batch.probabilities` start here
    tokens_at: int  # the served set, or a label that is a set, starts here in `Batch.tokens`
    token_count: Int32  # -1 where there is no such set
    context: Int32
    kind: Int8
    reason: Int8
    retimed: bool  # its own time was impossible, so it has its receipt time


EVENT = record_dtype(Event)
_NUMBERS = ("prediction", "spread", "lower", "upper", "weight", "served_lower", "served_upper", "score")


class Context(NamedTuple):
    """The text that many rows share, held once a batch."""

    model: str = ""  # empty on a label that names none, and on a record too broken to tell
    source: str = "default"  # a label's source; a prediction takes its model's `label_source`
    version: str = ""
    segment: str = ""
    classes: tuple[str, ...] = ()


class Fault(NamedTuple):
    """What a person needs in order to mend a rejected record."""

    message: str
    excerpt: str = ""  # the start of the raw record
    origin: str = ""  # topic, partition and offset; or file and row


@dataclass(frozen=True, slots=True)
class Batch:
    """Events in the order in which they count. Rejected records are rows too."""

    rows: Records[Event]
    contexts: Sequence[Context]
    probabilities: Floats
    tokens: Ints
    notes: NDArray[np.object_]  # a row's id, or its `Fault`: for people only, and never stored
    received: float = 0.0  # wall time of receipt, for the silence alerts alone; 0 in a replay

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: slice | Ints) -> Batch:
        """A copy of some rows, with the contexts and lists that they use. The lists may be shared."""
        rows = joined([self.rows[index]]) if isinstance(index, slice) else np.take(self.rows, index)
        used = np.bincount(rows["context"], minlength=len(self.contexts)) > 0
        rows["context"] = (np.cumsum(used) - 1)[rows["context"]]
        contexts = list(itertools.compress(self.contexts, used.tolist()))
        probabilities, tokens = self.probabilities, self.tokens
        if len(probabilities):
            widths = np.array([len(context.classes) for context in contexts], np.int64)[rows["context"]]
            probabilities = _gather(probabilities, rows["probabilities_at"], widths)
        if len(tokens):
            tokens = _gather(tokens, rows["tokens_at"], np.maximum(rows["token_count"], 0))
        return Batch(rows, contexts, probabilities, tokens, self.notes[index], self.received)  # type: ignore[arg-type]


def concatenate(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    rows = joined([batch.rows for batch in batches])
    moved, contexts = factorize(itertools.chain.from_iterable(batch.contexts for batch in batches))
    start = probabilities = tokens = 0
    for batch in batches:
        part = rows[start : start + len(batch)]
        part["context"], moved = moved[part["context"]], moved[len(batch.contexts) :]
        part["probabilities_at"] += probabilities
        part["tokens_at"] += tokens
        start += len(batch)
        probabilities += len(batch.probabilities)
        tokens += len(batch.tokens)
    return Batch(
        rows,
        contexts,
        np.concatenate([batch.probabilities for batch in batches]),
        np.concatenate([batch.tokens for batch in batches]),
        np.concatenate([batch.notes for batch in batches]),
        max(batch.received for batch in batches),
    )


def blank_rows(count: int) -> Records[Event]:
    """Rows with every optional field absent."""
    rows: Records[Event] = zeros(EVENT, count)
    for name in _NUMBERS:
        rows[name] = math.nan
    rows["token"] = NO_LABEL
    rows["token_count"] = -1
    return rows


def empty_batch() -> Batch:
    return Batch(blank_rows(0), [], np.empty(0), np.empty(0, np.int64), np.empty(0, object))


def hash_ids(ids: Sequence[str]) -> Ints:
    """Two words an id: `key` and `key_high`."""
    digests = b"".join(map(xxhash.xxh3_128_digest, map(str.encode, ids)))
    return np.frombuffer(digests, np.int64).reshape(-1, 2)


def hash_text(text: str) -> int:
    return int.from_bytes(xxhash.xxh3_64_digest(text.encode()), "little", signed=True)


def class_number(value: str | float) -> float:
    """A class or label as a number, with `true` as 1; NaN if it is not a finite one."""
    if isinstance(value, str):
        try:
            value = float({"true": "1", "false": "0"}.get(value.lower(), value))
        except ValueError:
            return math.nan
    return value + 0.0 if math.isfinite(value) else math.nan  # adding zero turns -0 into 0


def class_token(value: str | float) -> int:
    """One word for a class, the same for `1`, `"1"`, `1.0` and `true`: a number's bits, else a hash."""
    number = class_number(value)
    return (
        hash_text(str(value))
        if math.isnan(number)
        else int(struct.unpack("<q", struct.pack("<d", number))[0])
    )


def _gather(values: NDArray[Any], starts: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """The lists that begin at `starts`, with no gaps. `starts` is changed to point into them."""
    first = starts.min(where=counts > 0, initial=len(values))
    last = (starts + counts).max(where=counts > 0, initial=first)
    if last - first <= counts.sum():  # as after a merge, which only changes the order of the rows
        starts[:] = np.where(counts > 0, starts - first, 0)
        return values[first:last]
    packed = np.cumsum(counts) - counts
    taken: NDArray[Any] = values[np.repeat(starts - packed, counts) + np.arange(counts.sum())]
    starts[:] = packed
    return taken
