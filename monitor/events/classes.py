"""A column of class probabilities, as lists of names and one array."""

import functools
import itertools
import struct
from collections.abc import Callable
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


def packer(classes: Listing) -> Callable[[Any], None]:
    """A `__post_init__` that turns an event's `table_type` into bytes, while its numbers are in the cache."""
    pack, astuple = struct.Struct(f"{len(classes)}d").pack, msgspec.structs.astuple

    def pack_table(event: Any) -> None:
        if event.probabilities is not None:
            event.probabilities = pack(*astuple(event.probabilities))

    return pack_table


def flatten(tables: list[Any], packed_as: Listing) -> Flattened:
    """A table is a dict, None, or the bytes of a `packer` for the classes `packed_as`."""
    kinds = set(map(type, tables))
    if kinds == {bytes}:
        listing, order = _sorting(packed_as)
        values = np.frombuffer(b"".join(tables)).reshape(len(tables), -1).take(order, axis=1)
        return Flattened(np.zeros(len(tables), np.int64), [listing], values.ravel(), packed_as)
    if kinds != {dict}:
        tables = [_unpacked(table, packed_as) if type(table) is bytes else table or {} for table in tables]
    codes, written = factorize(map(tuple, tables))
    merged, listings = factorize(tuple(sorted(names)) for names in written)
    codes = merged[codes]
    rows = (
        map(table.__getitem__, listings[code]) for table, code in zip(tables, codes.tolist(), strict=True)
    )
    values = np.fromiter(itertools.chain.from_iterable(rows), np.float64)
    orders = list(filter(None, written))
    return Flattened(codes, listings, values, orders[0] if len(orders) == 1 else ())


def _unpacked(table: bytes, classes: Listing) -> dict[str, float]:
    return dict(zip(classes, np.frombuffer(table).tolist(), strict=True))


@functools.lru_cache(64)
def _sorting(written: Listing) -> tuple[Listing, Ints]:
    return tuple(sorted(written)), np.array(sorted(range(len(written)), key=written.__getitem__))
