"""Structured arrays whose fields are declared once, in a Protocol that mypy checks."""

import functools
import operator
from collections import namedtuple
from collections.abc import Iterator
from typing import Annotated, Any, Protocol, TypeVar, cast, get_args, get_origin, get_type_hints, overload

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Int32 = Annotated[int, np.int32]
Int8 = Annotated[int, np.int8]

# State to store: numbers, text, bytes, None, lists, dicts and arrays. Tuples come back as lists.
Saved = dict[str, Any]

Row_co = TypeVar("Row_co", covariant=True)
Row = TypeVar("Row")
Scalar = TypeVar("Scalar", bound=np.generic)

_WIDTHS = {float: np.float64, int: np.int64, bool: np.bool_}


class Records(Protocol[Row_co]):
    """How mypy sees a structured array: a number gives a row, a name gives a column."""

    @property
    def dtype(self) -> np.dtype[Any]: ...
    @overload
    def __getitem__(self, index: int) -> Row_co: ...
    @overload
    def __getitem__(self, index: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any]) -> "Records[Row_co]": ...
    def __setitem__(self, index: int | str | slice | NDArray[Any], value: Any) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Row_co]: ...
    def __array__(self) -> NDArray[Any]: ...
    def copy(self) -> "Records[Row_co]": ...


def record_dtype(protocol: type) -> np.dtype[Any]:
    """The dtype with a Protocol's fields. Its rows allow `row.field` with the compiler off too."""
    fields = []
    for name, hint in get_type_hints(protocol, include_extras=True).items():
        if hasattr(np.record, name):
            raise TypeError(f"{protocol.__name__}.{name} is hidden by numpy's own attribute of that name")
        fields.append((name, get_args(hint)[1] if get_origin(hint) is Annotated else _WIDTHS[hint]))
    # np.record would do, but takes 2 µs to read or write a field where a property takes a tenth of that.
    row = type(protocol.__name__, (np.void,), {name: _field(name) for name, _ in fields} | {"__slots__": ()})
    return np.dtype((row, np.dtype(fields, align=True)))


def _field(name: str) -> property:
    return property(operator.itemgetter(name), lambda row, value: row.__setitem__(name, value))


def field_offset(dtype: np.dtype[Any], name: str) -> int:
    assert dtype.fields is not None
    return dtype.fields[name][1]


def zeros(dtype: np.dtype[Any], count: int) -> Records[Any]:
    return cast("Records[Any]", np.zeros(count, dtype))


def conform(saved: Any, dtype: np.dtype[Any]) -> Records[Any]:
    """Saved rows in today's layout. Fields go by name, and new ones start at zero."""
    if saved.dtype == dtype:
        return np.frombuffer(saved, dtype)  # type: ignore[return-value]
    rows = zeros(dtype, len(saved))
    for name in set(saved.dtype.names) & set(dtype.names or ()):
        rows[name] = saved[name]
    return rows


def plain(rows: Records[Row]) -> list[Row]:
    """Read-only copies with Python's own numbers. numpy takes a microsecond to give one field of a row."""
    return list(map(_row_type(rows.dtype)._make, np.asarray(rows).tolist()))


@functools.cache
def _row_type(dtype: np.dtype[Any]) -> Any:
    return namedtuple("Row", dtype.names or ())


def as_words(rows: Records[Any]) -> Ints:
    """The same memory, a line of words a row. numpy copies that at once, and records field by field."""
    return np.ascontiguousarray(rows).view(np.int64).reshape(len(rows), rows.dtype.itemsize // 8)


def joined(parts: list[Records[Row]]) -> Records[Row]:
    return cast("Records[Row]", np.concatenate(list(map(as_words, parts))).view(parts[0].dtype).ravel())


@overload
def grown(array: NDArray[Scalar], count: int) -> NDArray[Scalar]: ...
@overload
def grown(array: Records[Row], count: int) -> Records[Row]: ...
def grown(array: Any, count: int) -> Any:
    """`array`, or a zero-padded copy, with room for at least `count` rows."""
    if count <= len(array):
        return array
    larger = np.zeros((max(count, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
