"""What reading predictions and reading labels have in common."""

import math
from dataclasses import dataclass, field

import numpy as np

from monitor.events.batch import (
    REASONS,
    Batch,
    Context,
    blank_rows,
    hash_ids,
)
from monitor.events.faults import Faults
from monitor.records import Ints
from monitor.sources.files.chunk import Chunk
from monitor.sources.files.sorting import Events

UNTIMED = math.inf  # the time of an event that has no usable one


@dataclass
class Findings:
    """What the predictions tell about how to read their labels."""

    sets: bool = False  # some predictions are of classes, so a label need not be a number
    points: bool = False  # some are of numbers
    classes: dict[str, None] = field(default_factory=dict)
    delayed: int = 0  # labels that had no time
    strangers: set[str] = field(default_factory=set)  # the first few labels that name no class

    @property
    def numeric_labels(self) -> list[str]:
        """The fields of a label that hold numbers."""
        return ["score"] if self.sets else ["score", "label"]


def broken_lines(chunk: Chunk, kind: int) -> Events:
    """A rejected event for each line that could not be parsed."""
    rows = blank_rows(len(chunk.broken))
    keys = hash_ids([fault.excerpt for fault in chunk.broken])
    rows["key"], rows["key_high"] = keys[:, 0], keys[:, 1]
    rows["time"], rows["kind"], rows["reason"] = UNTIMED, kind, REASONS.index("malformed")
    notes = np.fromiter(chunk.broken, object, len(rows))
    return Events(Batch(rows, [Context()], np.empty(0), np.empty(0, np.int64), notes), keys[:, 1])


def id_notes(ids: list[str]) -> np.typing.NDArray[np.object_]:
    return np.fromiter(ids, object, len(ids))


def finished(chunk: Chunk, batch: Batch, faults: Faults, ties: Ints | None = None) -> Events:
    faults.mark(batch.rows, batch.notes, chunk.locate)
    return Events(batch, chunk.hashes() if ties is None else ties)
