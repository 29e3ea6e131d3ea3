"""Saved state as MessagePack. Arrays carry their field names, so a later version can add fields."""

import functools
from typing import Any

import msgspec
import numpy as np

_ARRAY = 1
_ARRAYS = msgspec.msgpack.Decoder(tuple[msgspec.Raw, tuple[int, ...], bytearray])


def encode(saved: object) -> bytes:
    return msgspec.msgpack.encode(saved, enc_hook=_pack)


def decode(data: bytes) -> Any:
    return msgspec.msgpack.decode(data, ext_hook=_unpack)


def _pack(value: object) -> object:
    if isinstance(value, np.ndarray):
        parts = _layout(value.dtype), value.shape, np.ascontiguousarray(value).ravel().view(np.uint8).data
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(parts))
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"cannot save a {type(value).__name__}")


def _unpack(code: int, data: memoryview) -> object:
    layout, shape, raw = _ARRAYS.decode(data)
    return np.frombuffer(raw, _dtype(bytes(layout))).reshape(shape)


@functools.cache
def _layout(dtype: np.dtype[Any]) -> msgspec.Raw:
    if dtype.fields is None:
        return msgspec.Raw(encode(dtype.str))
    formats = [field[0].str for field in dtype.fields.values()]
    offsets = [field[1] for field in dtype.fields.values()]
    layout = {"names": dtype.names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}
    return msgspec.Raw(encode(layout))


@functools.cache
def _dtype(layout: bytes) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(decode(layout))
    return dtype
