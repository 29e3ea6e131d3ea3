"""What each stream has been doing: label delays, versions and when it last heard anything."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.events.batch import Batch
from monitor.records import Floats, Ints, Records, Saved, conform, grown, plain, record_dtype, zeros
from monitor.stats.compiled import compiled, inner
from monitor.stats.steps import COVERED, ISSUE, NO_STREAM, NOT_JUDGED, SCORE, Outcome, Step
from monitor.views.snapshot import DELAY_BOUNDS, VersionView

VERSIONS_KEPT = 16
_SAMPLES = 3


class Pulse(Protocol):
    predictions: int
    first_time: float
    first_checked: float  # wall time; stands in for a receipt where every record was rejected
    prediction_received: float
    label_received: float
    labels_matched: int
    delay_sum: float


class Version(Protocol):
    number: int
    first_seen: float
    last_seen: float
    predictions: int
    scored: int
    covered: int
    score_sum: float


PULSE, VERSION = record_dtype(Pulse), record_dtype(Version)


class _Arrays(NamedTuple):
    pulses: Records[Pulse]
    delays: Ints  # by stream and bucket
    versions: Records[Version]  # VERSIONS_KEPT a stream, as a ring
    sampled: Ints  # by stream: this batch's rows of its latest predictions, or -1


class Activity:
    def __init__(self) -> None:
        self._arrays = _Arrays(
            zeros(PULSE, 0),
            np.zeros((0, len(DELAY_BOUNDS) + 1), np.int64),
            zeros(VERSION, 0),
            np.zeros((0, _SAMPLES), np.int64),
        )
        self._ids: NDArray[np.object_] = np.zeros((0, _SAMPLES), object)
        self._bounds = np.array(DELAY_BOUNDS)

    def open(self, stream: int, saved: Saved | None = None) -> None:
        pulses, delays, versions, sampled = self._arrays
        pulses = grown(pulses, stream + 1)
        self._arrays = _Arrays(
            pulses,
            grown(delays, stream + 1),
            grown(versions, (stream + 1) * VERSIONS_KEPT),
            grown(sampled, stream + 1),
        )
        self._ids = grown(self._ids, stream + 1)
        self._ids[stream] = None
        pulses[stream : stream + 1] = conform(saved["pulse"], PULSE) if saved else zeros(PULSE, 1)
        self._arrays.delays[stream] = saved["delays"] if saved else 0
        self._versions(stream)[:] = conform(saved["versions"], VERSION) if saved else zeros(VERSION, 1)

    def dump(self, stream: int) -> Saved:
        pulse = self._arrays.pulses[stream : stream + 1]
        return {"pulse": pulse, "delays": self._arrays.delays[stream], "versions": self._versions(stream)}

    def run(self, batch: Batch, steps: Records[Step], outcomes: Records[Outcome]) -> None:
        sampled = self._arrays.sampled
        sampled.fill(-1)
        _tally(self._arrays, steps, outcomes, self._bounds, float(batch.received))
        self._ids[: len(sampled)][sampled >= 0] = batch.notes[sampled[sampled >= 0]]

    @property
    def pulses(self) -> Records[Pulse]:
        return self._arrays.pulses

    def note_matches(self, streams: NDArray[Any], matched: Ints, received: float) -> None:
        """Labels of an immature cohort make no step, so their receipt is read off the join's counts."""
        pulses = self._arrays.pulses
        pulses["label_received"][streams[pulses["labels_matched"][streams] != matched]] = received
        pulses["labels_matched"][streams] = matched

    def delays(self, stream: int) -> tuple[int, ...]:
        return tuple(self._arrays.delays[stream].tolist())

    def sample_ids(self, stream: int) -> tuple[str, ...]:
        return tuple(filter(None, self._ids[stream].tolist()))

    def versions(self, stream: int, numbers: Mapping[str, int]) -> tuple[VersionView, ...]:
        views = []
        for name, wanted in numbers.items():
            at = stream * VERSIONS_KEPT + wanted % VERSIONS_KEPT
            (row,) = plain(self._arrays.versions[at : at + 1])
            if row.number == wanted:  # otherwise no prediction of it has been accepted yet
                views.append(
                    VersionView(
                        name=name,
                        first_seen=row.first_seen,
                        last_seen=row.last_seen,
                        predictions=row.predictions,
                        scored=row.scored,
                        covered=row.covered,
                        score_sum=row.score_sum,
                    )
                )
        return tuple(views)

    def _versions(self, stream: int) -> Records[Version]:
        return self._arrays.versions[stream * VERSIONS_KEPT : (stream + 1) * VERSIONS_KEPT]


@compiled
def _tally(
    arrays: _Arrays, steps: Records[Step], outcomes: Records[Outcome], bounds: Floats, received: float
) -> None:
    pulses, delays, versions, sampled = arrays
    for index in range(len(steps)):
        step = steps[index]
        if step.action == ISSUE:
            sampled[step.stream, pulses[step.stream].predictions % _SAMPLES] = step.event
            _beat(pulses[step.stream], step.time, received)
            if step.segment != NO_STREAM:
                _beat(pulses[step.segment], step.time, received)
        elif step.action == SCORE:
            delay = max(step.label_time - step.time, 0.0)
            bucket = 0
            while bucket < len(bounds) and delay > bounds[bucket]:
                bucket += 1
            delays[step.stream, bucket] += 1
            pulses[step.stream].delay_sum += delay
        if step.version:
            _count(
                versions[step.stream * VERSIONS_KEPT + step.version % VERSIONS_KEPT], step, outcomes[index]
            )


@inner
def _beat(pulse: Pulse, time: float, received: float) -> None:
    if not pulse.predictions:
        pulse.first_time = time
    pulse.predictions += 1
    pulse.prediction_received = received


@inner
def _count(version: Version, step: Step, outcome: Outcome) -> None:
    if step.version > version.number:
        version.number, version.first_seen, version.score_sum = step.version, step.time, 0.0
        version.predictions = version.scored = version.covered = 0
    if step.version < version.number:
        return  # a version so old that a newer one has its place
    if step.action == ISSUE:
        version.predictions += 1
        version.last_seen = step.time
    elif outcome.adaptive != NOT_JUDGED:
        version.scored += 1
        version.covered += outcome.adaptive == COVERED
        version.score_sum += outcome.score
