"""A column of class probabilities, as lists of names and one array."""

import functools
import itertools
import operator
from typing import Any

import msgspec
import numpy as np

from monitor.events.grouping import factorize
from monitor.records import Floats, Ints

Listing = tuple[str, ...]


@functools.lru_cache(64)
def table_type(classes: Listing) -> type[msgspec.Struct] | None:
    """A Struct of exactly these classes, which msgspec fills three times as fast as a dict."""
    names = {f"class{position}": name for position, name in enumerate(classes)}
    try:
        fields = [(field, float) for field in names]
        return msgspec.defstruct("Table", fields, rename=names, forbid_unknown_fields=True, gc=False)
    except ValueError:  # a name with a quote, a backslash or a control character
        return None


def flatten(tables: list[Any]) -> tuple[Ints, list[Listing], Floats]:
    """Each row's listing as a code, the listings, and all probabilities end to end.

    A table is a dict, a `table_type` or None. Names are sorted, so that the order in which a producer
    happens to write them changes nothing.
    """
    kinds = set(map(type, tables))
    if len(kinds) == 1 and isinstance(tables[0], msgspec.Struct):
        cells: list[float] = functools.reduce(operator.iadd, map(msgspec.structs.astuple, tables), [])
        listing = tables[0].__struct_encode_fields__
        return np.zeros(len(tables), np.int64), [listing], np.fromiter(cells, np.float64, len(cells))
    if kinds != {dict}:
        tables = [table if type(table) is dict else msgspec.to_builtins(table) or {} for table in tables]
    codes, written = factorize(map(tuple, tables))
    merged, listings = factorize(tuple(sorted(names)) for names in written)
    codes = merged[codes]
    rows = (
        map(table.__getitem__, listings[code]) for table, code in zip(tables, codes.tolist(), strict=True)
    )
    return codes, listings, np.fromiter(itertools.chain.from_iterable(rows), np.float64)
