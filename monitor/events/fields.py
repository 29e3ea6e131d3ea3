"""What a mapping's fields and filters make of the values that their paths find."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from monitor.config.inputs import Computed, FieldSource, Scalar
from monitor.config.paths import parse_template
from monitor.events.faults import Refusal, brief
from monitor.events.message import ROW_NUMBER, Column, Path, Rows
from monitor.events.validation import as_text, joined_id

Verdict = bool | Refusal  # whether a filter lets an event pass, or why it cannot tell

_LISTS = ("probabilities", "served_set", "label")  # several paths make a list here, and one name elsewhere


class Field(NamedTuple):
    name: str
    cells: slice  # which of a row's values are its own
    combine: Callable[[Sequence[Any]], object] | None  # None for a single path
    origin: str

    def values(self, columns: list[Column], refusals: dict[int, Refusal]) -> Column:
        """None where the value is unsound, with the reason in `refusals` unless the row has one."""
        own = columns[self.cells]
        if not own:
            return [self.combine and self.combine(())] * len(columns[-1])
        if not self.combine and {bytes, Refusal}.isdisjoint(map(type, own[0])):
            return own[0]
        values: Column = []
        for cell in zip(*own, strict=True) if self.combine else own[0]:
            try:
                values.append((self.combine or _plain)(cell))
            except Refusal as error:
                refusals.setdefault(
                    len(values), Refusal(error.reason, f"`{self.name}` at {self.origin}: {error.message}")
                )
                values.append(None)
        return values


class Filter:
    def __init__(self, path: Path, values: Scalar | tuple[Scalar, ...], keep: bool) -> None:
        """`keep` is whether a match keeps the event or leaves it out."""
        self.path, self._keep = path, keep
        self._values = frozenset(map(as_text, values if isinstance(values, tuple) else [values]))

    def judge(self, column: Column) -> list[Verdict]:
        if set(map(type, column)) <= {str, bytes, type(None)}:  # few distinct values, and none that equal 1
            return list(map(functools.cache(self._verdict), column))
        return list(map(self._verdict, column))

    def _verdict(self, value: object) -> Verdict:
        if type(value) is Rows or value is ROW_NUMBER:
            return True  # until the rows are known
        try:
            value = _plain(value)
        except Refusal as refusal:
            return refusal.bare()
        return (not isinstance(value, list | dict) and as_text(value) in self._values) == self._keep


def combiner(name: str, source: FieldSource) -> Callable[[Sequence[Any]], object] | None:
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


def class_names(found: object) -> list[str]:
    if not isinstance(found, list) or any(isinstance(each, list | dict) for each in found):
        raise Refusal("missing_field", f"`classes` leads to {brief(found)}, not to a list of classes")
    return list(map(as_text, found))


def by_class(vector: Any, classes: list[str]) -> dict[str, Any]:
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


def _plain(value: Any) -> Any:
    """What a path found, as JSON would hold it. Raises it if it is a `Refusal`."""
    if type(value) is Refusal:
        raise value.bare()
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
