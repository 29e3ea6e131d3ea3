"""Storing rows that have nested fields and arrays, which `state.codec` cannot name."""

import functools
import zlib
from typing import Any

import msgspec
import numpy as np

from monitor.records import Records, as_words, zeros


def packed(rows: Records[Any]) -> list[bytes]:
    """The bytes, with the layout by which a later version can read them."""
    return [_layout(rows.dtype), as_words(rows).tobytes()]


def unpacked(saved: list[bytes], dtype: np.dtype[Any]) -> Records[Any]:
    """The rows in today's layout. Fields go by name, and new or resized ones start at zero."""
    layout, data = saved
    if layout == _layout(dtype):
        return np.frombuffer(bytearray(data), dtype)  # type: ignore[return-value]
    size, fields = msgspec.msgpack.decode(zlib.decompress(layout))
    source = np.frombuffer(data, np.uint8).reshape(-1, size)
    rows = zeros(dtype, len(source))
    target = as_words(rows).view(np.uint8)
    for name, (offset, length) in _leaves(dtype).items():
        if name in fields:
            target[:, offset : offset + length] = source[:, fields[name][0] :][:, :length]
    return rows


@functools.cache
def _layout(dtype: np.dtype[Any]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode((dtype.itemsize, _leaves(dtype))))


def _leaves(dtype: np.dtype[Any], path: str = "", offset: int = 0) -> dict[str, tuple[int, int]]:
    """The offset and length of each plain field, by its path, type and shape."""
    if dtype.fields is None:
        return {f"{path} {dtype.base.str} {dtype.shape}": (offset, dtype.itemsize)}
    leaves: dict[str, tuple[int, int]] = {}
    for name, field in dtype.fields.items():
        leaves |= _leaves(field[0], f"{path}.{name}", offset + field[1])
    return leaves
