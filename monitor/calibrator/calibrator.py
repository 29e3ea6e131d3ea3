"""`Calibrator`: its settings, and its methods for whole arrays."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from monitor.calibrator.arrays import Job, Predictions, Results
from monitor.calibrator.core import STREAM, Class, Core
from monitor.calibrator.single import OneAtATime
from monitor.config.calibration import CalibrationSettings
from monitor.config.load import from_plain
from monitor.config.types import Duration
from monitor.errors import MonitorError
from monitor.records import Floats, Ints
from monitor.state import codec
from monitor.stats.calibration.schedule import delayed_order
from monitor.stats.steps import ISSUE, LEARN
from monitor.views.calibration import CalibrationView

_FORMAT = 1


class Calibrator(OneAtATime):
    """Conformal intervals or sets for one stream of predictions, whose labels may come late.

    It runs the daemon's own compiled code and takes a model's calibration settings by the same names.
    `classes` names the columns of `probabilities`: by default 0, 1, 2, ... It is not thread-safe.

    >>> calibrator = Calibrator(coverage=0.9, method="split").fit([0.0] * 9, range(1, 10))
    >>> issued = calibrator.predict_one(100.0)
    >>> issued
    Issued(threshold=9.0, lower=91.0, upper=109.0, width=18.0, classes=None)
    >>> calibrator.update_one(issued, 104.0)
    True
    """

    def __init__(
        self,
        coverage: float | Sequence[float] = 0.9,
        *,
        classes: Sequence[Class] | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        if "calibration_file" in settings:
            raise MonitorError("a Calibrator reads no `calibration_file`: give the held-out data to `fit`")
        try:
            plain = msgspec.to_builtins({"coverage": coverage, **settings}, enc_hook=_plain)
        except TypeError as error:
            raise MonitorError(f"bad calibration setting: {error}") from None
        self._given = plain
        super().__init__(Core(from_plain(plain, CalibrationSettings), classes, seed))

    def fit(
        self,
        prediction: ArrayLike | None = None,
        label: ArrayLike | None = None,
        *,
        std: ArrayLike | None = None,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from held-out examples, as from a calibration file. All of them become the baseline."""
        job = Job(
            self._core, Predictions(prediction, std, lower, upper, weight, probabilities), _needed(label)
        )
        job.run(np.arange(job.count), LEARN, 0)
        return self

    def predict(
        self,
        prediction: ArrayLike | None = None,
        *,
        std: ArrayLike | None = None,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> Results:
        """Intervals or sets under the thresholds now in force. Keep the result for `update`."""
        self._core.require_time(time is not None)
        job = Job(self._core, Predictions(prediction, std, lower, upper, weight, probabilities), None, time)
        return job.run(np.arange(job.count), ISSUE, job.count)

    def update(self, issued: Results, label: ArrayLike, *, time: ArrayLike | None = None) -> Floats:
        """Learn the labels of earlier predictions. Gives 1 where covered, 0 where not, NaN where warming."""
        if issued.tickets is None:
            raise MonitorError("`update` takes the result of `predict`, or some rows of it")
        self._core.require_time(time is not None)
        job = Job(self._core, issued.tickets, _needed(label), label_time=time)
        return job.run(-1 - np.arange(job.count), ISSUE, job.count).covered

    def run(
        self,
        prediction: ArrayLike | None = None,
        label: ArrayLike | None = None,
        *,
        std: ArrayLike | None = None,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        delay: int = 0,
        time: ArrayLike | None = None,
        label_time: ArrayLike | None = None,
    ) -> Results:
        """Play a history: each prediction in turn, and each label when it came.

        A label comes after `delay` further predictions, or else at its `label_time`.
        """
        if (time is None) != (label_time is None) or (delay and time is not None) or delay < 0:
            raise MonitorError("give a `delay` of 0 or more, or else both `time` and `label_time`")
        self._core.require_time(time is not None)
        given = Predictions(prediction, std, lower, upper, weight, probabilities)
        job = Job(self._core, given, _needed(label), time, label_time)
        if time is None:
            delay = min(int(delay), job.count)
            return job.run(delayed_order(job.count, delay), ISSUE, delay)
        return job.run(_timed_order(job.time, job.label_time), ISSUE, job.count)

    @property
    def threshold(self) -> float | None:
        """q̂ at the first target. None while warming, or if each class has its own."""
        return self.view().targets[0].threshold

    def view(self) -> CalibrationView:
        """Thresholds, coverage and widths, for every target and class."""
        return self._core.calibration.view(STREAM)

    def rebaseline(self) -> None:
        """Take the next window of predictions as the baseline."""
        self._core.calibration.rebaseline(STREAM)

    def dump(self) -> bytes:
        """The whole state, for `load`. What was issued before it can still be given to `update`."""
        core = self._core
        own = [self._given, core.classes, core.seed, core.examples, core.needs]
        return codec.encode({"format": _FORMAT, "own": own, "stream": core.calibration.dump(STREAM)})

    @classmethod
    def load(cls, data: bytes) -> Self:
        try:
            saved = codec.decode(data)
            if saved["format"] != _FORMAT:
                raise ValueError(f"its format is {saved['format']}, and this version reads {_FORMAT}")
            settings, classes, seed, examples, needs = saved["own"]
        except (msgspec.DecodeError, ValueError, KeyError, TypeError) as error:
            raise MonitorError(f"this is not what `Calibrator.dump` gives: {error}") from None
        calibrator = cls(classes=classes, seed=seed, **settings)
        core = calibrator._core
        core.examples, core.needs = examples, needs
        core.calibration.close(STREAM)
        core.calibration.load(STREAM, core.settings, saved["stream"], seed=seed)
        return calibrator

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        """So that `copy.deepcopy` and joblib work: the buffers that compiled code holds cannot be copied."""
        return type(self).load, (self.dump(),)


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Duration):
        return float(value)
    raise TypeError(f"{value!r} is not a number or text")


def _needed(label: ArrayLike | None) -> ArrayLike:
    if label is None:
        raise MonitorError("`label` is missing")
    return label


def _timed_order(time: Floats, label_time: Floats) -> Ints:
    """By time, and predictions first, as the daemon merges its topics."""
    if (early := np.flatnonzero(label_time < time)).size:
        raise MonitorError(f"`label_time` is before `time` at {early[0]}")
    events = np.argsort(np.concatenate([time, label_time]), kind="stable")
    return np.where(events < len(time), events, len(time) - 1 - events)
