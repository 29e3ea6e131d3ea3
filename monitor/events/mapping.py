"""From a message in any envelope to events under the standard field names."""

import difflib
import itertools
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from monitor.config.inputs import FieldSource, Limits, Mapping, paths_of
from monitor.errors import MonitorError
from monitor.events.faults import Refusal, brief
from monitor.events.fields import Field, Filter, Verdict, by_class, class_names, combiner
from monitor.events.message import ROW_NUMBER, Column, Messages, Path, Rows, kept, too_long_to_repeat
from monitor.events.shapes import Shape, Unread, row_of, unread
from monitor.events.validation import as_text

_OUTPUTS = ("prediction", "probabilities", "lower", "upper", "served_set")
_CLASSES = "$classes"
_AT_ONCE = 256  # rows that are converted together: one bad row slows them all, and all are copied as text


class Mapper:
    """One entry of the settings: its filters and fields."""

    def __init__(self, mapping: Mapping, shape: Shape, limits: Limits) -> None:
        self._shape, self._limits = shape, limits
        self._unmapped = frozenset(shape.names) - mapping.fields.keys()
        self._base_text = mapping.base
        self._base = mapping.base if mapping.base == "$value" else Path(mapping.base)
        filters = [
            Filter(Path(path, self._base), values, keep)
            for keep, table in ((True, mapping.where), (False, mapping.unless))
            for path, values in table.items()
        ]
        # Those that need no parsing go first.
        self._filters = sorted(filters, key=lambda each: not each.path.text.startswith(("$headers", "$key")))
        self._paths: list[Path] = []
        self._fields: list[Field] = []
        for name, source in mapping.fields.items():
            if name not in shape.names:
                raise MonitorError(_unknown_field(name, shape.names))
            self._add(name, source)
        if isinstance(mapping.classes, str):
            self._add(_CLASSES, mapping.classes)
        self._classes = None if isinstance(mapping.classes, str) else list(map(as_text, mapping.classes))
        self._outputs = [field.name for field in self._fields if field.name in _OUTPUTS and field.origin]
        self._origins = {field.name: field.origin for field in self._fields}

    def read(self, messages: Messages) -> tuple[list[Any], list[int]]:
        """An item for each row that passes the filters, and its record's place. A record's rows keep their
        order, but the records may not."""
        refused: dict[int, Unread] = {}  # whole records, by place
        for each in self._filters:
            verdicts = each.judge(messages[each.path])
            refused |= _refused(messages.places, verdicts)
            messages = messages.part([verdict is True for verdict in verdicts])
        places, columns, verdicts = self._rows(messages, refused)
        if not all(verdicts):
            places, verdicts, *columns = (kept(column, verdicts) for column in (places, verdicts, *columns))
        items = self._events(columns)
        for row, item in _refused(range(len(items)), verdicts).items():
            items[row] = item
        return [*items, *refused.values()], [*places, *refused]

    def _rows(
        self, messages: Messages, refused: dict[int, Unread]
    ) -> tuple[Sequence[int], list[Column], list[Verdict]]:
        """By row: its record's place, what each path and the base found, and the filters' verdict.

        A record that cannot be cut into rows goes to `refused`.
        """
        columns = [messages[path] for path in (*self._paths, self._base)]
        judged = {each: messages[each.path] for each in self._filters if _by_row(messages[each.path])}
        if not judged and not any(map(_by_row, columns)):
            return messages.places, columns, [True] * len(messages.places)
        found = [self._count_rows(cells) for cells in zip(*columns, *judged.values(), strict=True)]
        refused |= _refused(messages.places, found)
        counts = [count if isinstance(count, int) else 0 for count in found]
        verdicts: list[Verdict] = [True] * sum(counts)
        for each, column in judged.items():
            later = each.judge(_spread(column, counts))
            verdicts = [new if old is True else old for old, new in zip(verdicts, later, strict=True)]
        return _spread(messages.places, counts), [_spread(column, counts) for column in columns], verdicts

    def _count_rows(self, cells: Sequence[Any]) -> int | Refusal:
        lengths = {len(cell) for cell in cells if type(cell) is Rows}
        if len(lengths) > 1:
            return Refusal("malformed", f"the lists of rows differ in length: {sorted(lengths)}")
        count = lengths.pop() if lengths else 1
        if count <= 1:
            return count
        *found, base = cells[: len(self._paths) + 1]
        shared = [cell for cell in (*found, self._standard([base])) if type(cell) is not Rows]
        return too_long_to_repeat(shared, count, self._limits) or count

    def _events(self, columns: list[Column]) -> list[Any]:
        """Each row's item, from what each path found and, last, the base."""
        bases, refusals = columns[-1], dict[int, Refusal]()
        fields = {"id": [None] * len(bases)} | self._standard(bases)
        for field in self._fields:
            fields[field.name] = field.values(columns, refusals)
        unfinished = {}
        if doubtful := self._doubtful(fields, refusals):
            fields = {name: column.copy() for name, column in fields.items()}  # other entries share them
        for row in doubtful:
            plain = row_of(fields, row)
            try:
                self._finish(plain, bases[row], refusals.get(row))
            except Refusal as error:
                # With no base there is no telling whether the record would have named a model.
                named = type(bases[row]) is dict or plain.get("model")
                unfinished[row] = self._shape.salvage(error, plain) if named else unread(error)
                plain = dict.fromkeys(plain)
            for name, value in plain.items():
                fields[name][row] = value
        items = []
        for first in range(0, len(bases), _AT_ONCE):
            some = {name: column[first : first + _AT_ONCE] for name, column in fields.items()}
            items += self._shape.convert_all(some)
        for row, item in unfinished.items():
            items[row] = item
        return items

    def _standard(self, bases: Column) -> dict[str, Column]:
        """The fields that are not mapped, and are there under their own names."""
        objects = [base if type(base) is dict else {} for base in bases]
        # A message is the base of each of its rows, and may have as many keys as rows.
        others = map(operator.is_not, objects, [None, *objects])
        present = self._unmapped.intersection(itertools.chain.from_iterable(kept(objects, others)))
        return {name: [each.get(name) for each in objects] for name in self._shape.names if name in present}

    def _doubtful(self, fields: dict[str, Column], refusals: dict[int, Refusal]) -> Collection[int]:
        """The rows for which `_finish` may have work."""
        if not set(map(type, fields.get("probabilities", ()))) <= {dict, type(None)}:
            return range(len(fields["id"]))
        needed = (fields[name] for name in ("id", *self._outputs[:1]) if None in fields[name])
        return {*refusals, *(row for column in needed for row, value in enumerate(column) if value is None)}

    def _finish(self, plain: dict[str, Any], base: object, refusal: Refusal | None) -> None:
        lacks_output = 0 < len(self._outputs) == list(map(plain.get, self._outputs)).count(None)
        if refusal or lacks_output or plain.get("id") is None:
            if isinstance(base, Refusal):
                raise base.bare()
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
            classes = class_names(plain[_CLASSES]) if self._classes is None else self._classes
            plain["probabilities"] = by_class(vector, classes)

    def _add(self, name: str, source: FieldSource) -> None:
        paths = paths_of(source)
        place = slice(len(self._paths), len(self._paths) + len(paths))
        self._paths += [Path(path, self._base) for path in paths]
        origin = ", ".join(f"`{path}`" for path in paths if path)
        self._fields.append(Field(name, place, combiner(name, source), origin))


def is_flat(mapping: Mapping) -> bool:
    """Whether records are JSON under the standard names, which needs no `Mapper`."""
    plain = mapping.format == "json" and mapping.base == "$value"
    return plain and not (mapping.fields or mapping.where or mapping.unless or mapping.classes)


def _refused(places: Iterable[int], verdicts: Sequence[object]) -> dict[int, Unread]:
    if Refusal not in map(type, verdicts):
        return {}
    return {
        place: unread(each) for place, each in zip(places, verdicts, strict=True) if isinstance(each, Refusal)
    }


def _by_row(column: Column) -> bool:
    return not {Rows, type(ROW_NUMBER)}.isdisjoint(map(type, column))


def _spread(column: Sequence[Any], counts: list[int]) -> Column:
    """From a value for each record to one for each row."""
    spread: Column = []
    for cell, count in zip(column, counts, strict=True):
        if type(cell) is not Rows:
            spread += range(count) if cell is ROW_NUMBER else [cell] * count
        elif count:
            spread += [row if value is ROW_NUMBER else value for row, value in enumerate(cell)]
    return spread


def _unknown_field(name: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    advice = f"did you mean `{close[0]}`?" if close else f"they are {', '.join(known)}"
    return f"`fields.{name}` is no field of this kind of event, nor in a `segment_by` or `identity`: {advice}"
