"""Saved state as MessagePack. Arrays carry their field names, so a later version can add fields."""

from typing import Any

import msgspec
import numpy as np

from monitor.records import Records, zeros

# Numbers, text, bytes, None, lists, dicts and numpy arrays, nested freely. Tuples come back as lists.
Saved = dict[str, Any]
_ARRAY = 1


def encode(saved: object) -> bytes:
    return msgspec.msgpack.encode(saved, enc_hook=_pack)


def decode(data: bytes) -> Any:
    return msgspec.msgpack.decode(data, ext_hook=_unpack)


def conform(saved: Any, dtype: np.dtype[Any]) -> Records[Any]:
    """Saved rows in today's layout. Fields go by name, and new ones start at zero."""
    if saved.dtype == dtype:
        return saved.view(dtype)  # type: ignore[no-any-return]
    rows = zeros(dtype, len(saved))
    for name in set(saved.dtype.names) & set(dtype.names or ()):
        rows[name] = saved[name]
    return rows


def _pack(value: object) -> object:
    if isinstance(value, np.ndarray):
        raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode((_layout(value.dtype), value.shape, raw)))
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"cannot save a {type(value).__name__}")


def _layout(dtype: np.dtype[Any]) -> object:
    if dtype.fields is None:
        return dtype.str
    return {
        "names": dtype.names,
        "formats": [field[0].str for field in dtype.fields.values()],
        "offsets": [field[1] for field in dtype.fields.values()],
        "itemsize": dtype.itemsize,
    }


def _unpack(code: int, data: memoryview) -> object:
    layout, shape, raw = msgspec.msgpack.decode(data, type=tuple[Any, tuple[int, ...], bytearray])
    return np.frombuffer(raw, np.dtype(layout)).reshape(shape)
