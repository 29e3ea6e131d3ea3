"""One record, and what a path finds in it."""

import base64
import csv
import io
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from monitor.config.inputs import Limits, Mapping
from monitor.config.paths import Conversion, Step, parse_path
from monitor.events import jsontext
from monitor.events.faults import Refusal, brief
from monitor.events.registry import FrameReader

ROW_NUMBER = object()  # what `$index` finds: it has a value only once a row is chosen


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
            return Refusal(refusal.reason, refusal.message)  # without the traceback, which holds the input
        except (ValueError, csv.Error) as error:
            return Refusal("malformed", f"not {name}: {error}")

    def value_of(self, record: Record) -> object:
        return None if record.value is None else self.convert(self._format, record.value)


class Message(dict["str | Path", Any]):
    """What each root, and each entry's base, holds in one record.

    Each is found on first use, so a filter on a header spares the parsing of the value.
    """

    __slots__ = ("converter", "record")

    def __init__(self, record: Record, converter: Converter) -> None:
        self.record, self.converter = record, converter

    def __missing__(self, root: "str | Path") -> Any:
        found = self[root] = root.find(self) if isinstance(root, Path) else _ROOTS[root](self)
        return found

    def unreadable(self) -> bool:
        """Whether parsing the value was tried, and failed."""
        return type(self.get("$value")) is Refusal


class Path:
    """Finds a value, `Rows` of values, or None. A `Refusal` is returned, so it spoils one row only."""

    def __init__(self, text: str, base: "str | Path" = "$value") -> None:
        self.text = text
        self._routes = [(root or base, steps, row_steps) for root, steps, row_steps in parse_path(text)]

    def find(self, message: Message) -> Any:
        found: Any = None
        converter = message.converter
        for root, steps, row_steps in self._routes:
            value = message[root]
            if type(value) is Rows:
                value = Rows([_walk(row, steps, converter) for row in value])
            else:
                value = _walk(value, steps, converter)
                if row_steps is not None:
                    value = _each(value, row_steps, converter)
            found = value if found is None else _either(found, value)
            if type(found) not in _UNSETTLED:
                break
        return found


def _each(value: Any, steps: tuple[Step, ...], converter: Converter) -> Any:
    if value is None or type(value) is Refusal:
        return value
    if not isinstance(value, list):
        return Refusal("wrong_type", f"[*] needs a list, not {brief(value)}")
    if len(value) > converter.limits.request_events:
        return jsontext.too_many(converter.limits)
    return Rows([_walk(row, steps, converter) for row in value])


def _walk(value: Any, steps: tuple[Step, ...], converter: Converter) -> Any:
    for step in steps:
        if type(value) is dict and type(step) is str:
            value = value.get(step)
        elif value is None or type(value) is Refusal:
            break
        elif isinstance(step, Conversion):
            value = converter.convert(step.name, value)
        elif type(value) is list and type(step) is int and -len(value) <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def _either(first: Any, second: Any) -> Any:
    """The first of two alternatives that has a value, row by row; failing that, the first fault."""
    if type(first) is Rows:
        if type(second) is not Rows:
            return Rows([_either(each, second) for each in first])
        return Rows(map(_either, first, second)) if len(first) == len(second) else first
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


_ROOTS: dict[str, Callable[[Message], object]] = {
    "$value": lambda message: message.converter.value_of(message.record),
    "$key": lambda message: message.record.key,
    "$headers": lambda message: {name.lower(): value for name, value in message.record.headers},
    "$timestamp": lambda message: _timestamp(message.record),
    "$topic": lambda message: message.record.topic,
    "$index": lambda _: ROW_NUMBER,
}
