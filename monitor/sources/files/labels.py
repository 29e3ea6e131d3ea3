"""From a chunk's rows to checked labels."""

import numpy as np

from monitor.config.settings import Settings
from monitor.events import validation
from monitor.events.batch import (
    LABEL,
    Batch,
    Context,
    Event,
    blank_rows,
    class_token,
    hash_text,
)
from monitor.events.faults import Faults, brief
from monitor.events.grouping import factorize
from monitor.events.naming import Namer
from monitor.events.sets import set_lists, set_text_labels
from monitor.records import Bools, Ints, Records
from monitor.sources.files import values
from monitor.sources.files.chunk import Chunk
from monitor.sources.files.numbers import ABSENT, NumberReader
from monitor.sources.files.rows import UNTIMED, Findings, finished, id_notes
from monitor.sources.files.sorting import Events

_STRANGERS = 3


class LabelReader:
    """Reads the chunks of one file, in order."""

    def __init__(self, settings: Settings, findings: Findings, numbers: NumberReader) -> None:
        self._settings, self._findings, self._limits = settings, findings, settings.limits
        self._numbers = numbers
        self._namer = Namer(settings, LABEL, "default", ())

    def read_beside(self, chunk: Chunk, predictions: Events) -> tuple[Events, Bools]:
        """The label on each prediction's row, and which rows have one."""
        theirs, rows, faults = predictions.batch.rows, blank_rows(chunk.count), Faults()
        _keep_apart(predictions.batch)
        rows["key"], rows["key_high"] = theirs["key"], theirs["key_high"]
        notes = predictions.batch.notes.copy()
        if theirs["reason"].any() and "id" in chunk:
            ids = chunk.texts("id")
            validation.set_ids(blank_rows(chunk.count), ids, self._limits, faults)
            notes = id_notes(ids)
        codes, contexts = factorize(Context(context.model) for context in predictions.batch.contexts)
        rows["context"] = codes[theirs["context"]]
        tokens, given = self._set_labels(chunk, rows, faults)
        untimed = self._set_label_times(chunk, rows, given, faults)
        np.copyto(rows["time"], theirs["time"] + (self._settings.replay.label_delay or 0.0), where=untimed)
        batch = Batch(rows, contexts, np.empty(0), tokens, notes)
        return finished(chunk, batch, faults, predictions.ties), given

    def read(self, chunk: Chunk) -> tuple[Events, Bools]:
        """The rows of a labels file, and which have a label."""
        self._numbers.settle(chunk, self._findings.numeric_labels)
        rows, faults, ids = blank_rows(chunk.count), Faults(), chunk.texts("id")
        validation.set_ids(rows, ids, self._limits, faults)
        names = {"model": chunk.names("model")} if "model" in chunk else {}
        contexts = self._namer.assign(rows, names, faults)
        tokens, given = self._set_labels(chunk, rows, faults)
        self._set_label_times(chunk, rows, given, faults)
        return finished(chunk, Batch(rows, contexts, np.empty(0), tokens, id_notes(ids)), faults), given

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
        times = values.read_times(chunk, "label_time", self._settings, self._numbers, faults)
        untimed = np.isnan(times)
        rows["time"] = np.where(untimed, UNTIMED, times)
        delayed = untimed & given
        delayed[list(faults.found)] = False
        self._findings.delayed += int(delayed.sum())
        return untimed


def _keep_apart(batch: Batch) -> None:
    """Versions and horizons of one id each have a label of their own, so they must not share a join key.

    The order and the random draws depend on `key` alone, so they stay those of the same events on Kafka.
    """
    versions = np.array([hash_text(each.version) if each.version else 0 for each in batch.contexts], np.int64)
    batch.rows["key_high"] ^= batch.rows["variant"] * 3 + versions[batch.rows["context"]]
