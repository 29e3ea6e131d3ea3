"""Rows that share a value, so that work on it is done once."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np

from monitor.records import Ints

Key = TypeVar("Key", bound=Hashable)


def factorize(values: Iterable[Key]) -> tuple[Ints, list[Key]]:
    """A code for each value, and the distinct values in order of first appearance."""
    codes: defaultdict[Key, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(codes.__getitem__, values), np.int64), list(codes)
