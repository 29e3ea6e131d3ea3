"""The ids touched since the last checkpoint: a hash table in front of the store."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.join.chains import append_row
from monitor.join.keys import Sieve, store_keys
from monitor.join.rows import END, ENTRY, PARTY, PENDING, ROW, STORED_WORDS, TIMER, USED, Entry, Memory
from monitor.records import Bools, Ints, Records, as_words, grown, zeros
from monitor.state.store import Reader, Writes
from monitor.stats.compiled import compiled, inner
from monitor.stats.steps import STEP

_AT_ONCE = 1024  # ids moved to or from the store: few enough to stay in the processor's cache
_KEPT_BYTES = 20 * 2**20
_NOWHERE = 0  # an entry that stays empty, for records that have no id


class Table:
    def __init__(self, store: Reader, stored: int) -> None:
        """`stored` is how many ids the store holds."""
        self._store = store
        self.stored = stored
        self._sieve = Sieve(store, stored)
        self._buckets = np.zeros(1024, np.int32)
        words = np.zeros(1024)
        self.memory = Memory(
            used=zeros(USED, 1),
            entries=zeros(ENTRY, 512),
            rows=zeros(ROW, 512),
            words=words,
            integers=words.view(np.int64),
            steps=zeros(STEP, 512),
            timers=zeros(TIMER, 512),
            parties=zeros(PARTY, 0),
            segments=np.empty(0, np.int64),
        )
        self._clear()
        self._carried = 0

    @property
    def bytes_used(self) -> int:
        """Since the last checkpoint."""
        return self._bytes() - self._carried

    def _bytes(self) -> int:
        used = self.memory.used[0]
        return int(used.entries * ENTRY.itemsize + used.rows * ROW.itemsize + used.words * 8)

    def reserve(self, **more: int) -> None:
        """Make room in the named arrays for this many more."""
        for name, count in more.items():
            array = getattr(self.memory, name)
            larger = grown(array, int(self.memory.used[name][0]) + count)
            if larger is not array:
                views = {"integers": larger.view(np.int64)} if name == "words" else {}
                self.memory = self.memory._replace(**{name: larger}, **views)

    def locate(self, keys: Ints, highs: Ints, wanted: Bools) -> Ints:
        """The entry of each wanted id, read from the store if it is not in memory."""
        self.reserve(entries=len(keys))
        known = int(self.memory.used[0].entries)
        if 2 * (known + len(keys)) > len(self._buckets):
            self._buckets = np.zeros(1 << (2 * (known + len(keys))).bit_length(), np.int32)
            old = self.memory.entries[1:known]
            self.memory.used[0].entries = 1
            _place(
                self.memory, self._buckets, old["key"].copy(), old["key_high"].copy(), np.ones(len(old), bool)
            )
        places = _place(self.memory, self._buckets, keys, highs, wanted)
        if self.stored:
            new = self.memory.entries["key"][known : self.memory.used[0].entries]
            for some in _in_parts(self._by_key(known + np.flatnonzero(self._sieve.may_hold(new)))):
                self._read(some)
        return places

    def append(self, keys: Ints, highs: Ints, rows: Sequence[Ints]) -> None:
        """Add rows in stored form to each of these ids."""
        places = self.locate(keys, highs, np.ones(len(keys), bool))
        self._add_rows(places, np.concatenate(rows), np.array([len(each) for each in rows]))
        self.memory.entries["changed"][places] = True

    def flush(self, writes: Writes) -> None:
        """Add the changed ids to a checkpoint, which must be committed before the next call."""
        entries = self.memory.entries[: self.memory.used[0].entries]
        emptied = entries["first"] == END
        writes.deletes += self._keys(np.flatnonzero(entries["stored"] & emptied))
        changed = self._by_key(np.flatnonzero(entries["changed"] & ~emptied))
        self._sieve.renew(self.stored, effort=len(changed) // 2 + 1000)
        self._sieve.add(entries["key"][changed])
        writes.keys += self._keys(changed)
        for some in _in_parts(changed):
            packed, sizes = self._packed(some)
            writes.values += map(io.BytesIO(packed.tobytes()).read, (8 * sizes).tolist())
        self.stored += int((~emptied).sum() - entries["stored"].sum())
        self._start_over(np.flatnonzero(~entries["stored"] & ~emptied))

    def _start_over(self, fresh: Ints) -> None:
        """Keep only the newest ids that await a label: it is likely to come soon, and a read is slow."""
        entries, rows = self.memory.entries, self.memory.rows
        fresh = fresh[rows["state"][entries["first"][fresh]] == PENDING][::-1]
        sizes = ENTRY.itemsize + ROW.itemsize + 8 * rows["word_count"][entries["first"][fresh]]
        kept = np.sort(fresh[np.cumsum(sizes) <= _KEPT_BYTES])
        keys, highs = entries["key"][kept], entries["key_high"][kept]
        packed, sizes = self._packed(kept)
        self._clear()
        places = _place(self.memory, self._buckets, keys, highs, np.ones(len(kept), bool))
        self._add_rows(places, packed, sizes)
        self.memory.entries["stored"][places] = True
        self._carried = self._bytes()

    def _read(self, new: Ints) -> None:
        values = self._store.get_many(self._keys(new))
        found = list(filter(None, values))
        if not found:
            return
        packed = np.frombuffer(bytearray().join(found), np.int64)
        sizes = np.fromiter(map(len, found), np.int64, len(found)) // 8
        places = new[np.fromiter(map(bool, values), bool)]
        self._add_rows(places, packed, sizes)
        self.memory.entries["stored"][places] = True

    def _packed(self, places: Ints) -> tuple[Ints, Ints]:
        return _pack(self.memory, as_words(self.memory.rows), self.memory.entries["first"][places])

    def _add_rows(self, places: Ints, packed: Ints, sizes: Ints) -> None:
        self.reserve(rows=len(packed) // STORED_WORDS, words=len(packed))
        _unpack(self.memory, as_words(self.memory.rows), places, packed, sizes)

    def _by_key(self, places: Ints) -> Ints:
        # The store is quicker with sorted keys.
        return places[np.argsort(self.memory.entries["key"][places].view(np.uint64))]

    def _keys(self, places: Ints) -> list[bytes]:
        return store_keys(self.memory.entries["key"][places], self.memory.entries["key_high"][places])

    def _clear(self) -> None:
        used = self.memory.used[0]
        as_words(self.memory.entries[: used.entries]).fill(0)
        self.memory.entries["first"][_NOWHERE] = END
        self._buckets.fill(_NOWHERE)
        used.entries, used.rows, used.words = 1, 0, 0


def _in_parts(places: Ints) -> Iterator[Ints]:
    return (places[first : first + _AT_ONCE] for first in range(0, len(places), _AT_ONCE))


@compiled
def _place(memory: Memory, buckets: NDArray[Any], keys: Ints, highs: Ints, wanted: Bools) -> Ints:
    places = np.zeros(len(keys), np.int64)
    for index in range(len(keys)):
        if wanted[index]:
            bucket = _probe(memory.entries, buckets, keys[index], highs[index])
            if buckets[bucket] == _NOWHERE:
                buckets[bucket] = memory.used[0].entries
                memory.used[0].entries += 1
                entry = memory.entries[buckets[bucket]]
                entry.key, entry.key_high = keys[index], highs[index]
                if entry.length == 0:  # otherwise the buckets are being rebuilt around it
                    entry.first = END
            places[index] = buckets[bucket]
    return places


@inner
def _probe(entries: Records[Entry], buckets: NDArray[Any], key: int, high: int) -> int:
    bucket = (key ^ high) & (len(buckets) - 1)
    while buckets[bucket] != _NOWHERE:
        entry = entries[int(buckets[bucket])]
        if entry.key == key and entry.key_high == high:
            break
        bucket = (bucket + 1) & (len(buckets) - 1)
    return bucket


@compiled
def _pack(memory: Memory, row_words: Ints, firsts: NDArray[Any]) -> tuple[Ints, Ints]:
    """The stored form of the chains that begin at these rows, end to end, and the size of each."""
    sizes = np.zeros(len(firsts), np.int64)
    for index in range(len(firsts)):  # with no branch in it, the loads of these scattered rows overlap
        sizes[index] = STORED_WORDS + memory.rows[firsts[index]].word_count
    for index in range(len(firsts)):
        at = memory.rows[firsts[index]].following
        while at != END:
            sizes[index] += STORED_WORDS + memory.rows[at].word_count
            at = memory.rows[at].following
    packed, end = np.empty(sizes.sum(), np.int64), 0
    for index in range(len(firsts)):
        at = firsts[index]
        while at != END:
            row = memory.rows[at]
            _copy(row_words[at], 0, packed, end, STORED_WORDS)
            _copy(memory.integers, row.words_at, packed, end + STORED_WORDS, row.word_count)
            end += STORED_WORDS + row.word_count
            at = row.following
    return packed, sizes


@compiled
def _unpack(memory: Memory, row_words: Ints, places: Ints, packed: Ints, sizes: Ints) -> None:
    used = memory.used[0]
    at = 0
    for index in range(len(places)):
        entry = memory.entries[places[index]]
        end = at + sizes[index]
        while at < end:
            row = append_row(memory, entry, 0, 0, 0.0, 0.0)
            _copy(packed, at, row_words[used.rows - 1], 0, STORED_WORDS)
            _copy(packed, at + STORED_WORDS, memory.integers, used.words, row.word_count)
            row.words_at = used.words
            used.words += row.word_count
            at += STORED_WORDS + row.word_count
        entry.changed = False


@inner
def _copy(source: Ints, start: int, target: Ints, at: int, count: int) -> None:
    source, target = source[start:], target[at:]  # indexes that cannot be negative let the loop be vectorised
    for offset in range(count):
        target[offset] = source[offset]
