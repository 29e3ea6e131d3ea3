"""From a chunk's rows to checked events. An event that has no usable time gets `UNTIMED`."""

import math
from dataclasses import dataclass, field

import numpy as np

from monitor.config.settings import Settings
from monitor.events import validation
from monitor.events.batch import (
    LABEL,
    PREDICTION,
    REASONS,
    Batch,
    Context,
    Event,
    blank_rows,
    class_token,
    hash_ids,
    hash_text,
)
from monitor.events.faults import Faults, brief
from monitor.events.grouping import factorize
from monitor.events.naming import Namer
from monitor.events.sets import set_classes, set_lists, set_text_labels
from monitor.records import Bools, Floats, Ints, Records
from monitor.sources.files import values
from monitor.sources.files.chunk import Chunk
from monitor.sources.files.layout import CLASS, own_fields
from monitor.sources.files.numbers import ABSENT, NumberReader
from monitor.sources.files.sorting import Events

UNTIMED = math.inf
_MOST_SPELLINGS = 100_000
_STRANGERS = 3


@dataclass
class Findings:
    """What the predictions tell about how to read their labels."""

    sets: bool = False  # some predictions are of classes, so a label need not be a number
    points: bool = False  # some are of numbers
    classes: dict[str, None] = field(default_factory=dict)
    delayed: int = 0  # labels that had no time
    strangers: set[str] = field(default_factory=set)  # the first few labels that name no class


class RowReader:
    """Reads the chunks of one file, in order."""

    def __init__(self, settings: Settings, findings: Findings) -> None:
        self._settings, self._findings, self._limits = settings, findings, settings.limits
        self._numbers = NumberReader(settings.replay.decimal)
        self._own_fields = own_fields(settings)
        self._namers = [
            Namer(settings, PREDICTION, "", self._own_fields),
            Namer(settings, LABEL, "default", ()),
        ]
        self._count = 0

    def predictions(self, chunk: Chunk, *, timed: bool, named: bool) -> Events:
        """Unless the file is `timed` and `named`, a row's number stands for its time and its id."""
        classes = _class_fields(chunk)
        self._findings.sets |= bool(classes) or "probabilities" in chunk or "served_set" in chunk
        self._findings.points |= "prediction" in chunk or "lower" in chunk
        self._settle(chunk, [*validation.PREDICTION_NUMBERS, *classes])
        rows, faults = blank_rows(chunk.count), Faults()
        places = range(self._count + 1, self._count + chunk.count + 1)
        self._count += chunk.count
        ids = chunk.texts("id") if named else list(map(str, places))
        validation.set_ids(rows, ids, self._limits, faults)
        names = {name: chunk.names(name) for name in ("model", "version", *self._own_fields) if name in chunk}
        names["model"] = [name or self._settings.replay.model for name in names.get("model", [""])]
        contexts = self._namers[PREDICTION].assign(rows, names, faults)
        times = self._times(chunk, "time", faults) if timed else np.arange(places.start, places.stop, 1.0)
        faults.add_all(np.isnan(times), "missing_field", lambda _: "`time` is empty")
        rows["time"] = np.where(np.isnan(times), UNTIMED, times)

        tokens = np.empty(0, np.int64)
        if "served_set" in chunk:
            served = values.read_served_sets(chunk.names("served_set"), faults)
            tokens = set_lists(rows, "served_set", served, self._limits, faults)
        probabilities, contexts = self._set_probabilities(chunk, classes, rows, contexts, faults)
        of_classes = (rows["token_count"] >= 0) | np.array([bool(each.classes) for each in contexts])[
            rows["context"]
        ]
        self._set_numbers(chunk, rows, of_classes, faults)
        return _events(chunk, Batch(rows, contexts, probabilities, tokens, _notes(ids)), faults)

    def own_labels(self, chunk: Chunk, predictions: Events) -> tuple[Events, Bools]:
        """The label on each prediction's row, and which rows have one."""
        theirs, rows, faults = predictions.batch.rows, blank_rows(chunk.count), Faults()
        _keep_apart(predictions.batch)
        rows["key"], rows["key_high"] = theirs["key"], theirs["key_high"]
        notes = predictions.batch.notes.copy()
        if theirs["reason"].any() and "id" in chunk:
            ids = chunk.texts("id")
            validation.set_ids(blank_rows(chunk.count), ids, self._limits, faults)
            notes = _notes(ids)
        codes, contexts = factorize(Context(context.model) for context in predictions.batch.contexts)
        rows["context"] = codes[theirs["context"]]
        tokens, given = self._set_labels(chunk, rows, faults)
        untimed = self._set_label_times(chunk, rows, given, faults)
        np.copyto(rows["time"], theirs["time"] + (self._settings.replay.label_delay or 0.0), where=untimed)
        return _events(
            chunk, Batch(rows, contexts, np.empty(0), tokens, notes), faults, predictions.ties
        ), given

    def labels(self, chunk: Chunk) -> tuple[Events, Bools]:
        """The rows of a labels file, and which have a label."""
        self._settle(chunk, [])
        rows, faults, ids = blank_rows(chunk.count), Faults(), chunk.texts("id")
        validation.set_ids(rows, ids, self._limits, faults)
        names = {"model": chunk.names("model")} if "model" in chunk else {}
        contexts = self._namers[LABEL].assign(rows, names, faults)
        tokens, given = self._set_labels(chunk, rows, faults)
        self._set_label_times(chunk, rows, given, faults)
        return _events(chunk, Batch(rows, contexts, np.empty(0), tokens, _notes(ids)), faults), given

    def _settle(self, chunk: Chunk, fields: list[str]) -> None:
        fields = [*fields, "score", *([] if self._findings.sets else ["label"])]
        self._numbers.settle(chunk, [name for name in fields if name in chunk])

    def _times(self, chunk: Chunk, name: str, faults: Faults) -> Floats:
        if name not in chunk:
            return np.full(chunk.count, math.nan)
        return values.read_times(chunk, name, self._settings, self._numbers, faults)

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

    def _set_labels(self, chunk: Chunk, rows: Records[Event], faults: Faults) -> tuple[Ints, Bools]:
        rows["kind"] = LABEL
        given, tokens = np.zeros(chunk.count, bool), np.empty(0, np.int64)
        if "score" in chunk:
            (scores,) = self._numbers.read(chunk, ["score"])
            values.store_numbers(rows, "score", scores, faults)
            given |= scores.present
            given[[row for row, word in scores.words.items() if word not in ABSENT]] = True
        texts: list[str] = []
        if "label" in chunk and self._findings.sets:
            texts = chunk.names("label")
        elif "label" in chunk:
            (numbers,) = self._numbers.read(chunk, ["label"])
            validation.set_numeric_labels(rows, numbers.values, numbers.present, faults)
            given |= numbers.present
            if numbers.words:
                texts = [numbers.words.get(row, "") for row in range(chunk.count)]
        if texts:
            tokens, worded = self._set_words(chunk, rows, texts, faults)
            given |= worded
        return tokens, given

    def _set_words(
        self, chunk: Chunk, rows: Records[Event], texts: list[str], faults: Faults
    ) -> tuple[Ints, Bools]:
        """Labels that are classes, or lists of them."""
        codes, distinct = factorize(texts)
        lists = [values.read_list(text) if text.startswith("[") else None for text in distinct]
        words = self._respelt(distinct) if chunk.separator else distinct
        single = [
            word if word.strip() and each is None else None for word, each in zip(words, lists, strict=True)
        ]
        if self._findings.classes:
            known = set(map(class_token, self._findings.classes))
            strangers = {word for word in single if word and class_token(word) not in known}
            self._findings.strangers = set(sorted(self._findings.strangers | strangers)[:_STRANGERS])
        set_text_labels(rows, [single[code] for code in codes.tolist()])
        listed = [lists[code] for code in codes.tolist()] if any(each is not None for each in lists) else []
        tokens = set_lists(rows, "label", listed, self._limits, faults)
        worded = np.array([bool(word.strip()) for word in words])[codes]
        unfit = np.array(
            [text[:1] in "[{" and each is None for text, each in zip(distinct, lists, strict=True)]
        )
        wrong, expected = unfit[codes], "a number, a class or a JSON list of classes"
        if self._findings.points and not self._findings.sets:
            wrong, expected = np.isnan(rows["prediction"]) & np.isnan(rows["score"]), "a number"
        faults.add_all(
            worded & wrong, "wrong_type", lambda row: f"`label` must be {expected}, not {brief(texts[row])}"
        )
        return tokens, worded

    def _respelt(self, words: list[str]) -> list[str]:
        """In CSV, `NA` is no label unless it is a class, and a class is known in any letter case."""
        classes = self._findings.classes
        folded = {name.casefold(): name for name in classes}
        absent = {*ABSENT, "NaN", "nan"} if classes or not self._findings.sets else set()
        return [
            word if word in classes else "" if word in absent else folded.get(word.casefold(), word)
            for word in words
        ]

    def _set_label_times(self, chunk: Chunk, rows: Records[Event], given: Bools, faults: Faults) -> Bools:
        """Returns the labels that have no time of their own."""
        times = self._times(chunk, "label_time", faults)
        untimed = np.isnan(times)
        rows["time"] = np.where(untimed, UNTIMED, times)
        delayed = untimed & given
        delayed[list(faults.found)] = False
        self._findings.delayed += int(delayed.sum())
        return untimed


def broken_lines(chunk: Chunk, kind: int) -> Events:
    """A rejected event for each line that could not be parsed."""
    rows = blank_rows(len(chunk.broken))
    keys = hash_ids([fault.excerpt for fault in chunk.broken])
    rows["key"], rows["key_high"] = keys[:, 0], keys[:, 1]
    rows["time"], rows["kind"], rows["reason"] = UNTIMED, kind, REASONS.index("malformed")
    notes = np.fromiter(chunk.broken, object, len(rows))
    return Events(Batch(rows, [Context()], np.empty(0), np.empty(0, np.int64), notes), keys[:, 1])


def _class_fields(chunk: Chunk) -> list[str]:
    """A lone column such as `p_value` beside a point prediction is not a class."""
    classes = [name for name in chunk.fields if name.startswith(CLASS)]
    return [] if len(classes) == 1 and ("prediction" in chunk or "lower" in chunk) else classes


def _keep_apart(batch: Batch) -> None:
    """Versions and horizons of one id each have a label of their own, so they must not share a join key.

    The order and the random draws depend on `key` alone, so they stay those of the same events on Kafka.
    """
    versions = np.array([hash_text(each.version) if each.version else 0 for each in batch.contexts], np.int64)
    batch.rows["key_high"] ^= batch.rows["variant"] * 3 + versions[batch.rows["context"]]


def _notes(ids: list[str]) -> np.typing.NDArray[np.object_]:
    return np.fromiter(ids, object, len(ids))


def _events(chunk: Chunk, batch: Batch, faults: Faults, ties: Ints | None = None) -> Events:
    faults.mark(batch.rows, batch.notes, chunk.locate)
    return Events(batch, chunk.hashes() if ties is None else ties)
