"""Every stream's tests and episodes: what the engine calls."""

import math

import numpy as np

from monitor.alerts.rows import packed, unpacked
from monitor.config.settings import ModelSettings
from monitor.records import Records, grown, zeros
from monitor.state.codec import Saved
from monitor.state.store import Reader, Writes
from monitor.state.timeline import Timeline
from monitor.stats.drift.arrival import arrive
from monitor.stats.drift.ordered import examine
from monitor.stats.drift.state import HELD, MODEL, RELEASE, STREAM, Held, Model, Stream
from monitor.stats.steps import NO_STREAM, Outcome, Step
from monitor.views.alerts import AlertsView, Episode


class Watch:
    def __init__(self, store: Reader) -> None:
        self._held: Timeline[Held] = Timeline(store, b"hl", HELD)
        self._streams: Records[Stream] = zeros(STREAM, 1)
        self._models: Records[Model] = zeros(MODEL, 1)

    @property
    def buffered(self) -> int:
        return len(self._held)

    def open(
        self,
        stream: int,
        settings: ModelSettings,
        *,
        model: str,
        segment: str = "",
        parent: int = NO_STREAM,
        seed: int,
    ) -> None:
        self._streams, self._models = grown(self._streams, stream + 1), grown(self._models, stream + 1)
        self._streams[stream] = zeros(STREAM, 1)[0]
        self._models[stream] = zeros(MODEL, 1)[0]
        self._streams[stream].seed, self._streams[stream].parent = seed, parent
        holding = self._models[stream].holding
        holding.hold_back, holding.watermark, holding.pause_end = math.inf, -math.inf, -math.inf
        self.configure(stream, settings)

    def configure(self, stream: int, settings: ModelSettings) -> list[str]:
        self._streams[stream].budget = settings.alerts.false_alarm_budget
        self._models[stream].holding.deadline = settings.deadline
        return []

    def close(self, stream: int, now: float) -> list[Episode]:
        self._held.drop(stream)
        return []

    def rebaseline(self, stream: int, now: float) -> list[Episode]:
        return []

    def dump(self, stream: int) -> Saved:
        return {
            "stream": packed(self._streams[stream : stream + 1]),
            "model": packed(self._models[stream : stream + 1]),
        }

    def load(
        self,
        stream: int,
        settings: ModelSettings,
        saved: Saved,
        *,
        model: str,
        segment: str = "",
        parent: int = NO_STREAM,
        seed: int,
    ) -> None:
        self.open(stream, settings, model=model, segment=segment, parent=parent, seed=seed)
        self._streams[stream] = unpacked(saved["stream"], STREAM)[0]
        self._models[stream] = unpacked(saved["model"], MODEL)[0]

    def run(
        self, steps: Records[Step], outcomes: Records[Outcome], segment_outcomes: Records[Outcome]
    ) -> list[Episode]:
        held, releases = zeros(HELD, len(steps)), zeros(RELEASE, len(steps))
        cursors = np.full(len(self._models), -1)
        rows, moves = arrive(
            steps, outcomes, segment_outcomes, self._streams, self._models, held, releases, cursors
        )
        self._held.add(held[:rows])
        if moves:
            until = np.where(cursors >= 0, self._models["holding"]["watermark"], -np.inf)
            for chunk in self._held.take(until):
                examine(chunk, releases, cursors, self._streams)
        return []

    def flush(self, writes: Writes) -> None:
        self._held.flush(writes)

    def view(self, stream: int) -> AlertsView:
        exact = self._streams[stream].exact
        return AlertsView(evidence=math.log10(max(exact.total, 1e-30)), alarms=int(exact.alarms))

    def episodes(self) -> tuple[Episode, ...]:
        return ()
