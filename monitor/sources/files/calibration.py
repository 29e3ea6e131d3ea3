"""Held-out predictions with their labels, for a model to start warm from."""

import logging
from pathlib import Path

import msgspec
import numpy as np

from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.events.batch import ACCEPTED, Batch, Fault, concatenate
from monitor.sources.files.rows import Findings
from monitor.sources.files.sorting import join_events
from monitor.sources.files.tables import PredictionsFile

log = logging.getLogger(__name__)


def read_warm_starts(settings: Settings) -> dict[str, Batch]:
    """The rows of each model's `calibration_file`; those of `[defaults]` are under ""."""
    files = {
        name: model.calibration_file for name, model in {"": settings.defaults, **settings.models}.items()
    }
    return {name: read_calibration(path, settings, name) for name, path in files.items() if path}


def read_calibration(path: Path, settings: Settings, model: str) -> Batch:
    """Each labelled prediction's row, then its label's, oldest prediction first."""
    own = msgspec.structs.replace(settings, defaults=settings.model(model), models={})
    file = PredictionsFile(path, own, Findings(), labelled=True)
    predictions, labels, faults = [], [], []
    for events, answers, labelled in file.parts(lambda *_: None, segmented=False):
        if answers is None or labelled is None:
            faults += events.batch.notes.tolist()
            continue
        refused = events.batch.rows["reason"] != ACCEPTED
        sound = ~refused & (answers.batch.rows["reason"] == ACCEPTED)
        faults += np.where(refused, events.batch.notes, answers.batch.notes)[labelled & ~sound].tolist()
        predictions.append(events.take(np.flatnonzero(labelled & sound)))
        labels.append(answers.batch.take(np.flatnonzero(labelled & sound)))
    _report(path, model, sum(map(len, labels)), faults)

    joined = join_events(predictions)
    rows = joined.batch.rows
    order = np.lexsort((joined.ties, rows["key"], rows["time"]))
    order = order[_belonging(path, joined.batch, model or settings.replay.model)[order]]
    return concatenate([joined.batch, *labels]).take(np.column_stack([order, order + len(rows)]).ravel())


def _report(path: Path, model: str, usable: int, faults: list[Fault]) -> None:
    first = f" The first is {faults[0].origin}: {faults[0].message}" if faults else ""
    if not usable:
        raise MonitorError(f"the calibration file {path} has no usable row with a `label`.{first}")
    if faults:
        left_out = f"Left out {len(faults):,} of {usable + len(faults):,} rows of the calibration file {path}"
        log.warning(f"{left_out}, which may bias its threshold.{first}", extra={"model": model})


def _belonging(path: Path, batch: Batch, model: str) -> np.typing.NDArray[np.bool_]:
    """A file of one model serves under any name. From a file of several, each takes its own rows."""
    names = {context.model for context in batch.contexts}
    if len(names) > 1 and model not in names:
        raise MonitorError(f"the calibration file {path} has several models, and none is {model!r}")
    mine = np.array([len(names) == 1 or context.model == model for context in batch.contexts])
    return np.take(mine, batch.rows["context"])
