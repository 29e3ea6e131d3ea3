"""From a chunk's rows to checked predictions."""

import numpy as np

from monitor.config.settings import Settings
from monitor.events import validation
from monitor.events.batch import (
    PREDICTION,
    Batch,
    Context,
    Event,
    blank_rows,
)
from monitor.events.faults import Faults
from monitor.events.naming import Namer
from monitor.events.sets import set_classes, set_lists
from monitor.records import Bools, Floats, Records
from monitor.sources.files import values
from monitor.sources.files.chunk import Chunk
from monitor.sources.files.layout import CLASS, own_fields
from monitor.sources.files.numbers import NumberReader
from monitor.sources.files.rows import UNTIMED, Findings, finished, id_notes
from monitor.sources.files.sorting import Events

_MOST_SPELLINGS = 100_000


class PredictionReader:
    """Reads the chunks of one file, in order."""

    def __init__(self, settings: Settings, findings: Findings, numbers: NumberReader) -> None:
        self._settings, self._findings, self._limits = settings, findings, settings.limits
        self._numbers = numbers
        self._own_fields = own_fields(settings)
        self._namer = Namer(settings, PREDICTION, "", self._own_fields)
        self._count = 0

    def read(self, chunk: Chunk, *, timed: bool, named: bool) -> Events:
        """Unless the file is `timed` and `named`, a row's number stands for its time and its id."""
        classes = _class_fields(chunk)
        self._findings.sets |= bool(classes) or "probabilities" in chunk or "served_set" in chunk
        self._findings.points |= "prediction" in chunk or "lower" in chunk
        self._numbers.settle(
            chunk, [*validation.PREDICTION_NUMBERS, *classes, *self._findings.numeric_labels]
        )
        rows, faults = blank_rows(chunk.count), Faults()
        places = range(self._count + 1, self._count + chunk.count + 1)
        self._count += chunk.count
        ids = chunk.texts("id") if named else list(map(str, places))
        validation.set_ids(rows, ids, self._limits, faults)
        names = {name: chunk.names(name) for name in ("model", "version", *self._own_fields) if name in chunk}
        names["model"] = [name or self._settings.replay.model for name in names.get("model", [""])]
        contexts = self._namer.assign(rows, names, faults)
        if timed:
            times = values.read_times(chunk, "time", self._settings, self._numbers, faults)
        else:
            times = np.arange(places.start, places.stop, 1.0)
        faults.add_all(np.isnan(times), "missing_field", lambda _: "`time` is empty")
        rows["time"] = np.where(np.isnan(times), UNTIMED, times)

        tokens = np.empty(0, np.int64)
        if "served_set" in chunk:
            served = values.read_served_sets(chunk.names("served_set"), faults)
            tokens = set_lists(rows, "served_set", served, self._limits, faults)
        probabilities, contexts = self._set_probabilities(chunk, classes, rows, contexts, faults)
        listing = np.array([bool(each.classes) for each in contexts])
        of_classes = (rows["token_count"] >= 0) | listing[rows["context"]]
        self._set_numbers(chunk, rows, of_classes, faults)
        return finished(chunk, Batch(rows, contexts, probabilities, tokens, id_notes(ids)), faults)

    def _set_numbers(self, chunk: Chunk, rows: Records[Event], of_classes: Bools, faults: Faults) -> None:
        fields = [name for name in validation.PREDICTION_NUMBERS if name in chunk]
        for name, numbers in zip(fields, self._numbers.read(chunk, fields), strict=True):
            if name == "prediction":  # beside probabilities it may name the likeliest class
                numbers = numbers._replace(
                    words={r: w for r, w in numbers.words.items() if not of_classes[r]}
                )
            values.store_numbers(rows, name, numbers, faults)
        validation.check_served(rows, faults)

    def _set_probabilities(
        self, chunk: Chunk, classes: list[str], rows: Records[Event], contexts: list[Context], faults: Faults
    ) -> tuple[Floats, list[Context]]:
        if "probabilities" in chunk:
            texts = chunk.names("probabilities")
            found = values.probabilities_from_texts(texts, self._settings.replay.classes, faults)
        elif classes:
            names = [name.removeprefix(CLASS) for name in classes]
            columns = dict(zip(names, self._numbers.read(chunk, classes), strict=True))
            found = values.probabilities_from_columns(columns, faults)
        else:
            return np.empty(0), contexts
        for listing in found.listings:
            if len(self._findings.classes) < _MOST_SPELLINGS:
                self._findings.classes.update(dict.fromkeys(listing))
        return set_classes(rows, *found, contexts, self._limits, faults)


def _class_fields(chunk: Chunk) -> list[str]:
    """A lone column such as `p_value` beside a point prediction is not a class."""
    classes = [name for name in chunk.fields if name.startswith(CLASS)]
    return [] if len(classes) == 1 and ("prediction" in chunk or "lower" in chunk) else classes
