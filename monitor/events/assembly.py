"""From typed items to a checked `Batch`. Every JSON, Avro, flat or mapped record ends here."""

import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from monitor.config.settings import Settings
from monitor.events import classes, sets, validation
from monitor.events.batch import EVENT, PREDICTION, Batch, Context, Event, blank_rows, empty_batch
from monitor.events.faults import Faults, brief
from monitor.events.grouping import factorize
from monitor.events.naming import Namer
from monitor.events.shapes import Columns, Shape, Unread
from monitor.events.times import TimeReader, in_range
from monitor.records import Bools, Floats, Ints, Records

_BLANK = bytearray(np.asarray(blank_rows(1)).tobytes())  # repeating bytes is the quickest way to fill rows


class Assembler:
    """Builds batches of one kind of event."""

    def __init__(self, settings: Settings, kind: int, source: str, time_format: str | None = None) -> None:
        self.shape = Shape(settings, kind)
        self._kind, self._limits = kind, settings.limits
        self._namer = Namer(settings, kind, source, self.shape.own_fields)
        self._times = TimeReader(settings.timezone, time_format)

    def assemble(
        self,
        items: list[Any],
        suspects: Iterable[int],
        received: float,
        stamps: Callable[[], Floats] | None,
        locate: Callable[[int], tuple[str, str]],
    ) -> Batch:
        """A row an item. `suspects` has the position of every `Unread`; `stamps` gives the records' times."""
        if not items:
            return empty_batch()
        faults = Faults()
        unread = {row: items[row] for row in suspects if isinstance(items[row], Unread)}
        for row, item in unread.items():
            faults.add(row, item.reason, item.message)
        columns = self.shape.columns(items, unread)
        rows = cast("Records[Event]", np.frombuffer(_BLANK * len(items), EVENT))
        rows["kind"] = self._kind

        ids = _id_texts(columns.get("id", [""] * len(items)))
        validation.set_ids(rows, ids, self._limits, faults)
        contexts = self._namer.assign(rows, columns, faults)
        self._set_times(rows, columns, received, stamps, faults)
        probabilities = np.empty(0)
        if self._kind == PREDICTION:
            tokens = self._set_predictions(rows, columns, faults)
            if "probabilities" in columns:
                probabilities, contexts = self._set_classes(rows, columns["probabilities"], contexts, faults)
        else:
            tokens = self._set_labels(rows, columns, faults)

        notes = np.fromiter(ids, object, len(ids))
        if faults.found:
            faults.mark(rows, notes, locate)
            contexts = self._disown(
                rows, contexts, [row for row, item in unread.items() if item.model is None]
            )
        return Batch(rows, contexts, probabilities, tokens, notes, received)

    def _set_times(
        self,
        rows: Records[Event],
        columns: Columns,
        received: float,
        stamps: Callable[[], Floats] | None,
        faults: Faults,
    ) -> None:
        times = (
            self._times.read(columns["time"], faults) if "time" in columns else np.full(len(rows), math.nan)
        )
        absent = np.isnan(times)
        if np.count_nonzero(absent):
            fallback = received if stamps is None else np.where(in_range(given := stamps()), given, received)
            times = np.where(absent, fallback, times)
        impossible = times > received + self._limits.future
        if received and np.count_nonzero(impossible):
            times[impossible] = received
            rows["retimed"] = impossible
        rows["time"] = times

    def _set_predictions(self, rows: Records[Event], columns: Columns, faults: Faults) -> Ints:
        if "prediction" in columns:
            columns["prediction"] = _point_predictions(columns, faults)
        for field in validation.PREDICTION_NUMBERS:
            if field in columns:
                validation.set_numbers(rows, field, *_numbers(columns[field]), faults)
        if "served_lower" in columns or "served_upper" in columns:
            validation.check_served(rows, faults)
        return sets.set_lists(rows, "served_set", columns.get("served_set", []), self._limits, faults)

    def _set_classes(
        self, rows: Records[Event], column: list[Any], contexts: list[Context], faults: Faults
    ) -> tuple[Floats, list[Context]]:
        codes, listings, values, written = classes.flatten(column, self.shape.expected_classes)
        found = sets.set_classes(rows, codes, listings, values, contexts, self._limits, faults)
        self.shape.expect(written if any(listings) else (), len(rows))
        return found

    def _set_labels(self, rows: Records[Event], columns: Columns, faults: Faults) -> Ints:
        labels = columns.get("label", [])
        types = set(map(type, labels))
        if types & {float, bool}:
            numeric = labels if not types & {str, list} else _only(labels, float | bool)
            validation.set_numeric_labels(rows, *_numbers(numeric), faults)
        if str in types:
            sets.set_text_labels(rows, labels if types == {str} else _only(labels, str))
        members = sets.set_lists(rows, "label", labels if list in types else [], self._limits, faults)
        if "score" in columns:
            validation.set_numbers(rows, "score", *_numbers(columns["score"]), faults)
        validation.check_labelled(rows, faults)
        return members

    def _disown(self, rows: Records[Event], contexts: list[Context], nameless: list[int]) -> list[Context]:
        """Records too broken to name a model must not count against the default one."""
        if not nameless:
            return contexts
        rows["context"][nameless] = len(contexts)
        contexts = [*contexts, self._namer.nameless]
        used = np.flatnonzero(np.bincount(rows["context"]))
        moved = np.zeros(len(contexts), np.int64)
        moved[used], kept = factorize(contexts[position] for position in used.tolist())
        rows["context"] = moved[rows["context"]]
        return kept


def _id_texts(column: list[Any]) -> list[str]:
    with contextlib.suppress(TypeError):
        "".join(column)  # the quickest test that all are text
        return column
    return list(map(validation.as_text if None in column else str, column))


def _numbers(column: list[Any]) -> tuple[Floats, Bools | bool]:
    """Floats and nulls as an array, and which were not null."""
    values = np.fromiter(column, np.float64, len(column))
    if not np.count_nonzero(np.isnan(values)):
        return values, True
    return values, np.fromiter(map(operator.is_not, column, itertools.repeat(None)), np.bool_, len(column))


def _point_predictions(columns: Columns, faults: Faults) -> list[Any]:
    """`prediction` as floats and nulls. A class is let pass beside probabilities or a served set."""
    column = columns["prediction"]
    if set(map(type, column)) <= {float, type(None)}:
        return column
    beside = [columns[field] for field in ("probabilities", "served_set") if field in columns]
    numbers = _only(column, float)
    for row, value in enumerate(column):
        if value is None or numbers[row] is not None or any(other[row] is not None for other in beside):
            continue
        try:
            numbers[row] = float(value if isinstance(value, str) else "")
        except ValueError:
            faults.add(row, "wrong_type", f"`prediction` must be a number, not {brief(value)}")
    return numbers


def _only(column: list[Any], wanted: Any) -> list[Any]:
    return [value if isinstance(value, wanted) else None for value in column]
