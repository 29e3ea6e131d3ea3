"""A model's classes, numbered as they first appear."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.events.batch import class_token
from monitor.records import Ints

_REMEMBERED_LISTS = 64


class Numbering(NamedTuple):
    numbers: Ints | None  # None if the list is the model's first classes, in order
    reach: int  # the largest number, plus one


@functools.lru_cache(_REMEMBERED_LISTS)
def _tokens(names: tuple[str, ...]) -> tuple[int, ...]:
    """Many models have the same classes, and a token takes a microsecond."""
    return tuple(map(class_token, names))


class ClassList:
    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = list(names)
        self.numbers = {token: number for number, token in enumerate(_tokens(tuple(names)))}
        self._lists: dict[tuple[str, ...], Numbering] = {}

    def number(self, names: tuple[str, ...], limit: int) -> Numbering | str:
        """Take in a prediction's classes, or say why not."""
        if (known := self._lists.get(names)) is not None:
            return known
        tokens = dict(zip(_tokens(names), names, strict=True))
        if len(tokens) < len(names):
            return "its probabilities name one class twice"
        new = [token for token in tokens if token not in self.numbers]
        if new and len(self.names) + len(new) > limit:
            return f"it would give the model more than {limit:,} classes (`limits.classes`)"
        for token in new:
            self.numbers[token] = len(self.names)
            self.names.append(tokens[token])
        numbers = [self.numbers[token] for token in tokens]
        in_order = numbers == list(range(len(numbers)))
        if len(self._lists) >= _REMEMBERED_LISTS:
            self._lists.clear()
        self._lists[names] = Numbering(None if in_order else np.array(numbers, np.int64), max(numbers) + 1)
        return self._lists[names]
