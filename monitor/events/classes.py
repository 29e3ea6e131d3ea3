"""A column of class probabilities, as lists of names and one array."""

import functools
import itertools
import struct
from typing import Any, NamedTuple

import msgspec
import numpy as np

from monitor.events.grouping import factorize
from monitor.records import Floats, Ints

Listing = tuple[str, ...]


class Flattened(NamedTuple):
    codes: Ints  # each row's place in `listings`
    listings: list[Listing]  # sorted, so that the order in which a producer writes classes changes nothing
    values: Floats  # all rows' probabilities end to end
    written: Listing  # the order in which every table was written, if they agree


@functools.lru_cache(64)
def table_type(classes: Listing) -> type[msgspec.Struct] | None:
    """A Struct of exactly these classes, which msgspec fills faster than a dict if they come in order."""
    names = {f"class{position}": name for position, name in enumerate(classes)}
    try:
        fields = [(field, float) for field in names]
        return msgspec.defstruct("Table", fields, rename=names, forbid_unknown_fields=True, gc=False)
    except ValueError:  # a name with a quote, a backslash or a control character
        return None


def flatten(tables: list[Any]) -> Flattened:
    """A table is a dict, a `table_type` or None."""
    kinds = set(map(type, tables))
    if len(kinds) == 1 and isinstance(tables[0], msgspec.Struct):
        return _flatten_structs(tables)
    if kinds != {dict}:
        tables = [table if type(table) is dict else msgspec.to_builtins(table) or {} for table in tables]
    codes, written = factorize(map(tuple, tables))
    merged, listings = factorize(tuple(sorted(names)) for names in written)
    codes = merged[codes]
    rows = (
        map(table.__getitem__, listings[code]) for table, code in zip(tables, codes.tolist(), strict=True)
    )
    values = np.fromiter(itertools.chain.from_iterable(rows), np.float64)
    orders = list(filter(None, written))
    return Flattened(codes, listings, values, orders[0] if len(orders) == 1 else ())


def _flatten_structs(tables: list[msgspec.Struct]) -> Flattened:
    written = tables[0].__struct_encode_fields__
    listing, order = _sorting(written)
    rows = itertools.starmap(struct.Struct(f"{len(written)}d").pack, map(msgspec.structs.astuple, tables))
    values = np.frombuffer(b"".join(rows)).reshape(len(tables), -1).take(order, axis=1)
    return Flattened(np.zeros(len(tables), np.int64), [listing], values.ravel(), written)


@functools.lru_cache(64)
def _sorting(written: Listing) -> tuple[Listing, Ints]:
    return tuple(sorted(written)), np.array(sorted(range(len(written)), key=written.__getitem__))
