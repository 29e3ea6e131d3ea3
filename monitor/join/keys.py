"""An id's key in the store, and a sieve that knows most new ids for new without asking the store."""

import numpy as np

from monitor.records import Bools, Ints
from monitor.state.store import Reader, after

PREFIX = b"j"
KEY = np.dtype([("prefix", "S1"), ("key", ">i8"), ("key_high", "<i8")])

_WORD_BITS = 21  # 16 MB, which lets one new id in a hundred through at ten million stored
_WORDS = 1 << _WORD_BITS
_MOST_STORED = 16 * _WORDS  # beyond this even a fresh sieve stops little
_CROWDED = 20  # of a word's 64 bits


def store_keys(keys: Ints, highs: Ints) -> list[bytes]:
    rows = np.empty(len(keys), KEY)
    rows["prefix"], rows["key"], rows["key_high"] = PREFIX, keys, highs
    return rows.view(f"V{KEY.itemsize}").tolist()  # type: ignore[no-any-return]


class Sieve:
    """A Bloom filter of fixed size. It is never stored: it starts by letting everything through.

    An id's word is given by the top of its key, so a range of words is a range of the store. Each
    checkpoint rebuilds one such range, which both fills the sieve after a start and clears it of lapsed ids.
    """

    def __init__(self, store: Reader, stored: int) -> None:
        self._store, self._next = store, 0
        self._words = np.full(_WORDS, -1) if stored else np.zeros(_WORDS, np.int64)

    def may_hold(self, keys: Ints) -> Bools:
        bits = _bits(keys)
        held: Bools = (self._words[_word(keys)] & bits) == bits
        return held

    def add(self, keys: Ints) -> None:
        np.bitwise_or.at(self._words, _word(keys), _bits(keys))

    def renew(self, stored: int, effort: int) -> None:
        """Rebuild the next range, if it needs it, by reading about `effort` ids of the store."""
        start = self._next
        stop = min(start + 1 + _WORDS * effort // max(stored, 1), _WORDS)
        self._next = stop % _WORDS
        if (
            stored > _MOST_STORED
            or np.bitwise_count(self._words[start:stop].view(np.uint64)).mean() < _CROWDED
        ):
            return
        found = b"".join(key for key, _ in self._store.scan(_first_key(start), _first_key(stop)))
        self._words[start:stop] = 0
        self.add(np.frombuffer(found, KEY)["key"].astype(np.int64))


def _first_key(word: int) -> bytes:
    return PREFIX + (word << (64 - _WORD_BITS)).to_bytes(8) if word < _WORDS else after(PREFIX)


def _word(keys: Ints) -> Ints:
    return (keys >> (64 - _WORD_BITS)) & (_WORDS - 1)


def _bits(keys: Ints) -> Ints:
    return 1 << (keys & 63) | 1 << (keys >> 6 & 63) | 1 << (keys >> 12 & 63) | 1 << (keys >> 18 & 63)
