"""A predictions file and a labels file as events, in the file's order, once their columns are checked."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.events.batch import LABEL, PREDICTION
from monitor.events.faults import brief
from monitor.records import Bools
from monitor.sources.files.chunk import Chunk
from monitor.sources.files.formats import read_chunks
from monitor.sources.files.labels import LabelReader
from monitor.sources.files.layout import CLASS, Layout, label_layout, prediction_layout
from monitor.sources.files.numbers import NumberReader
from monitor.sources.files.predictions import PredictionReader
from monitor.sources.files.rows import Findings, broken_lines
from monitor.sources.files.sorting import Events

Progress = Callable[[str, float | None], None]  # what is being done, and the share finished, if known

_NAME_IT = "Name yours with `--column {}=NAME` (`replay.columns`)."
_SUBSTANCE = ("prediction", "lower", "probabilities", "served_lower", "served_set")


class Part(NamedTuple):
    events: Events
    labels: Events | None = None  # row for row
    labelled: Bools | None = None


class PredictionsFile:
    def __init__(self, path: Path, settings: Settings, findings: Findings, *, labelled: bool) -> None:
        self._path, self._settings, self._labelled = path, settings, labelled
        numbers = NumberReader(settings.replay.decimal)  # one, since a file has one decimal mark
        self._predictions = PredictionReader(settings, findings, numbers)
        self._labels = LabelReader(settings, findings, numbers)
        self.layout = prediction_layout(path, settings, labelled=labelled)
        self.timed = self._named = False
        self._models: set[str] = set()  # those met, with "" for all that take the defaults

    def parts(self, progress: Progress, *, segmented: bool = True) -> Iterator[Part]:
        for number, chunk in enumerate(read_chunks(self._path, self.layout, self._settings)):
            if number == 0:
                self._check_columns(chunk)
            if chunk.broken:
                yield Part(broken_lines(chunk, PREDICTION))
            if chunk.count:
                events = self._predictions.read(chunk, timed=self.timed, named=self._named)
                listed = self._settings.models
                self._models.update(
                    each.model if each.model in listed else "" for each in events.batch.contexts
                )
                yield (
                    Part(events, *self._labels.read_beside(chunk, events)) if self._labelled else Part(events)
                )
            if segmented and chunk.all_columns:
                self._check_named_columns()
            progress(f"Reading {self._path.name}", chunk.done)
        if segmented:
            self._check_named_columns()

    def check_substance(self) -> None:
        """Unless their labels bring ready scores, predictions need more than an id."""
        found = self.layout.found
        classes = [name for name in found if name.startswith(CLASS)]
        if len(classes) < 2 and not any(name in found for name in _SUBSTANCE):
            lone = "For one probability, give `--column probabilities=NAME --classes NEGATIVE,POSITIVE`."
            remedy = lone if classes else _NAME_IT.format("prediction")
            raise self.layout.lacks("`prediction`, nor a `p_<class>` for each class", remedy)

    def _check_columns(self, chunk: Chunk) -> None:
        layout = self.layout
        if not layout.names:
            return  # no line could be parsed, which their rejections will say
        self.timed, self._named = "time" in chunk, "id" in chunk
        if self._labelled and "score" not in chunk:
            self.check_substance()
        if not self.timed and "label_time" in chunk:
            raise layout.lacks("`time` to go with `label_time`", _NAME_IT.format("time"))
        if not self._named and not self._labelled:
            raise layout.lacks("`id` to join the labels on", _NAME_IT.format("id"))

    def _check_named_columns(self) -> None:
        for model in sorted(self._models):
            settings = self._settings.model(model)
            for purpose, fields in (("segment by", settings.segment_by), ("identify by", settings.identity)):
                for field in fields:
                    if field not in self.layout.found and field != "model":
                        raise self.layout.lacks(f"{brief(field)} to {purpose}", "")


class LabelsFile:
    def __init__(self, path: Path, settings: Settings, findings: Findings) -> None:
        self._path, self._settings = path, settings
        self._reader = LabelReader(settings, findings, NumberReader(settings.replay.decimal))
        self.layout = label_layout(path, settings)

    def parts(self, progress: Progress) -> Iterator[Events]:
        for number, chunk in enumerate(read_chunks(self._path, self.layout, self._settings)):
            if number == 0 and self.layout.names and "id" not in chunk:
                raise self.layout.lacks(
                    "`id`", "Name yours with `--label-column id=NAME` (`replay.label_columns`)."
                )
            if chunk.broken:
                yield broken_lines(chunk, LABEL)
            if chunk.count:
                yield only(*self._reader.read(chunk))
            progress(f"Reading {self._path.name}", chunk.done)
        if "label" not in self.layout.found and "score" not in self.layout.found:
            raise self.layout.lacks("`label`", _NAME_IT.format("label"))


def only(events: Events, wanted: Bools) -> Events:
    return events if wanted.all() else events.take(wanted.nonzero()[0])


def check_mapped(columns: dict[str, str], *layouts: Layout) -> None:
    """A column that the user named must exist, or a misspelling would pass for an absent field."""
    for field, name in columns.items():
        if not any(name in layout.found.values() for layout in layouts):
            raise layouts[0].lacks(f"{brief(name)}, which is given for `{field}`", "")


def refuse_empty(path: Path, events: Events | None) -> MonitorError:
    if events is None:
        return MonitorError(f"{path} has no rows")
    fault = events.batch.notes[0]
    return MonitorError(f"no row of {path} can be used. {fault.origin}: {fault.message}")
