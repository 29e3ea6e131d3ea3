"""From a message in any envelope to events under the standard field names."""

import difflib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from monitor.config.inputs import Computed, FieldSource, Limits, Mapping, Scalar, paths_of
from monitor.config.paths import parse_template
from monitor.errors import MonitorError
from monitor.events.faults import Refusal, brief
from monitor.events.message import ROW_NUMBER, Message, Path, Rows
from monitor.events.shapes import Shape, Unread, unread
from monitor.events.validation import as_text, joined_id

_LISTS = ("probabilities", "served_set", "label")  # several paths make a list here, and one name elsewhere
_OUTPUTS = ("prediction", "probabilities", "lower", "upper", "served_set")
_CLASSES = "$classes"


class _Field(NamedTuple):
    name: str
    cells: slice  # which of a row's values are its own
    combine: Callable[[Sequence[Any]], object] | None  # None for a single path
    origin: str


class _Filter(NamedTuple):
    path: Path
    values: frozenset[str]
    keep: bool  # whether a match keeps the event or leaves it out

    def passes(self, value: object) -> bool:
        value = _plain(value)
        return (not isinstance(value, list | dict) and as_text(value) in self.values) == self.keep


class Mapper:
    """One entry of the settings: its filters and fields."""

    def __init__(self, mapping: Mapping, shape: Shape, limits: Limits) -> None:
        self._shape = shape
        self._most_repeated = 16 * limits.message_bytes
        self._unmapped = frozenset(shape.names) - mapping.fields.keys()
        self._base_text = mapping.base
        self._base = mapping.base if mapping.base == "$value" else Path(mapping.base)
        filters = [
            _Filter(Path(path, self._base), _texts(values), keep)
            for keep, table in ((True, mapping.where), (False, mapping.unless))
            for path, values in table.items()
        ]
        # Those that need no parsing go first.
        self._filters = sorted(filters, key=lambda each: not each.path.text.startswith(("$headers", "$key")))
        self._paths: list[Path] = []
        self._fields: list[_Field] = []
        for name, source in mapping.fields.items():
            if name not in shape.names:
                raise MonitorError(_unknown_field(name, shape.names))
            self._add(name, source)
        if isinstance(mapping.classes, str):
            self._add(_CLASSES, mapping.classes)
        self._classes = None if isinstance(mapping.classes, str) else list(map(as_text, mapping.classes))
        self._outputs = [field.name for field in self._fields if field.name in _OUTPUTS and field.origin]
        self._origins = {field.name: field.origin for field in self._fields}

    def read(self, message: Message) -> list[Any]:
        """An item for each of the message's rows that passes the filters."""
        by_row = []
        for each in self._filters:
            found = each.path.find(message)
            if type(found) is Rows or found is ROW_NUMBER:
                by_row.append((each, found))
                continue
            try:
                if not each.passes(found):
                    return []
            except Refusal as refusal:
                return [unread(refusal)]
        cells = [path.find(message) for path in self._paths]
        cells.append(message[self._base])
        if not by_row and Rows not in map(type, cells) and ROW_NUMBER not in cells:
            return [self._event(cells)]
        return self._rows(cells, by_row)

    def _rows(self, cells: list[Any], by_row: list[tuple[_Filter, Any]]) -> list[Any]:
        shared = [cell for cell in (*cells[:-1], self._standard(cells[-1])) if type(cell) is not Rows]
        cells = [*(found for _, found in by_row), *cells]
        lengths = {len(cell) for cell in cells if type(cell) is Rows}
        if len(lengths) > 1:
            return [Unread("malformed", f"the lists of rows differ in length: {sorted(lengths)}")]
        count = lengths.pop() if lengths else 1
        if count > 1 and count * len(repr(shared)) > self._most_repeated:
            return [Unread("too_large", f"its {count:,} rows share fields too long to repeat in each")]
        items = []
        for row in zip(*(_spread(cell, count) for cell in cells), strict=True):
            try:
                if not by_row or all(
                    each.passes(found) for (each, _), found in zip(by_row, row, strict=False)
                ):
                    items.append(self._event(row[len(by_row) :]))
            except Refusal as refusal:
                items.append(unread(refusal))
        return items

    def _event(self, cells: Sequence[Any]) -> Any:
        """One row's item, from what each path found and, last, the base."""
        base = cells[-1]
        plain = self._standard(base)
        refusal = None
        for name, place, combine, origin in self._fields:
            try:
                plain[name] = combine(cells[place]) if combine else _plain(cells[place.start])
            except Refusal as error:
                plain[name] = None
                refusal = refusal or Refusal(error.reason, f"`{name}` at {origin}: {error.message}")
        try:
            self._finish(plain, base, refusal)
        except Refusal as error:
            # With no base there is no telling whether the record would have named a model.
            return (
                self._shape.salvage(error, plain)
                if type(base) is dict or plain.get("model")
                else unread(error)
            )
        return self._shape.convert(plain)

    def _standard(self, base: object) -> dict[str, Any]:
        """The fields that are not mapped, and are there under their own names."""
        if type(base) is not dict or base.keys().isdisjoint(self._unmapped):
            return {}
        return {name: base[name] for name in self._shape.names if name in base and name in self._unmapped}

    def _finish(self, plain: dict[str, Any], base: object, refusal: Refusal | None) -> None:
        lacks_output = 0 < len(self._outputs) == list(map(plain.get, self._outputs)).count(None)
        if refusal or lacks_output or plain.get("id") is None:
            if isinstance(base, Refusal):
                raise Refusal(base.reason, base.message)
            if base is None:
                raise Refusal("null_value", f"there is nothing at `{self._base_text}`")
            if not isinstance(base, dict) and "id" not in self._origins:
                raise Refusal("wrong_type", f"`{self._base_text}` is {brief(base)}, not an object")
            name = self._outputs[0] if lacks_output else "id"
            raise refusal or Refusal(
                "missing_field", f"no `{name}` at {self._origins.get(name) or f'`{name}`'}"
            )
        vector = plain.get("probabilities")
        if vector is not None and type(vector) is not dict and "probabilities" in self._shape.names:
            classes = _class_names(plain[_CLASSES]) if self._classes is None else self._classes
            plain["probabilities"] = _by_class(vector, classes)

    def _add(self, name: str, source: FieldSource) -> None:
        paths = paths_of(source)
        place = slice(len(self._paths), len(self._paths) + len(paths))
        self._paths += [Path(path, self._base) for path in paths]
        origin = ", ".join(f"`{path}`" for path in paths if path)
        self._fields.append(_Field(name, place, _combiner(name, source), origin))


def is_flat(mapping: Mapping) -> bool:
    """Whether records are JSON under the standard names, which needs no `Mapper`."""
    plain = mapping.format == "json" and mapping.base == "$value"
    return plain and not (mapping.fields or mapping.where or mapping.unless or mapping.classes)


def _combiner(name: str, source: FieldSource) -> Callable[[Sequence[Any]], object] | None:
    if isinstance(source, str):
        return None
    if not isinstance(source, Computed):
        if name in _LISTS:
            return lambda cells: values if None not in (values := list(map(_plain, cells))) else None
        return lambda cells: joined_id(parts) if all(parts := list(map(_part, cells))) else None
    if source.template is None:
        return lambda _: source.value
    pattern = "{}".join(parse_template(source.template)[1])
    return lambda cells: pattern.format(*parts) if all(parts := list(map(_part, cells))) else None


def _spread(cell: Any, count: int) -> Sequence[Any]:
    if type(cell) is not Rows:
        return range(count) if cell is ROW_NUMBER else [cell] * count
    return [row if value is ROW_NUMBER else value for row, value in enumerate(cell)]


def _plain(value: Any) -> Any:
    """What a path found, as JSON would hold it. Raises it if it is a `Refusal`."""
    if type(value) is Refusal:
        raise Refusal(value.reason, value.message)
    if type(value) is not bytes:
        return value
    try:
        return value.decode()
    except UnicodeError:
        raise Refusal("malformed", f"{brief(value)} is not UTF-8 text") from None


def _part(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, list | dict):
        raise Refusal("wrong_type", f"must be text or a number, not {brief(value)}")
    return as_text(value)


def _texts(values: Scalar | tuple[Scalar, ...]) -> frozenset[str]:
    return frozenset(map(as_text, values if isinstance(values, tuple) else [values]))


def _class_names(found: object) -> list[str]:
    if not isinstance(found, list) or any(isinstance(each, list | dict) for each in found):
        raise Refusal("missing_field", f"`classes` leads to {brief(found)}, not to a list of classes")
    return list(map(as_text, found))


def _by_class(vector: Any, classes: list[str]) -> dict[str, Any]:
    if not classes:
        raise Refusal(
            "wrong_type", f"`probabilities` is {brief(vector)}: declare `classes` to give their order"
        )
    values = vector if isinstance(vector, list) else [vector]
    if len(values) == 1 and len(classes) == 2:
        values = [_complement(values[0]), values[0]]
    table = dict(zip(classes, values, strict=False))
    if not len(table) == len(classes) == len(values):
        raise Refusal(
            "malformed", f"{len(values):,} probabilities for {len(set(classes)):,} distinct `classes`"
        )
    return table


def _complement(probability: Any) -> float:
    """The other class's share. If the probability is unsound, that is the one to be named later."""
    try:
        number = float(probability)
    except (ValueError, TypeError, OverflowError):
        return 0.0
    return 1 - number if 0 <= number <= 1 else 0.0


def _unknown_field(name: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    advice = f"did you mean `{close[0]}`?" if close else f"they are {', '.join(known)}"
    return f"`fields.{name}` is no field of this kind of event, nor in a `segment_by` or `identity`: {advice}"
