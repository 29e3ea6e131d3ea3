"""The series behind the page's charts, in bounded memory."""

import math

import numpy as np

from monitor.records import Floats, Saved
from monitor.views.snapshot import ModelView, Snapshot

# A point stands for one sample or for several merged ones. How each column merges:
_MEANS = (
    "time",
    "adaptive",
    "served",
    "frozen",
    "width",
    "frozen_width",
    "threshold",
    "lower_threshold",
    "frozen_threshold",
    "alpha",
)
_PEAKS = ("evidence", "prediction_evidence", "alarms")  # the last is a running total
COLUMNS = (*_MEANS, *_PEAKS, "samples")

# Models share this many points, within limits for each: 29 MB in all at 2,000 models.
SHARED_POINTS, FEWEST_POINTS, MOST_POINTS = 100_000, 120, 1500

# Before this many predictions, one stray time can be a model's clock, and would stretch its charts for good.
_SETTLED_CLOCK = 10

_NO_POINTS = np.empty((0, len(COLUMNS)))


class History:
    """Each model's gauges against its event time.

    The newest points are kept as sampled, and older ones are merged ever more coarsely, back to the first.
    One thread may add while others read: arrays are replaced, never changed.
    """

    def __init__(self, saved: Saved | None = None) -> None:
        self._points: dict[str, Floats] = {}
        if saved:
            self._points = {
                name: _conformed(rows, saved["columns"]) for name, rows in saved["points"].items()
            }

    def add(self, snapshot: Snapshot) -> None:
        """Sample every model, and forget those that are gone."""
        room = min(max(SHARED_POINTS // max(len(snapshot.models), 1), FEWEST_POINTS), MOST_POINTS)
        self._points = {
            model.name: _extended(self._points.get(model.name, _NO_POINTS), model, room)
            for model in snapshot.models
            if model.pending + model.predictions.get("matched", 0) >= _SETTLED_CLOCK
        }

    def series(self, model: str) -> dict[str, Floats]:
        """A model's columns, in rising time. A gauge that did not exist is NaN."""
        return dict(zip(COLUMNS, self._points.get(model, _NO_POINTS).T, strict=True))

    def dump(self) -> Saved:
        return {"columns": COLUMNS, "points": self._points}


def _conformed(rows: Floats, columns: list[str]) -> Floats:
    saved = dict(zip(columns, rows.T, strict=True))
    return np.column_stack([saved.get(name, np.full(len(rows), math.nan)) for name in COLUMNS])


def _extended(points: Floats, model: ModelView, room: int) -> Floats:
    # A clock that stood still overwrites its last point, and one that went back overwrites what lay ahead.
    earlier = points[: points[:, 0].searchsorted(model.time)]
    points = np.concatenate((earlier, _sample(model)))
    while len(points) > room:
        points = _thinned(points)
    return points


def _sample(model: ModelView) -> Floats:
    calibration, tests = model.streams[0].calibration, model.streams[0].alerts
    gauges: list[float | None] = [None] * (len(_MEANS) - 1)
    if not calibration.warming:
        target = calibration.targets[0]
        recent = {name: coverage.recent for name, coverage in target.intervals.items()}
        gauges = [recent.get("adaptive"), recent.get("served"), recent.get("frozen")]
        gauges += [target.width, target.frozen_width]
        gauges += [target.threshold, target.lower_threshold, target.frozen_threshold, target.alpha]
    peaks = (tests.evidence, tests.prediction_evidence, tests.alarms)
    return np.array([(model.time, *gauges, *peaks, 1)], np.float64)  # numpy reads None as NaN


def _thinned(points: Floats) -> Floats:
    """An eighth fewer. Spacing tends to the square root of age. The first and the newest points stay."""
    times, eighth = points[:, 0], len(points) // 8
    firsts = np.arange(1, len(points) - eighth - 1, 2)  # of pairs that do not overlap
    crowding = (times[firsts + 2] - times[firsts - 1]) / np.sqrt(times[-1] - times[firsts])
    absorbed = firsts[np.argsort(crowding, kind="stable")[:eighth]] + 1
    starts = np.delete(np.arange(len(points)), absorbed)

    values, peaks, samples = np.split(points, (len(_MEANS), -1), axis=1)
    known = np.isfinite(values)
    shares = np.where(known, samples / samples.sum(), 0.0)
    with np.errstate(invalid="ignore"):  # 0 / 0 where no sample had the gauge
        means = np.add.reduceat(np.where(known, values, 0.0) * shares, starts) / np.add.reduceat(
            shares, starts
        )
    merged = np.hstack((means, np.fmax.reduceat(peaks, starts), np.add.reduceat(samples, starts)))
    alone = np.diff(starts, append=len(points)) == 1
    merged[alone] = points[starts[alone]]  # bit for bit, so that a clock that stands still finds its point
    return merged
