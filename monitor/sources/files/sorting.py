"""Sort more events than fit in memory: sorted runs on disk, merged block by block.

DuckDB's own sort is slower once it spills, and runs out of memory under a limit as small as 256 MB.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, cast

import lz4.block
import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.events.batch import EVENT, Batch, Context, Event, Fault, concatenate
from monitor.records import Ints, Records

BLOCK_BYTES = 2**19
MERGE_BYTES = 2**22  # read at least this much before each sort
MOST_OVERLAP = 64  # blocks that a merge may hold open at once


@dataclass(frozen=True, slots=True)
class Events:
    """A batch with a hash of each event's row, which orders events that agree in all else."""

    batch: Batch
    ties: Ints

    def __len__(self) -> int:
        return len(self.ties)

    def take(self, index: slice | Ints) -> Events:
        return Events(self.batch.take(index), self.ties[index])


def join_events(parts: Sequence[Events]) -> Events:
    return Events(concatenate([part.batch for part in parts]), np.concatenate([part.ties for part in parts]))


# The columns to sort by, the weightiest first. The second is of 64-bit integers, none negative.
Order = Callable[[Events], Sequence[NDArray[Any]]]


class _Block(NamedTuple):
    first: tuple[float, ...]
    last: tuple[float, ...]
    offset: int
    stored: int  # bytes on disk
    size: int  # and in memory


class _Stored(msgspec.Struct, array_like=True):
    rows: memoryview
    probabilities: memoryview
    tokens: memoryview
    ties: memoryview
    contexts: Sequence[Context]
    notes: list[str | Fault]


class Sorter:
    def __init__(self, order: Order, scratch: IO[bytes]) -> None:
        self._order, self._scratch = order, scratch
        self._runs: list[list[_Block]] = []
        self._end = 0
        self.count = 0

    def add(self, events: Events) -> None:
        if len(events):
            self._runs.append(self._write(events, _argsort(self._order(events))))
            self.count += len(events)

    def __iter__(self) -> Iterator[Events]:
        # A file that is roughly in order has many runs but little overlap, and needs one pass.
        while _overlap([block for run in self._runs for block in run]) > 2 * MOST_OVERLAP:
            if len(self._runs) <= MOST_OVERLAP:
                break
            runs, self._runs = self._runs, []
            for start in range(0, len(runs), MOST_OVERLAP):
                merged = self._merge(runs[start : start + MOST_OVERLAP])
                self._runs.append(
                    [each for part in merged for each in self._write(part, np.arange(len(part)))]
                )
        return self._merge(self._runs)

    def _merge(self, runs: Iterable[list[_Block]]) -> Iterator[Events]:
        blocks = sorted((block for run in runs for block in run), key=lambda block: block.first)
        pool: list[Events] = []
        wanted = MERGE_BYTES
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            pool.append(self._read(block))
            wanted -= block.size
            if wanted > 0 and following:
                continue
            events = join_events(pool)
            columns = self._order(events)
            ranks = _argsort(columns)
            # No unread event comes before the first of the next block.
            settled = _count_up_to(following.first, columns, ranks) if following else len(ranks)
            pool = [events.take(ranks[settled:])]
            wanted = max(MERGE_BYTES, _size(pool[0]))  # or what is held back is copied too often
            yield events.take(ranks[:settled])

    def _write(self, events: Events, ranks: Ints) -> list[_Block]:
        columns = self._order(events)
        step = max(1, BLOCK_BYTES * len(events) // _size(events))
        blocks = []
        self._scratch.seek(self._end)
        for start in range(0, len(ranks), step):
            index = ranks[start : start + step]
            data = _encode(events.take(index))
            stored = self._scratch.write(lz4.block.compress(data, "fast", 4))  # most fields are absent
            ends = _place(columns, index[0]), _place(columns, index[-1])
            blocks.append(_Block(*ends, self._end, stored, len(data)))
            self._end += stored
        return blocks

    def _read(self, block: _Block) -> Events:
        self._scratch.seek(block.offset)
        stored = msgspec.msgpack.decode(lz4.block.decompress(self._scratch.read(block.stored)), type=_Stored)
        batch = Batch(
            cast("Records[Event]", np.frombuffer(stored.rows, EVENT)),
            stored.contexts,
            # Copies, since compiled code would be built a second time for arrays that are read-only.
            np.frombuffer(stored.probabilities).copy(),
            np.frombuffer(stored.tokens, np.int64).copy(),
            np.fromiter(stored.notes, object, len(stored.notes)),
        )
        return Events(batch, np.frombuffer(stored.ties, np.int64))


def _encode(events: Events) -> bytes:
    batch = events.batch
    rows, probabilities, tokens, ties = (
        np.ascontiguousarray(array).view(np.uint8).data
        for array in (batch.rows, batch.probabilities, batch.tokens, events.ties)
    )
    return msgspec.msgpack.encode(
        _Stored(rows, probabilities, tokens, ties, batch.contexts, batch.notes.tolist())
    )


def _size(events: Events) -> int:
    return len(events) * EVENT.itemsize + events.batch.probabilities.nbytes + events.batch.tokens.nbytes


def _argsort(columns: Sequence[NDArray[Any]]) -> Ints:
    """`np.lexsort`, which is slow, for only the rows that two quick sorts leave tied."""
    ranks = np.argsort(columns[0], kind="stable")
    leading, bits = columns[0][ranks], len(ranks).bit_length()
    groups = np.cumsum(np.append(False, leading[1:] != leading[:-1]))
    packed = (groups << (63 - bits)) | (columns[1][ranks] >> bits)
    finer = np.argsort(packed, kind="stable")
    ranks, packed = ranks[finer], packed[finer]
    same = packed[1:] == packed[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    rows = ranks[tied]
    ranks[tied] = rows[np.lexsort([column[rows] for column in reversed(columns)])]
    return ranks


def _place(columns: Sequence[NDArray[Any]], row: int) -> tuple[float, ...]:
    return tuple(column[row].item() for column in columns)


def _count_up_to(place: tuple[float, ...], columns: Sequence[NDArray[Any]], ranks: Ints) -> int:
    return bisect.bisect_right(range(len(ranks)), place, key=lambda rank: _place(columns, int(ranks[rank])))


def _overlap(blocks: list[_Block]) -> int:
    """The most blocks that span one place in the order."""
    ends = sorted(block.last for block in blocks)
    starts = sorted(block.first for block in blocks)
    return max((opened + 1 - bisect.bisect_right(ends, at) for opened, at in enumerate(starts)), default=0)
