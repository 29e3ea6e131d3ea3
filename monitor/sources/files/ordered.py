"""The events of one file or two, in the order in which the daemon would have met them."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.events.batch import ACCEPTED, PREDICTION, Batch
from monitor.sources.files.rows import UNTIMED, Findings
from monitor.sources.files.sorting import Events, Sorter, join_events
from monitor.sources.files.tables import (
    LabelsFile,
    PredictionsFile,
    Progress,
    check_mapped,
    only,
    refuse_empty,
)


class FileEvents:
    """Reads and sorts on entry; iterating then gives batches ordered by (time, predictions first, key).

    >>> with FileEvents(Path("flights.csv.gz"), Settings()) as events:  # doctest: +SKIP
    ...     for batch in events: ...
    """

    def __init__(
        self, path: Path, settings: Settings, labels: Path | None = None, progress: Progress = lambda *_: None
    ) -> None:
        self._path, self._settings, self._labels, self._progress = path, settings, labels, progress
        self._scratch = contextlib.ExitStack()
        self.findings = Findings()
        self._file = PredictionsFile(path, settings, self.findings, labelled=labels is None)

    def __enter__(self) -> "FileEvents":
        with contextlib.ExitStack() as self._scratch:
            self._sorter = Sorter(_by_time, self._scratch.enter_context(tempfile.TemporaryFile()))
            self._read_predictions()
            layouts = [self._file.layout]
            if self._labels:
                file = LabelsFile(self._labels, self._settings, self.findings)
                self._read_labels(file)
                check_mapped(self._settings.replay.label_columns, file.layout)
                layouts.append(file.layout)
                if "score" not in file.layout.found:
                    self._file.check_substance()
            check_mapped(self._settings.replay.columns, *layouts)
            self._scratch = self._scratch.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.close()

    def __len__(self) -> int:
        return self._sorter.count

    def __iter__(self) -> Iterator[Batch]:
        latest = 0.0
        for events in self._sorter:
            # What has no usable time sorts last, and takes the last time there is.
            times = events.batch.rows["time"]
            timed = int(times.searchsorted(UNTIMED))
            latest = times[timed - 1] if timed else latest
            times[timed:] = latest
            if len(events):
                yield events.batch

    @property
    def timed(self) -> bool:
        """False if the file has no times, so that each row's number stands for its time."""
        return self._file.timed

    def _read_predictions(self) -> None:
        first, usable = None, False
        for events, labels, labelled in self._file.parts(self._progress):
            first = first or events
            usable |= not events.batch.rows["reason"].all()
            self._sorter.add(events)
            if labels and labelled is not None:
                self._sorter.add(only(labels, labelled))
        if not usable:
            raise refuse_empty(self._path, first)

    def _read_labels(self, file: LabelsFile) -> None:
        with tempfile.TemporaryFile() as scratch:
            untimed = Sorter(_by_id, scratch)
            for events in file.parts(self._progress):
                if "label_time" in file.layout.found and not self.timed:
                    raise MonitorError(
                        f"{self._labels} has times and {self._path} has none: "
                        "name its column with `--column time=NAME`"
                    )
                lacking = (events.batch.rows["time"] == UNTIMED) & (events.batch.rows["reason"] == ACCEPTED)
                self._sorter.add(only(events, ~lacking))
                untimed.add(only(events, lacking))
            if untimed.count:
                for events in self._sorter:
                    rows = events.batch.rows
                    untimed.add(only(events, (rows["kind"] == PREDICTION) & (rows["time"] != UNTIMED)))
                for labels in _delayed(untimed, self._settings.replay.label_delay or 0.0):
                    self._sorter.add(labels)


def _by_time(events: Events) -> Sequence[NDArray[Any]]:
    rows = events.batch.rows
    keys = rows["key"].copy()
    kind_then_key = (rows["kind"].astype(np.int64) << 62) + (keys >> 2) + 2**61
    return rows["time"].copy(), kind_then_key, keys, events.ties


def _by_id(events: Events) -> Sequence[NDArray[Any]]:
    rows = events.batch.rows
    return rows["key"], rows["key_high"] & (2**63 - 1), rows["kind"], rows["time"]


def _delayed(by_id: Sorter, delay: float) -> Iterator[Events]:
    """Give each label the time of the last prediction with its id, plus `delay`."""
    carried: list[Events] = []
    for part in filter(len, by_id):
        events = join_events([*carried, part])
        rows = events.batch.rows
        predicted = rows["kind"] == PREDICTION
        last = np.maximum.accumulate(np.where(predicted, np.arange(len(rows)), 0))
        carried = [events.take(last[-1:])] if predicted[last[-1]] else []
        same = (rows["key"] == rows["key"][last]) & (rows["key_high"] == rows["key_high"][last])
        np.copyto(rows["time"], rows["time"][last] + delay, where=same & predicted[last])
        yield events.take(np.flatnonzero(~predicted))
