"""The batches taken since the last checkpoint.

A checkpoint writes every changed id and stream, which is too much to do for each batch. The engine is
deterministic, so storing the batch itself is just as durable: a restart runs the journal again.
"""

from collections.abc import Iterator

import lz4.block
import numpy as np

from monitor.events.batch import EVENT, Batch, Context
from monitor.records import conform
from monitor.state.codec import decode, encode
from monitor.state.store import Reader, Writes, after

_PREFIX = b"l"
# These bound the time that a restart takes.
_MOST_EVENTS = 500_000
_MOST_BATCHES = 1000
_MOST_BYTES = 64 * 2**20


class Journal:
    def __init__(self, store: Reader) -> None:
        self._store = store
        self._batches = self._events = self._bytes = 0

    @property
    def full(self) -> bool:
        return self._events >= _MOST_EVENTS or self._batches >= _MOST_BATCHES or self._bytes >= _MOST_BYTES

    @property
    def empty(self) -> bool:
        return not self._batches

    def read(self) -> Iterator[Batch]:
        """The stored batches. Read them all, once, before any other call."""
        for _, data in self._store.scan(_PREFIX, after(_PREFIX)):
            rows, contexts, probabilities, tokens, received = decode(lz4.block.decompress(data))
            contexts = [Context._make((*names, tuple(classes))) for *names, classes in contexts]
            self._count(len(rows), len(data))
            yield Batch(
                conform(rows, EVENT), contexts, probabilities, tokens, np.empty(len(rows), object), received
            )

    def append(self, batch: Batch, writes: Writes) -> None:
        data = encode((batch.rows, list(batch.contexts), batch.probabilities, batch.tokens, batch.received))
        data = lz4.block.compress(data)  # most of a row is fields that are absent
        writes.put(_key(self._batches), data)
        self._count(len(batch), len(data))

    def clear(self, writes: Writes) -> None:
        writes.deletes += map(_key, range(self._batches))
        self._batches = self._events = self._bytes = 0

    def _count(self, events: int, size: int) -> None:
        self._batches += 1
        self._events += events
        self._bytes += size


def _key(number: int) -> bytes:
    return _PREFIX + number.to_bytes(4)
