"""Partitions merged by time: again and again, the first record of the partition whose first is earliest.

That rule has no memory, so neither fetch sizes nor restarts change the order. It equals a stable sort on
each partition's running maximum, which is how it is computed.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.events.batch import Batch, concatenate, empty_batch
from monitor.events.decoder import Record
from monitor.records import Bools, Floats, Ints

# numpy orders complex numbers by real part and then imaginary, so one holds (time, kind and id hash).
Keys = NDArray[np.complex128]

LOOKAHEAD = 64  # a record's time is judged against this many that follow it
_ROW_BYTES = 1024  # a row that takes more memory than this counts as several
_AT_ONCE = complex(-math.inf, 0)
_NO_TIME = complex(math.inf, 0)


class Merged(NamedTuple):
    batch: Batch
    records: Sequence[Record]  # each row's record, where the lanes were given them to keep


class Lane:
    """One partition's records that are decoded and not yet handed over."""

    def __init__(self) -> None:
        self.waiting = True  # the broker holds more, which may belong before the other lanes' records
        self.offsets: Ints = np.empty(0, np.int64)
        self._sizes: Ints = np.empty(0, np.int64)  # rows a record
        self._loads: Floats = np.empty(0)  # the same, with large rows counted as several
        self._own: Keys = np.empty(0, np.complex128)
        self._keys: Keys | None = None
        self._batches: deque[Batch] = deque()
        self._gone = 0  # rows of the first batch that are handed over
        self._records: list[Record] = []

    def __len__(self) -> int:
        return len(self.offsets)

    def add(self, batch: Batch, origins: Ints, offsets: Ints, keep: Sequence[Record] = ()) -> None:
        """`origins` gives each row's record, and `offsets` each record's offset."""
        sizes = np.bincount(origins)
        held = batch.probabilities.nbytes + batch.tokens.nbytes + sum(len(each.value or b"") for each in keep)
        self.offsets = np.concatenate([self.offsets, offsets])
        self._sizes = np.concatenate([self._sizes, sizes])
        self._loads = np.concatenate([self._loads, sizes * max(1.0, held / len(batch) / _ROW_BYTES)])
        self._own = np.concatenate([self._own, _record_keys(batch, sizes)])
        self._keys = None
        self._batches.append(batch)
        self._records += keep

    def keys(self) -> Keys:
        """The sort keys of those records whose keys are settled."""
        if self._keys is None:
            untimely = (self._own == _NO_TIME) | _premature(self._own.real)
            self._keys = np.maximum.accumulate(np.where(untimely, _AT_ONCE, self._own))
        return self._keys[:-LOOKAHEAD] if self.waiting else self._keys

    def loads(self, count: int) -> Floats:
        return self._loads[:count]

    def load_after(self, count: int) -> float:
        """The weight of the settled records that follow the first `count`."""
        return float(self._loads[count : len(self.keys())].sum())

    def pop(self, count: int) -> tuple[list[Batch], Ints, list[Record]]:
        """The first `count` records: their rows, how many rows each has, and themselves if kept."""
        sizes, records = self._sizes[:count], self._records[:count]
        batches, wanted = [], int(sizes.sum())
        while wanted:
            first = self._batches[0]
            stop = min(len(first), self._gone + wanted)
            batches.append(first if stop - self._gone == len(first) else first.take(slice(self._gone, stop)))
            wanted -= stop - self._gone
            self._gone = stop % len(first)
            if not self._gone:
                self._batches.popleft()
        self.offsets, self._sizes = self.offsets[count:], self._sizes[count:]
        self._loads, self._own, self._keys = self._loads[count:], self._own[count:], None
        del self._records[:count]
        return batches, sizes, records


def ready(lanes: Sequence[Lane], horizon: float = math.inf) -> list[int]:
    """How many of each lane's records are sure to come before anything unread, and by `horizon`."""
    bound = (horizon, math.inf, len(lanes))
    for place, lane in enumerate(lanes):
        if lane.waiting:
            if not len(keys := lane.keys()):
                return [0] * len(lanes)
            bound = min(bound, (keys[-1].real, keys[-1].imag, place))
    # Of equal keys, the earlier lane's goes first.
    last, limiting = complex(*bound[:2]), bound[2]
    return [
        int(lane.keys().searchsorted(last, "right" if place <= limiting else "left")) if len(lane) else 0
        for place, lane in enumerate(lanes)
    ]


def earliest(lanes: Sequence[Lane]) -> float:
    """The time that the merge has reached; infinity if no record in hand tells."""
    times = np.concatenate([lane.keys().real for lane in lanes])
    return float(times[np.isfinite(times)].min(initial=math.inf))


def take(lanes: Sequence[Lane], most: float, horizon: float = math.inf) -> Merged:
    """The ready records in order, up to about `most` rows. A record's rows stay together."""
    chosen = [(lane, count) for lane, count in zip(lanes, ready(lanes, horizon), strict=True) if count]
    if not chosen:
        return Merged(empty_batch(), [])
    order = np.concatenate([lane.keys()[:count] for lane, count in chosen]).argsort(kind="stable")
    loads = np.concatenate([lane.loads(count) for lane, count in chosen])[order]
    order = order[: loads.cumsum().searchsorted(most) + 1]

    # What is left of the order is a prefix of each lane: renumber it for those prefixes end to end.
    counts = np.array([count for _, count in chosen])
    owners = np.repeat(np.arange(len(chosen)), counts)[order]
    taken = np.bincount(owners, minlength=len(chosen))
    order -= _starts(counts - taken)[owners]

    parts = [lane.pop(count) for (lane, _), count in zip(chosen, taken.tolist(), strict=True)]
    sizes = np.concatenate([sizes for _, sizes, _ in parts])
    ordered = sizes[order]
    rows = np.repeat(_starts(sizes)[order] - _starts(ordered), ordered) + np.arange(ordered.sum())
    batch = concatenate([batch for batches, _, _ in parts for batch in batches]).take(rows)
    kept = [record for _, _, records in parts for record in records]
    return Merged(batch, [kept[place] for place in np.repeat(order, ordered).tolist()] if kept else [])


def _starts(sizes: Ints) -> Ints:
    starts: Ints = sizes.cumsum() - sizes
    return starts


def _record_keys(batch: Batch, sizes: Ints) -> Keys:
    """The least key of each record's rows. The time of a rejected or retimed row says nothing."""
    rows = batch.rows
    keys = np.empty(len(rows), np.complex128)
    keys.real = rows["time"]
    keys.imag = (rows["kind"].astype(np.int64) << 52) + (rows["key"] >> 12)  # as much as a float holds
    keys[(rows["reason"] != 0) | rows["retimed"]] = _NO_TIME
    return keys if len(sizes) == len(keys) else np.minimum.reduceat(keys, _starts(sizes))


def _premature(times: Floats) -> Bools:
    """Records dated after most of those that follow. Waiting for their time would hold those back."""
    premature: Bools = (times > np.minimum.accumulate(times[::-1])[::-1]) & (times < math.inf)
    if premature.any():
        padded = np.concatenate([times[1:], np.full(LOOKAHEAD, math.inf)])
        following = sliding_window_view(padded, LOOKAHEAD)[premature]
        earlier = np.count_nonzero(following < times[premature, None], axis=1)
        premature[premature.copy()] = 2 * earlier > np.count_nonzero(following < math.inf, axis=1)
    return premature
