"""The one stream behind a `Calibrator`, and the checks on what it is given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from monitor.config.calibration import CalibrationSettings
from monitor.config.inputs import Limits
from monitor.errors import MonitorError
from monitor.events.batch import Batch, Context, blank_rows, class_token
from monitor.records import Floats
from monitor.stats.calibration import Calibration
from monitor.stats.calibration.kernel import Inputs
from monitor.stats.calibration.scores import LARGEST
from monitor.stats.steps import NEEDS_SCORE

STREAM = 0
Class = str | int | float

# The least and the most that each input may be. Others lie within ±LARGEST.
_RANGES = {"std": (0.0, LARGEST), "weight": (0.0, LARGEST), "probabilities": (0.0, 1.0 + 1e-6)}
_FIELDS = ("prediction", "spread", "lower", "upper", "weight")


class Form(NamedTuple):
    """What follows from which inputs a prediction has."""

    inputs: Inputs  # with one row
    ticket_size: int
    needs: int


class Core:
    def __init__(self, settings: CalibrationSettings, classes: Sequence[Class] | None, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.classes = () if classes is None else tuple(np.asarray(classes, object).tolist())
        self.calibration = Calibration(Limits(classes=2**31))
        self.calibration.open(STREAM, settings, seed=seed)
        self.examples = 0  # numbers the predictions, for their random draws
        self.needs = 0  # of a label; known from the first prediction

    def form(self, present: Sequence[bool], classes: int) -> Form:
        """Admit a prediction that has these of `_FIELDS`, and this many probabilities."""
        if classes and not self.classes:
            self.classes = tuple(range(classes))
        if classes and classes != len(self.classes):
            raise MonitorError(f"{classes} probabilities were given for {len(self.classes)} classes")
        rows = blank_rows(1)
        for name, has in zip(_FIELDS, present, strict=True):
            if has:
                rows[name] = 0.0
        context = Context(classes=tuple(map(str, self.classes[:classes])))
        batch = Batch(rows, [context], np.zeros(classes), np.empty(0, np.int64), np.empty(1, object))
        sizes, needs, faults = self.calibration.admit(batch, np.array([STREAM], np.int32))
        if faults:
            raise MonitorError(f"this prediction cannot be used: {faults[0]}")
        self.needs = int(needs[0])
        return Form(self.calibration.inputs(batch), int(sizes[0]), self.needs)

    def label_form(self) -> Form:
        """For labels alone: that of a prediction which fits the score in use, whichever that is."""
        valued = self.needs != NEEDS_SCORE
        return self.form([valued] * len(_FIELDS), len(self.classes) * valued)

    def require_time(self, given: bool) -> None:
        if self.settings.window_age and not given:
            raise MonitorError("`window_age` needs the time of each prediction and label")


def checked(name: str, values: ArrayLike | None, dimensions: int = 1) -> Floats:
    """`values` as the one kind of array that the compiled code takes; empty for None."""
    if values is None:
        return np.empty((0,) * dimensions)
    try:
        array: Floats = np.require(values, np.float64, ("C", "W", "E"))
    except (TypeError, ValueError) as error:
        raise MonitorError(f"`{name}` must be numbers: {error}") from None
    if array.ndim != dimensions:
        raise MonitorError(f"`{name}` must have {dimensions} dimension(s), not the shape {array.shape}")
    least, most = _RANGES.get(name, (-LARGEST, LARGEST))
    if array.size and not (least <= array.min() and array.max() <= most):
        at = np.argwhere(~((least <= array) & (array <= most)))[0]
        raise MonitorError(
            f"`{name}` must be from {least:g} to {most:g}, but is {array[tuple(at)]} at {at[0]}"
        )
    return array


def label_token(value: object) -> int:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float) or value != value:
        raise MonitorError(f"a class is text or a number, not {value!r}")
    return class_token(value)
