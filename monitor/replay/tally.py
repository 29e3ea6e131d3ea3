"""What a replay needs and no snapshot has: every episode, and the coverage of what was really issued."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.engine.engine import Result
from monitor.events.batch import KINDS, LABEL, Batch, Fault
from monitor.records import Ints
from monitor.stats.steps import COVERED, ISSUE, NO_STREAM, NOT_JUDGED, SCORE
from monitor.views.alerts import Episode

EXAMPLES = 3  # of each kind of rejection


class Judged(NamedTuple):
    scored: int = 0
    covered: int = 0

    @property
    def share(self) -> float | None:
        return self.covered / self.scored if self.scored else None


def issued(result: Result, field: str, steps: Ints) -> np.ndarray:
    """A field of the outcomes that users got: the segment's where there is one."""
    segmented = result.steps["segment"][steps] != NO_STREAM
    return np.where(segmented, result.segment_outcomes[field][steps], result.outcomes[field][steps])


class Tally:
    def __init__(self) -> None:
        self.episodes: list[Episode] = []
        self.examples: dict[tuple[str, str], list[Fault]] = {}  # by kind and reason
        self.start: float | None = None
        self.end: float | None = None
        self.binary = True  # so far, every prediction could be a probability, and every label is 0 or 1
        self._open: dict[tuple[str, str, str], int] = {}
        self._streams: dict[str, int] = {}
        self._scored: Counter[int] = Counter()
        self._covered: Counter[int] = Counter()

    def add(self, batch: Batch, result: Result) -> None:
        if len(batch):
            self.start = float(batch.rows[0].time) if self.start is None else self.start
            self.end = float(batch.rows[len(batch) - 1].time)
        self.binary = self.binary and _looks_binary(batch)
        self._name_streams(batch, result)
        steps = np.flatnonzero(result.steps["action"] == SCORE)
        streams, verdicts = result.steps["stream"][steps], issued(result, "adaptive", steps)
        self._scored.update(_counts(streams[verdicts != NOT_JUDGED]))
        self._covered.update(_counts(streams[verdicts == COVERED]))
        self.note_episodes(result.episodes)
        for row, (reason, fault) in result.faults.items():
            examples = self.examples.setdefault((KINDS[batch.rows[row].kind], reason), [])
            if len(examples) < EXAMPLES:
                examples.append(fault)

    def note_episodes(self, episodes: Iterable[Episode]) -> None:
        """Each is an opening, or the latest news of one that is open."""
        for episode in episodes:
            key = episode.alert, episode.model, episode.segment
            at = self._open.setdefault(key, len(self.episodes))
            self.episodes[at : at + 1] = [episode]
            if episode.end is not None:
                del self._open[key]

    @property
    def accepted(self) -> bool:
        """Whether any prediction was."""
        return bool(self._streams)

    def judged(self, model: str | None = None) -> Judged:
        if model is None:
            return Judged(self._scored.total(), self._covered.total())
        stream = self._streams.get(model, NO_STREAM)
        return Judged(self._scored[stream], self._covered[stream])

    def _name_streams(self, batch: Batch, result: Result) -> None:
        if all(context.model in self._streams or not context.model for context in batch.contexts):
            return
        steps = result.steps[result.steps["action"] == ISSUE]
        streams, firsts = np.unique(steps["stream"], return_index=True)
        for stream, event in zip(streams.tolist(), steps["event"][firsts].tolist(), strict=True):
            self._streams[batch.contexts[batch.rows[event].context].model] = stream


def _looks_binary(batch: Batch) -> bool:
    values = batch.rows["prediction"]  # or a label's value; NaN where there is none
    between = (values > 0) & (values < 1) & (batch.rows["kind"] == LABEL)
    return not np.any((values < 0) | (values > 1) | between)


def _counts(streams: Ints) -> dict[int, int]:
    return dict(enumerate(np.bincount(streams).tolist()))
