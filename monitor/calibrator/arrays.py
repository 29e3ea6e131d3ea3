"""Whole arrays through the stream, a cache-sized chunk of steps at a time."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from monitor.calibrator.core import STREAM, Core, checked, label_token
from monitor.errors import MonitorError
from monitor.events.batch import blank_rows, class_token
from monitor.records import Bools, Floats, Ints, zeros
from monitor.stats.calibration import schedule
from monitor.stats.calibration.schedule import Columns, Layout
from monitor.stats.steps import ISSUE, NEEDS_CLASS, NEEDS_SET, OUTCOME, STEP

_CHUNK_WORDS = 2**19
_NO_NUMBERS, _NO_TOKENS = np.empty(0), np.empty(0, np.int64)


@dataclass(frozen=True, slots=True)
class Results:
    """A row for each prediction, at the first target. NaN stands for "none": warming, or no label yet."""

    threshold: Floats
    lower: Floats  # NaN also for an empty interval
    upper: Floats
    width: Floats  # or the set's size
    covered: Floats  # 1 or 0, so `np.nanmean` gives the coverage
    frozen_covered: Floats  # the same under the baseline's threshold
    sets: Bools | None  # a column for each class; all false while warming
    tickets: Floats | None = field(repr=False)  # from `predict`, for `update`

    def __len__(self) -> int:
        return len(self.width)

    def __getitem__(self, rows: slice | ArrayLike) -> "Results":
        """Some of the predictions: those whose labels have come, for `update`."""
        columns = (getattr(self, name) for name in self.__slots__)
        return Results(*(None if column is None else column[rows] for column in columns))  # type: ignore[arg-type]


class Predictions(NamedTuple):
    """As the user gave them."""

    prediction: ArrayLike | None = None
    std: ArrayLike | None = None
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None
    weight: ArrayLike | None = None
    probabilities: ArrayLike | None = None


class Job:
    """Checked inputs, which `run` takes through the stream in a given order."""

    def __init__(
        self,
        core: Core,
        given: Predictions | Floats,
        label: ArrayLike | None,
        time: ArrayLike | None = None,
        label_time: ArrayLike | None = None,
    ) -> None:
        """`given` is new predictions, or the tickets of earlier ones."""
        self._core = core
        self._tickets = None if isinstance(given, Predictions) else given
        given = given if isinstance(given, Predictions) else Predictions()
        named = dict(zip(given._fields, given, strict=True))
        named |= {"label": label, "time": time, "label_time": label_time, "issued": self._tickets}
        self.count = _common_length(named)
        numbers = [checked(name, values) for name, values in zip(given._fields[:-1], given, strict=False)]
        self._probabilities = checked("probabilities", given.probabilities, 2)
        self.time, self.label_time = checked("time", time), checked("label_time", label_time)
        if self._tickets is None:
            self._form = core.form(
                [values is not None for values in given[:-1]], self._probabilities.shape[1]
            )
        else:
            self._form = core.label_form()._replace(ticket_size=self._tickets.shape[1])
        labels, tokens, self._members, self._counts = _labels(core, label)
        self._columns = Columns._make([*numbers, self.time, labels, self.label_time, tokens, _NO_TOKENS])

    def run(self, order: Ints, action: int, in_flight: int) -> Results:
        """A ticket must last until `in_flight` later predictions have been made."""
        core, size, classes = self._core, self._form.ticket_size, self._probabilities.shape[1]
        chunk = max(1, min(len(order), _CHUNK_WORDS // max(size, 256)))
        ring = 1 << (in_flight + chunk).bit_length()
        end = min(ring, self.count) * size
        words = np.zeros(end + len(self._members))
        words[end:].view(np.int64)[:] = self._members
        if self._tickets is not None:
            words[:end] = self._tickets.reshape(-1)
        columns = self._columns._replace(members_at=self._counts + end)
        layout = Layout(action, core.examples, classes, size, ring)
        rows, steps, outcomes = blank_rows(chunk), zeros(STEP, chunk), zeros(OUTCOME, chunk)
        inputs = self._form.inputs._replace(rows=rows, probabilities=self._probabilities.reshape(-1))
        results = np.empty((schedule.FROZEN_COVERED + 1, self.count))
        gives_sets = self._form.needs in (NEEDS_CLASS, NEEDS_SET) and classes and action == ISSUE
        sets = np.zeros((self.count, classes), bool) if gives_sets else None
        unused = outcomes.copy()
        for start in range(0, len(order), chunk):
            part = order[start : start + chunk]
            schedule.lay_out(part, columns, layout, rows, steps)
            core.calibration.advance(inputs, steps[: len(part)], words, outcomes, unused)
            schedule.collect(part, outcomes, results)
            if sets is not None:
                issues = part >= 0
                tickets_at = steps["ticket_at"][: len(part)][issues]
                counts, numbers = core.calibration.members(
                    words, tickets_at, np.full(len(tickets_at), STREAM)
                )
                sets[np.repeat(part[issues], np.maximum(counts, 0)), numbers] = True
        core.examples += self.count if self._tickets is None else 0
        tickets = words[:end].reshape(-1, size) if len(order) == self.count <= in_flight else None
        return Results(*results, sets, tickets)  # type: ignore[call-arg]


def _common_length(named: dict[str, ArrayLike | None]) -> int:
    try:
        lengths = {name: len(values) for name, values in named.items() if values is not None}  # type: ignore[arg-type]
    except TypeError:
        raise MonitorError("expected arrays; `predict_one` and `update_one` take single values") from None
    if len(set(lengths.values())) != 1:
        raise MonitorError(f"expected arrays of one length, but got {lengths or 'none'}")
    return max(lengths.values())


def _labels(core: Core, label: ArrayLike | None) -> tuple[Floats, Ints, Ints, Ints]:
    """As numbers, as classes, or as sets: their tokens end to end, and where each set starts."""
    if label is None or core.needs not in (NEEDS_CLASS, NEEDS_SET):
        return checked("label", label), _NO_TOKENS, _NO_TOKENS, _NO_TOKENS
    array = np.asarray(label)
    if core.needs == NEEDS_SET and array.shape[1:] == (len(core.classes),):
        if not np.isin(array, (0, 1)).all():
            raise MonitorError("a multi-label `label` has a 0 or 1 for each class")
        tokens = np.array([class_token(each) for each in core.classes], np.int64)
        starts = np.concatenate([[0], np.cumsum(np.count_nonzero(array, axis=1))])
        return _NO_NUMBERS, _NO_TOKENS, tokens[np.nonzero(array)[1]], starts
    if array.ndim != 1:
        raise MonitorError(f"`label` must have one class for each prediction, not the shape {array.shape}")
    values = array.tolist()
    known = {value: label_token(value) for value in set(values)}
    return (
        _NO_NUMBERS,
        np.fromiter(map(known.__getitem__, values), np.int64, len(values)),
        _NO_TOKENS,
        _NO_TOKENS,
    )
