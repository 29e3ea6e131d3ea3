"""Records, and what a path finds in them: a column, with a value for each record."""

import base64
import csv
import io
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import msgspec

from monitor.config.inputs import Limits, Mapping
from monitor.config.paths import Conversion, Route, Step, parse_path
from monitor.events import jsontext
from monitor.events.faults import Refusal, brief
from monitor.events.registry import FrameReader

Column = list[Any]

ROW_NUMBER = object()  # what `$index` finds: it has a value only once a row is chosen
_MOST_GROWTH = 16  # times `limits.message_bytes`, once what a message's rows share is repeated in each


class Record(Protocol):
    """What is read of kafka-python's `ConsumerRecord`."""

    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


def origin_of(record: Record) -> str:
    return f"{record.topic}[{record.partition}]@{record.offset}"


class Rows(list[Any]):
    """What a path with `[*]` finds: a value for each row of the message."""


_UNSETTLED = frozenset({type(None), Rows, Refusal})  # a later alternative may do better


class Converter:
    """The conversions that a path may name. Each takes text or bytes, and may raise `Refusal`."""

    def __init__(self, mapping: Mapping, limits: Limits) -> None:
        self.limits = limits
        self._format = mapping.format
        self._by_name: dict[str, Callable[[bytes], object]] = {
            "json": lambda raw: jsontext.parse_within(raw, limits),
            "text": bytes.decode,
            "csv": lambda raw: _table(raw, limits),
            "base64": lambda raw: base64.b64decode(b"".join(raw.split()), validate=True),
            "registry": FrameReader(mapping.registry, limits).read,
            "integer": _integer,
        }

    def convert(self, name: str, value: object) -> object:
        """The converted value, or a `Refusal`."""
        try:
            raw = value.encode() if isinstance(value, str) else value
            if not isinstance(raw, bytes):
                return Refusal("wrong_type", f"|{name} needs text, not {brief(value)}")
            if len(raw) > self.limits.message_bytes:
                return jsontext.oversize(len(raw), self.limits)
            return self._by_name[name](raw)
        except Refusal as refusal:
            return refusal.bare()
        except (ValueError, csv.Error) as error:
            return Refusal("malformed", f"not {name}: {error}")

    def values_of(self, records: Iterable[Record]) -> Column:
        texts = [record.value for record in records]
        if self._format == "json":
            return jsontext.decode_each(texts, self.limits, msgspec.json.decode)[0]
        return _walk(texts, [Conversion(self._format)], self)


class Messages:
    """Some of the records of a poll, and the column that each root and path gives for them.

    Each is found on first use, so a filter on a header spares the parsing of the value.
    """

    def __init__(self, records: Sequence[Record], converter: Converter, first: int = 0) -> None:
        self.records, self.converter = records, converter
        self.places: Sequence[int] = range(first, first + len(records))  # in the poll
        self._columns: dict[str | Path, Column] = {}
        self._values: dict[int, object] = {}  # by place, and shared with every part

    def __getitem__(self, source: "str | Path") -> Column:
        if source not in self._columns:
            self._columns[source] = source.find(self) if isinstance(source, Path) else _ROOTS[source](self)
        return self._columns[source]

    def part(self, wanted: Sequence[object]) -> "Messages":
        if all(wanted):
            return self
        part = Messages(kept(self.records, wanted), self.converter)
        part.places, part._values = kept(self.places, wanted), self._values
        part._columns = {source: kept(column, wanted) for source, column in self._columns.items()}
        return part

    def values(self) -> Column:
        new = [place not in self._values for place in self.places]
        parsed = self.converter.values_of(kept(self.records, new))
        self._values.update(zip(kept(self.places, new), parsed, strict=True))
        return list(map(self._values.__getitem__, self.places))

    def unreadable(self) -> set[int]:
        """The places whose value was parsed, and failed."""
        return {place for place, value in self._values.items() if type(value) is Refusal}


class Path:
    """Finds a value, `Rows` of values, or None. A `Refusal` is returned, so it spoils one row only."""

    def __init__(self, text: str, base: "str | Path" = "$value") -> None:
        self.text, self._base, self._routes = text, base, parse_path(text)

    def find(self, messages: Messages) -> Column:
        if not self._routes:
            return [None] * len(messages.places)
        column = self._follow(self._routes[0], messages)
        for route in self._routes[1:]:
            unsettled = [type(value) in _UNSETTLED for value in column]
            if not any(unsettled):
                break
            others = iter(self._follow(route, messages.part(unsettled)))
            column = [
                _either(each, next(others), messages.converter.limits) if type(each) in _UNSETTLED else each
                for each in column
            ]
        return column

    def _follow(self, route: Route, messages: Messages) -> Column:
        converter = messages.converter
        column = _walk_rows(messages[route.root or self._base], route.steps, converter)
        column = _walk(column, route.steps, converter)
        if route.row_steps is None:
            return column
        return _walk_rows([_as_rows(value, converter.limits) for value in column], route.row_steps, converter)


def kept(column: Iterable[Any], wanted: Iterable[object]) -> Column:
    return list(itertools.compress(column, wanted))


def too_long_to_repeat(shared: object, rows: int, limits: Limits) -> Refusal | None:
    if rows * len(repr(shared)) <= _MOST_GROWTH * limits.message_bytes:
        return None
    return Refusal("too_large", f"its {rows:,} rows share fields too long to repeat in each")


def _as_rows(value: Any, limits: Limits) -> Any:
    if value is None or type(value) is Refusal:
        return value
    if not isinstance(value, list):
        return Refusal("wrong_type", f"[*] needs a list, not {brief(value)}")
    return jsontext.too_many(limits) if len(value) > limits.request_events else Rows(value)


def _walk_rows(column: Column, steps: Sequence[Step], converter: Converter) -> Column:
    """Walk from each row of the values that are `Rows`."""
    if not steps or Rows not in map(type, column):
        return column
    rows = itertools.chain.from_iterable(value for value in column if type(value) is Rows)
    walked = iter(_walk(list(rows), steps, converter))
    return [Rows(itertools.islice(walked, len(value))) if type(value) is Rows else value for value in column]


def _walk(column: Column, steps: Sequence[Step], converter: Converter) -> Column:
    """Walk from each value that is not `Rows`."""
    for step in steps:
        if isinstance(step, str):
            column = [value.get(step) if type(value) is dict else _stuck(value) for value in column]
        elif isinstance(step, int):
            size = step + 1 if step >= 0 else -step
            column = [
                value[step] if type(value) is list and len(value) >= size else _stuck(value)
                for value in column
            ]
        else:
            column = [
                value if type(value) in _UNSETTLED else converter.convert(step.name, value)
                for value in column
            ]
    return column


def _stuck(value: object) -> object:
    return value if type(value) in _UNSETTLED else None


def _either(first: Any, second: Any, limits: Limits) -> Any:
    """The better of two alternatives, row by row."""
    if type(first) is not Rows:
        return _better(first, second)
    if type(second) is not Rows:
        second = [too_long_to_repeat(second, len(first), limits) or second] * len(first)
    return Rows(map(_better, first, second)) if len(first) == len(second) else first


def _better(first: Any, second: Any) -> Any:
    """The first that has a value; failing that, the first fault."""
    if first is None or (type(first) is Refusal and second is not None and type(second) is not Refusal):
        return second
    return first


def _table(raw: bytes, limits: Limits) -> list[list[str]]:
    if raw.count(b"\n") > limits.request_events:
        raise jsontext.too_many(limits)
    lines = io.StringIO(raw.decode("utf-8-sig"), newline="")
    return [row for row in csv.reader(lines, skipinitialspace=True) if row]


def _integer(raw: bytes) -> int:
    if len(raw) not in (2, 4, 8):
        raise ValueError(f"{len(raw)} bytes, where Kafka's serializers write 2, 4 or 8")
    return int.from_bytes(raw, signed=True)


def _timestamp(record: Record) -> float | None:
    return None if record.timestamp is None or record.timestamp < 0 else record.timestamp / 1000


def _headers(record: Record) -> dict[str, bytes | None]:
    return {name.lower(): value for name, value in record.headers}


_ROOTS: dict[str, Callable[[Messages], Column]] = {
    "$value": Messages.values,
    "$key": lambda messages: [record.key for record in messages.records],
    "$headers": lambda messages: list(map(_headers, messages.records)),
    "$timestamp": lambda messages: list(map(_timestamp, messages.records)),
    "$topic": lambda messages: [record.topic for record in messages.records],
    "$index": lambda messages: [ROW_NUMBER] * len(messages.records),
}
