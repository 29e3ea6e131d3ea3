"""The fields of an event and their types: from JSON text, or from plain values, to typed columns."""

import contextlib
import functools
import operator
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from monitor.config.settings import EngineSettings
from monitor.events import jsontext
from monitor.events.batch import PREDICTION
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
_FIELD_AT_FAULT = re.compile(r"`\$\.(\w+)[^`]*`$")


class Unread(msgspec.Struct, gc=False):
    """A record that gave no event, with what can still be told of it."""

    reason: str
    message: str
    model: str | int | None = None
    time: float | str | None = None


class Shape:
    """One kind of event. Its items are msgspec Structs, with an `Unread` for each record that is refused."""

    def __init__(self, settings: EngineSettings, kind: int) -> None:
        fields = dict(PREDICTION_FIELDS if kind == PREDICTION else LABEL_FIELDS)
        self.own_fields = own_fields(settings) if kind == PREDICTION else ()
        # A field that one model segments by may hold anything in another model's records.
        extra = {f"extra{n}": name for n, name in enumerate(self.own_fields) if name not in fields}
        self.names = (*fields, *extra.values())
        types = [(name, hint | None, None) for name, hint in fields.items()]
        self._type = msgspec.defstruct(
            "Event", [*types, *((name, Any, None) for name in extra)], rename=extra, gc=False
        )
        self._decode = msgspec.json.Decoder(self._type, strict=False).decode
        self._unnamed = DEFAULT_MODEL if kind == PREDICTION else None
        self._limits = settings.limits

    def decode(self, texts: Sequence[jsontext.Text]) -> tuple[list[Any], list[int]]:
        """An item for each text, and the positions of those that may be `Unread`."""
        refused = jsontext.past_limits(texts, self._limits)
        if refused:
            texts = [b"" if position in refused else text for position, text in enumerate(texts)]
        items: list[Any] = []
        suspects = []
        decoded = map(self._decode, texts)
        while True:
            try:
                items.extend(decoded)  # keeps what came before an error, and `decoded` resumes after it
                return items, suspects
            except (ValueError, RecursionError):
                position = len(items)
                suspects.append(position)
                refusal = refused.get(position)
                items.append(unread(refusal) if refusal else self._decode_leniently(texts[position]))

    def convert(self, plain: object) -> Any:
        """An item from an object that holds the standard field names."""
        if plain is None:
            return Unread("null_value", "the value is null")
        if not isinstance(plain, dict):
            return Unread("wrong_type", f"an event is a JSON object, not {brief(plain)}")
        try:
            item = msgspec.convert(plain, self._type, strict=False)
            msgspec.msgpack.encode([value for value in msgspec.structs.astuple(item) if _is_text(value)])
        except UnicodeError:
            return self.salvage(Refusal("malformed", "a field holds half of a surrogate pair"), plain)
        except (ValueError, OverflowError) as error:
            return self.salvage(_explain(str(error), plain), plain)
        return item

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
        for position, name in enumerate(self.names):
            column = cells[position :: len(self.names)]
            if column[0] is not None or column.count(None) < len(column):
                columns[name] = column
        return columns

    def _decode_leniently(self, text: jsontext.Text) -> Any:
        try:
            return self.convert(jsontext.parse(text))
        except Refusal as refusal:
            return unread(refusal)


def own_fields(settings: EngineSettings) -> tuple[str, ...]:
    """Every field that some model takes its segment or identity from."""
    models = (settings.defaults, *settings.models.values())
    return tuple(dict.fromkeys(name for model in models for name in (*model.segment_by, *model.identity)))


def unread(refusal: Refusal) -> Unread:
    return Unread(refusal.reason, refusal.message)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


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
