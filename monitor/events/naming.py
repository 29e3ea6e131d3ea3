"""Which model, version and segment each row belongs to."""

from typing import Any, NamedTuple

import numpy as np

from monitor.config.settings import EngineSettings
from monitor.events import validation
from monitor.events.batch import PREDICTION, Context, Event
from monitor.events.faults import Faults, Refusal
from monitor.events.grouping import factorize
from monitor.events.shapes import Columns
from monitor.records import Ints, Records

_REMEMBERED = 20_000
_SCALAR = (str, int, float, type(None))
_NOT_A_NAME = object()  # stands for a list or object where a name should be


class _Named(NamedTuple):
    context: Context
    variant: int = 0
    refusal: tuple[str, str] | None = None


class Namer:
    """Works out each distinct combination of names once, however many rows and batches share it."""

    def __init__(self, settings: EngineSettings, kind: int, source: str, own_fields: tuple[str, ...]) -> None:
        self._settings, self._kind = settings, kind
        self.nameless = Context() if kind == PREDICTION else Context(source=source)
        self._fields = tuple(dict.fromkeys(("model", "version", *own_fields)))
        self._known: dict[tuple[Any, ...], _Named] = {}

    def assign(self, rows: Records[Event], columns: Columns, faults: Faults) -> list[Context]:
        """Fill in `context` and `variant`, and return the contexts."""
        codes, keys = self._combinations(columns, len(rows))
        named = [self._known.get(key) or self._learn(key) for key in keys]
        contexts, variants, refusals = zip(*named, strict=True)
        if any(variants):
            rows["variant"] = np.array(variants, np.int64)[codes]
        if any(refusals):
            faults.add_groups(codes, {code: each for code, each in enumerate(refusals) if each})
        if len(contexts) == 1:
            return list(contexts)
        merged, distinct = factorize(contexts)
        rows["context"] = merged[codes]
        return distinct

    def _combinations(self, columns: Columns, count: int) -> tuple[Ints, list[tuple[Any, ...]]]:
        names = [_names(columns[field]) if field in columns else [None] for field in self._fields]
        varying = [column for column in names if len(column) > 1]
        if not varying:
            return np.zeros(count, np.int64), [tuple(column[0] for column in names)]
        return factorize(zip(*(each if len(each) > 1 else each * count for each in names), strict=True))

    def _learn(self, key: tuple[Any, ...]) -> _Named:
        named = self._name({field: value or "" for field, value in zip(self._fields, key, strict=True)})
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        if all(len(value) <= self._settings.limits.name_length for value in key if isinstance(value, str)):
            self._known[key] = named
        return named

    def _name(self, values: dict[str, Any]) -> _Named:
        limits, context = self._settings.limits, self.nameless
        try:
            validation.check_name("`model`", values["model"], limits)
            if self._kind != PREDICTION:
                return _Named(context._replace(model=values["model"]))
            values["model"] = values["model"] or validation.DEFAULT_MODEL
            context, model = Context(values["model"]), self._settings.model(values["model"])
            for field in (*model.segment_by, *model.identity):
                if values[field] is _NOT_A_NAME:
                    raise Refusal(
                        "wrong_type", f"`{field}` must be text or a number, not a list or an object"
                    )
            segment = validation.segment_name([values[field] for field in model.segment_by])
            validation.check_name("`version`", values["version"], limits)
            validation.check_name(f"the segment (`{'`, `'.join(model.segment_by)}`)", segment, limits)
        except Refusal as refusal:
            return _Named(context, refusal=(refusal.reason, refusal.message))
        variant = validation.variant_of([values[field] for field in model.identity])
        return _Named(Context(context.model, version=values["version"], segment=segment), variant)


def _names(column: list[Any]) -> list[Any]:
    """The column as text; a single item if all are the same."""
    first = column[0]
    if isinstance(first, str) and first == column[-1] and column.count(first) == len(column):
        return [first]
    types = set(map(type, column))
    if types <= {str, type(None)}:
        return column
    if types == {int}:
        return list(map(str, column))
    # Not left as they are, because `1 == 1.0 == True` would make a row's name depend on its neighbours.
    return [validation.as_text(each) if isinstance(each, _SCALAR) else _NOT_A_NAME for each in column]
