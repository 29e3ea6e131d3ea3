"""One event at a time through the stream, with as little Python around it as will do."""

import struct
from collections.abc import Iterable
from math import nan
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from monitor.calibrator.core import STREAM, Class, Core, Form, checked, label_token
from monitor.errors import MonitorError
from monitor.events.batch import EVENT
from monitor.records import field_offset, zeros
from monitor.stats.calibration.schedule import stepper
from monitor.stats.calibration.scores import LARGEST
from monitor.stats.steps import ISSUE, NEEDS_CLASS, NEEDS_SET, NO_STREAM, OUTCOME, SCORE, STEP


class Issued(msgspec.Struct, gc=False):
    """One prediction's interval or set, at the first target. Keep it for `update_one`."""

    threshold: float  # NaN while warming, like the three below
    lower: float  # NaN also for a set or an empty interval
    upper: float
    width: float  # or the set's size
    ticket: bytes
    classes: tuple[Class, ...] | None = None  # the set

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in self.__struct_fields__ if name != "ticket")
        return f"Issued({', '.join(shown)})"


def _fields(dtype: np.dtype[Any], *names: str) -> struct.Struct:
    """Reads or writes these fields of a row in one call. Writing zeroes whatever lies between them."""
    code, at = "=", 0
    for name in names:
        kind, offset = dtype[name], field_offset(dtype, name)
        code += f"{offset - at}x{'q' if kind == np.int64 else kind.char}"
        at = offset + kind.itemsize
    return struct.Struct(code)


_write_row = _fields(EVENT, "prediction", "spread", "lower", "upper", "weight").pack_into
_write_step = _fields(
    STEP, "now", "key", "label", "token", "score", "tokens_at", "token_count", "segment", "action"
).pack_into
_read_issued = _fields(OUTCOME, "threshold", "lower", "upper", "width").unpack_from
_VERDICT_AT = field_offset(OUTCOME, "adaptive")
_VERDICTS = (None, False, True)


class OneAtATime:
    """`Calibrator`'s methods for single events."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._timeless = not core.settings.window_age
        self._steps, self._outcomes = zeros(STEP, 1), zeros(OUTCOME, 2)
        self._step, self._outcome = _bytes_of(self._steps), _bytes_of(self._outcomes)
        self._memory = core.calibration.memory
        self._shape: object = None  # which inputs the last prediction had
        self._state: object = None  # the arrays that the stepper holds
        self._words = np.zeros(0)

    def predict_one(
        self,
        prediction: float | None = None,
        *,
        std: float | None = None,
        lower: float | None = None,
        upper: float | None = None,
        probabilities: ArrayLike | None = None,
        weight: float | None = None,
        time: float | None = None,
    ) -> Issued:
        """The interval or set for one prediction. `probabilities` are in the order of `classes`."""
        core = self._core
        others = std is lower is upper is probabilities is weight is time is None
        if others and self._shape is True and type(prediction) in _FLOATS and abs(prediction) <= LARGEST:  # type: ignore[arg-type]
            _write_row(self._row, 0, prediction, nan, nan, nan, nan)
            now = 0.0
        else:
            now = self._take(prediction, std, lower, upper, weight, probabilities, time)
        _write_step(self._step, 0, now, core.examples, nan, 0, nan, 0, -1, NO_STREAM, ISSUE)
        core.examples += 1
        if self._state is not self._memory.state or not self._advance():
            self._advance_slowly()
        issued = Issued(*_read_issued(self._outcome), self._ticket.tobytes())  # type: ignore[call-arg]
        if probabilities is not None and core.needs & (NEEDS_CLASS | NEEDS_SET):
            counts, numbers = core.calibration.members(self._words, _FIRST, _FIRST + STREAM)
            issued.classes = None if counts[0] < 0 else tuple(map(core.classes.__getitem__, numbers.tolist()))
        return issued

    def update_one(
        self, issued: Issued, label: Class | Iterable[Class], *, time: float | None = None
    ) -> bool | None:
        """Learn a prediction's label, once, at any later time. Says if it was covered; None if warming."""
        ticket, needs = issued.ticket, self._core.needs
        now = 0.0 if time is None and self._timeless else self._time(time)
        if len(ticket) > 8 * len(self._words):
            if not len(self._words):  # a label comes first, as after `load`
                self._adopt(self._core.label_form())
            self._make_room(len(ticket) // 8)
        if needs & (NEEDS_CLASS | NEEDS_SET):
            self._take_classes(label, now, len(ticket) // 8)
        else:
            if not (type(label) in _FLOATS and abs(label) <= LARGEST):  # type: ignore[arg-type]
                label = _number("label", label)
            _write_step(self._step, 0, now, 0, label, 0, label, 0, -1, NO_STREAM, SCORE)
        self._buffer[: len(ticket)] = ticket
        if self._state is not self._memory.state or not self._advance():
            self._advance_slowly()
        return _VERDICTS[self._outcome[_VERDICT_AT]]

    def _take(
        self,
        prediction: float | None,
        std: float | None,
        lower: float | None,
        upper: float | None,
        weight: float | None,
        probabilities: ArrayLike | None,
        time: float | None,
    ) -> float:
        """Check any kind of prediction and write its row. Gives its time."""
        given = {"prediction": prediction, "std": std, "lower": lower, "upper": upper, "weight": weight}
        numbers = [nan if value is None else _number(name, value) for name, value in given.items()]
        values, now = checked("probabilities", probabilities), self._time(time)
        present = [value is not None for value in given.values()]
        plain = present == [True, False, False, False, False] and not len(values) and self._timeless
        shape = plain or (present, len(values))
        if shape != self._shape:
            self._adopt(self._core.form(present, len(values)))
            self._shape = shape
        _write_row(self._row, 0, *numbers)
        self._inputs.probabilities[:] = values
        return now

    def _adopt(self, form: Form) -> None:
        self._inputs, self._size, _ = form
        self._row = _bytes_of(self._inputs.rows)
        self._make_room(self._size)

    def _take_classes(self, label: Class | Iterable[Class], now: float, at: int) -> None:
        if self._core.needs == NEEDS_SET and isinstance(label, Iterable) and not isinstance(label, str):
            tokens = sorted(set(map(label_token, label)))
            if at + len(tokens) > len(self._words):
                self._make_room(at + len(tokens))
            self._words.view(np.int64)[at : at + len(tokens)] = tokens
            _write_step(self._step, 0, now, 0, nan, 0, nan, at, len(tokens), NO_STREAM, SCORE)
        else:
            _write_step(self._step, 0, now, 0, nan, label_token(label), nan, 0, -1, NO_STREAM, SCORE)

    def _time(self, time: float | None) -> float:
        self._core.require_time(time is not None)
        return 0.0 if time is None else _number("time", time)

    def _make_room(self, words: int) -> None:
        self._words, self._state = np.zeros(max(words, len(self._words))), None
        self._buffer = _bytes_of(self._words)
        self._ticket = self._buffer[: 8 * self._size]

    def _advance_slowly(self) -> None:
        """Let the stream move or grow its arrays if it must, and hand them to a new stepper."""
        words, outcomes = self._words, self._outcomes
        self._core.calibration.advance(self._inputs, self._steps, words, outcomes[:1], outcomes[1:])
        lent = self._memory.state, self._inputs, self._steps, words, words.view(np.int64), outcomes
        # The stepper only borrows its arrays, so they are kept for as long as it is.
        self._advance, self._lent, self._state = stepper(*lent).__next__, lent, lent[0]


_FLOATS = {float, np.float64}
_FIRST = np.zeros(1, np.int64)


def _bytes_of(array: Any) -> memoryview:
    return memoryview(array.view(np.uint8))


def _number(name: str, value: Any) -> float:
    if type(value) in _FLOATS and 0.0 <= value <= LARGEST:
        return float(value)
    if np.ndim(value):
        raise MonitorError(f"`{name}` must be one number; `predict` and `update` take arrays")
    return float(checked(name, [value])[0])
