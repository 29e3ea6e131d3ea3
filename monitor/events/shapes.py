"""The fields of an event and their types: from JSON text, or from plain values, to typed columns."""

import contextlib
import functools
import itertools
import operator
import re
from collections.abc import Callable, Sequence
from types import GenericAlias
from typing import Any, NamedTuple

import msgspec

from monitor.config.settings import EngineSettings
from monitor.events import jsontext
from monitor.events.batch import PREDICTION
from monitor.events.classes import Listing, packer, table_type
from monitor.events.faults import Refusal, brief
from monitor.events.validation import DEFAULT_MODEL, PREDICTION_NUMBERS

Columns = dict[str, list[Any]]  # a field that no row has is left out

_Class = str | float | bool
_COMMON = {"id": str | int, "model": str | int, "time": float | str}
LABEL_FIELDS: dict[str, Any] = {**_COMMON, "label": _Class | list[_Class], "score": float}
PREDICTION_FIELDS: dict[str, Any] = {
    **_COMMON,
    **dict.fromkeys(PREDICTION_NUMBERS, float),
    "prediction": _Class | list[Any],  # classifiers often put their best class beside the probabilities
    "version": str | int | float,
    "probabilities": dict[str, float],
    "served_set": list[_Class],
}
_WANTED = {
    "id": "text or a whole number",
    "model": "text",
    "version": "text or a number",
    "time": "a number or text",
    "label": "a number, a class or a list of classes",
    "probabilities": "an object from class to number",
    "served_set": "a list of classes",
}
_STEADY_ROWS = 16
_FIELD_AT_FAULT = re.compile(r"`\$\.(\w+)[^`]*`$")


class Unread(msgspec.Struct, gc=False):
    """A record that gave no event, with what can still be told of it."""

    reason: str
    message: str
    model: str | int | None = None
    time: float | str | None = None


class _Decoders(NamedTuple):
    one: Callable[[jsontext.Text], Any]
    array: Callable[[bytes], Any]


class Shape:
    """One kind of event. Its items are msgspec Structs, with an `Unread` for each record that is refused."""

    def __init__(self, settings: EngineSettings, kind: int) -> None:
        fields = dict(PREDICTION_FIELDS if kind == PREDICTION else LABEL_FIELDS)
        self.own_fields = own_fields(settings) if kind == PREDICTION else ()
        # A field that one model segments by may hold anything in another model's records.
        self._extra = {f"extra{n}": name for n, name in enumerate(self.own_fields) if name not in fields}
        self._fields = fields
        self.names = (*fields, *self._extra.values())
        self._type = self._struct(fields)
        self._column_types = {
            field.encode_name: GenericAlias(list, field.type) for field in msgspec.structs.fields(self._type)
        }
        self._decoders = functools.lru_cache(8)(self._make_decoders)
        self._general = self._expected = self._decoders(())
        self.expected_classes: Listing = ()  # those of the items whose `probabilities` are bytes
        self._last_listing: Listing = ()
        self._unnamed = DEFAULT_MODEL if kind == PREDICTION else None
        self._limits = settings.limits

    def decode(self, values: Sequence[jsontext.Text | None]) -> tuple[list[Any], list[int]]:
        """An item for each text, and the positions of those that may be `Unread`."""
        items, suspects = jsontext.decode_each(
            values, self._limits, self._expected.one, self._decode_leniently
        )
        for position in suspects:
            if isinstance(items[position], Refusal):
                items[position] = unread(items[position])
        return items, suspects

    def decode_array(self, body: bytes) -> list[Any] | None:
        """The items of an array in one call; None unless it is an array with nothing wrong."""
        if not jsontext.is_small(body, self._limits):
            return None
        try:
            items: list[Any] = self._expected.array(body)
        except (ValueError, RecursionError):
            return None
        fits = len(items) <= self._limits.request_events and jsontext.is_shallow(
            body, len(items), self._limits
        )
        return items if fits else None

    def expect(self, listing: Listing, rows: int) -> None:
        """Note the classes that all of a batch had, if any. Once they seem fixed, decoding counts on them."""
        steady = listing and (rows >= _STEADY_ROWS or listing == self._last_listing)
        self.expected_classes = listing if steady else ()
        self._expected = self._decoders(self.expected_classes)
        self._last_listing = listing

    def convert_all(self, columns: Columns) -> list[Any]:
        """An item for each row of columns that have the standard field names, `id` among them."""
        try:
            typed = [
                _converted(columns[name], hint) if name in columns else itertools.repeat(None)
                for name, hint in self._column_types.items()
            ]
        except (ValueError, OverflowError):
            return [self.convert(row_of(columns, row)) for row in range(len(columns["id"]))]
        return list(map(self._type, *typed))

    def convert(self, plain: object) -> Any:
        """An item from an object that holds the standard field names."""
        if plain is None:
            return Unread("null_value", "the value is null")
        if not isinstance(plain, dict):
            return Unread("wrong_type", f"an event is a JSON object, not {brief(plain)}")
        try:
            return _converted(plain, self._type)
        except UnicodeError:
            return self.salvage(Refusal("malformed", "a field holds half of a surrogate pair"), plain)
        except (ValueError, OverflowError) as error:
            return self.salvage(_explain(str(error), plain), plain)

    def salvage(self, refusal: Refusal, plain: dict[str, Any]) -> Unread:
        """Keep the model and time of a refused record, so that it counts against the right model."""
        item = unread(refusal)
        model = plain.get("model")
        with contextlib.suppress(ValueError):
            item.model = self._unnamed if model in (None, "") else _checked(model, str | int)
        with contextlib.suppress(ValueError, OverflowError):
            item.time = _checked(plain.get("time"), float | str)
        return item

    def columns(self, items: list[Any], unread_items: dict[int, Unread]) -> Columns:
        for position, item in unread_items.items():
            items[position] = self._type(id="?", model=item.model, time=item.time)
        cells: list[Any] = functools.reduce(operator.iadd, map(msgspec.structs.astuple, items), [])
        columns = {}
        width = len(self.names)
        for position, name in enumerate(self.names):
            column = cells[position::width]
            if column[0] is not None or column.count(None) < len(column):
                columns[name] = column
        return columns

    def _struct(self, fields: dict[str, Any], **methods: object) -> type[msgspec.Struct]:
        types = [(name, hint | None, None) for name, hint in fields.items()]
        types += [(name, Any, None) for name in self._extra]
        return msgspec.defstruct("Event", types, namespace=methods, rename=self._extra, gc=False)

    def _make_decoders(self, classes: Listing) -> _Decoders:
        event = self._type
        if classes and (table := table_type(classes)):
            event = self._struct({**self._fields, "probabilities": table}, __post_init__=packer(classes))
        array = GenericAlias(list, event)
        return _Decoders(*(msgspec.json.Decoder(each, strict=False).decode for each in (event, array)))

    def _decode_leniently(self, text: jsontext.Text) -> Any:
        with contextlib.suppress(ValueError, RecursionError):
            return self._general.one(text)
        return self.convert(jsontext.parse(text))


def own_fields(settings: EngineSettings) -> tuple[str, ...]:
    """Every field that some model takes its segment or identity from."""
    models = (settings.defaults, *settings.models.values())
    return tuple(dict.fromkeys(name for model in models for name in (*model.segment_by, *model.identity)))


def row_of(columns: Columns, row: int) -> dict[str, Any]:
    return {name: column[row] for name, column in columns.items()}


def unread(refusal: Refusal) -> Unread:
    return Unread(refusal.reason, refusal.message)


def _converted(plain: object, hint: Any) -> Any:
    typed = msgspec.convert(plain, hint, strict=False)
    msgspec.json.encode(typed)  # raises on a lone surrogate, which nothing could store or show
    return typed


def _checked(value: object, hint: Any) -> Any:
    typed = msgspec.convert(value, hint)
    str(typed).encode()  # raises on a lone surrogate
    return typed


def _explain(error: str, plain: dict[str, Any]) -> Refusal:
    match = _FIELD_AT_FAULT.search(error)
    if not match:
        return Refusal("wrong_type", error)
    field = match[1]
    if "out of range" in error:
        return Refusal("bad_number", f"`{field}` is out of range")
    wanted = _WANTED.get(field, "a number")
    return Refusal("wrong_type", f"`{field}` must be {wanted}, not {brief(plain.get(field))}")
