"""A durable priority queue of rows by owner and time, whose memory does not grow with its length.

Rows gather in memory. Each checkpoint writes them as sorted runs, keyed by owner and first time, and a
run is read back when that time is due.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from monitor.records import Floats, Ints, Records, Saved, as_words, conform, field_offset, grown, zeros
from monitor.state.codec import decode, encode
from monitor.state.store import Reader, Writes, after
from monitor.stats.compiled import compiled

_RUN_ROWS = 2048
_CHUNK_ROWS = 65536
_SIGN = 1 << 63


class Timed(Protocol):
    time: float
    key: int
    owner: int


Item = TypeVar("Item", bound=Timed)


class Timeline(Generic[Item]):
    def __init__(self, store: Reader, prefix: bytes, dtype: np.dtype[Any]) -> None:
        """`prefix` is this timeline's own part of the store. Owners are small numbers from 0."""
        self._store, self._prefix, self._dtype = store, prefix, dtype
        self._rows: Records[Item] = zeros(dtype, 1024)
        self._count = 0
        self._offsets = field_offset(dtype, "time"), field_offset(dtype, "owner")
        self._cursors: dict[int, bytes] = {}  # where an owner's unread runs start
        self._spent = Writes()
        data = store.get(prefix)
        saved: Saved = decode(data) if data else {"serial": 0, "next": np.empty(0)}
        self._serial: int = saved["serial"]
        self._next: Floats = saved["next"]  # by owner: the first time of its first unread run

    def __len__(self) -> int:
        """Rows in memory, which the next checkpoint will write."""
        return self._count

    def add(self, rows: Records[Item]) -> None:
        self._rows = grown(self._rows, self._count + len(rows))
        as_words(self._rows)[self._count : self._count + len(rows)] = as_words(rows)
        self._count += len(rows)

    def take(self, until: Floats) -> Iterator[Records[Item]]:
        """Remove the rows with `time <= until[owner]`, a bounded chunk at a time.

        Chunks are sorted by owner, time and key, and an owner's times rise from chunk to chunk. Rows that
        tie on all three share a chunk, in no fixed order. Stopping early leaves the rest in place.
        """
        self._widen(len(until))
        while True:
            unread = self._next[: len(until)]
            self._read_runs(np.flatnonzero((unread <= until) & (unread < np.inf)).tolist(), until)
            count = self._count
            self._count = _due_last(as_words(self._rows)[:count], *self._offsets, until, self._next)
            if self._count < count:
                yield _in_order(self._rows[self._count : count])
            if not ((unread <= until) & (unread < np.inf)).any():
                return

    def drop(self, owner: int) -> None:
        """Forget an owner's rows."""
        self._widen(owner + 1)
        kept = self._rows[: self._count][self._rows["owner"][: self._count] != owner]
        self._count = 0
        self.add(kept)
        self._next[owner] = np.inf
        self._spent.ranges.append((self._owned(owner), after(self._owned(owner))))

    def flush(self, writes: Writes) -> None:
        """Add everything to a checkpoint, which must be committed before the next call."""
        writes.ranges += self._spent.ranges
        writes.deletes += self._spent.deletes
        rows = _in_order(self._rows[: self._count])
        owners, starts = np.unique(rows["owner"], return_index=True)
        self._widen(int(owners.max(initial=-1)) + 1)
        times = rows["time"]
        self._next[owners] = np.minimum(self._next[owners], times[starts])
        for owner, (start, stop) in zip(
            owners.tolist(), pairwise([*starts.tolist(), len(rows)]), strict=True
        ):
            for first in range(start, stop, _RUN_ROWS):
                self._serial += 1
                key = self._owned(owner) + _sortable(times[first]) + self._serial.to_bytes(8)
                writes.put(key, encode(rows[first : min(first + _RUN_ROWS, stop)]))
        writes.put(self._prefix, encode({"serial": self._serial, "next": self._next}))
        self._count, self._cursors, self._spent = 0, {}, Writes()

    def _read_runs(self, owners: list[int], until: Floats) -> None:
        room = _CHUNK_ROWS
        for owner in owners:
            prefix = self._owned(owner)
            # Starting at the known first time skips the tombstones of runs already spent.
            start = self._cursors.get(owner, prefix + _sortable(self._next[owner]))
            self._next[owner] = np.inf
            for key, value in self._store.scan(start, after(prefix)):
                run = conform(decode(value), self._dtype)
                if (first := run["time"][0]) > until[owner] or room <= 0:
                    self._next[owner], self._cursors[owner] = first, key
                    break
                self.add(run)
                self._spent.deletes.append(key)
                room -= len(run)
            if room <= 0:
                return

    def _owned(self, owner: int) -> bytes:
        return self._prefix + owner.to_bytes(4)

    def _widen(self, owners: int) -> None:
        if owners > len(self._next):
            self._next = np.concatenate([self._next, np.full(owners - len(self._next), np.inf)])


def _sortable(time: float) -> bytes:
    """Eight bytes that sort as the numbers do."""
    bits: int = struct.unpack(">Q", struct.pack(">d", time + 0.0))[0]
    return (bits ^ (2 * _SIGN - 1 if bits & _SIGN else _SIGN)).to_bytes(8)


def _in_order(rows: Records[Item]) -> Records[Item]:
    # Rows come nearly in order, which a stable sort exploits; a complex number sorts by time, then key.
    # Keys are hashes, so rounding them to 53 bits makes no new ties to speak of.
    ranks = np.empty(len(rows), np.complex128)
    ranks.real, ranks.imag = rows["time"], rows["key"]
    order = np.argsort(ranks, kind="stable")
    owners = rows["owner"][order]
    order = order[np.argsort(owners.astype(np.min_scalar_type(owners.max(initial=0))), kind="stable")]
    return np.take(rows, order)  # type: ignore[return-value]


@compiled
def _due_last(words: Ints, time_at: int, owner_at: int, until: Floats, unread: Floats) -> int:
    """Move to the end the rows that are due and that no unread run can come before; count the others."""
    times, owners = words.view(np.float64), words.view(np.int32)
    index, count = 0, len(words)
    while index < count:
        time, owner = times[index, time_at // 8], owners[index, owner_at // 4]
        if owner < len(until) and time <= until[owner] and time < unread[owner]:
            count -= 1
            for word in range(words.shape[1]):
                words[index, word], words[count, word] = words[count, word], words[index, word]
        else:
            index += 1
    return count
