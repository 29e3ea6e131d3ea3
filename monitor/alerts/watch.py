"""Every stream's tests and episodes: what the engine calls."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.alerts.detectors import SecondOpinion
from monitor.alerts.episodes import Episodes
from monitor.alerts.rows import packed, unpacked
from monitor.alerts.tuning import (
    blank_model,
    clear_joining,
    clear_model,
    clear_stream,
    tune_model,
    tune_stream,
)
from monitor.alerts.viewing import Views
from monitor.config.alerts import Detector
from monitor.config.settings import ModelSettings
from monitor.records import Records, Saved, as_words, conform, grown, joined, zeros
from monitor.state.codec import decode, encode
from monitor.state.store import Reader, Writes
from monitor.state.timeline import Timeline
from monitor.stats.drift.arrival import arrive
from monitor.stats.drift.faults import JOINING
from monitor.stats.drift.ordered import examine
from monitor.stats.drift.signals import INHERITED, MOST_SIGNALS, SIGNAL, UNJOINED, Signal, Signals
from monitor.stats.drift.state import COMMON, HELD, MODEL, RELEASE, STREAM, Held, Tables
from monitor.stats.steps import NO_STREAM, OUTCOME, STEP, Outcome, Step
from monitor.views.alerts import AlertsView, Episode

_HELD, _COMMON, _EPISODES = b"hl", b"hc", b"he"
_MEANING = ("score", "method", "per_class", "raps_penalty", "raps_free_ranks")


class _Identity(NamedTuple):
    model: str
    settings: ModelSettings


class Watch:
    def __init__(self, store: Reader) -> None:
        self._held: Timeline[Held] = Timeline(store, _HELD, HELD)
        self._written = {key: store.get(key) for key in (_COMMON, _EPISODES)}
        common, episodes = (decode(data) if data else None for data in self._written.values())
        self._episodes = Episodes(episodes)
        self._tables = Tables(
            zeros(STREAM, 0),
            zeros(MODEL, 0),
            np.zeros(0, np.int64),
            unpacked(common["sources"], JOINING) if common else zeros(JOINING, 1),
            unpacked(common["common"], COMMON) if common else zeros(COMMON, 1),
        )
        self._identities: dict[int, _Identity] = {}
        self._segments: dict[int, str] = {}
        self._opinions: dict[int, dict[Detector, SecondOpinion]] = {}
        self._signals = Signals(zeros(SIGNAL, 0), np.zeros(1, np.int64))
        self._views: Views | None = None
        self._untold: list[Episode] = []  # ended by a change of settings; the next run reports them

    @property
    def buffered(self) -> int:
        """Rows held in memory until the next flush."""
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
        self._name(stream, _Identity(model, settings), segment, parent)
        self._tables.streams[stream].seed = seed
        if parent == NO_STREAM:
            blank_model(self._tables.models[stream])
        self._tune(stream)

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
        """A whole model must come back in the slot that it had: its held labels are filed under that."""
        self._name(stream, _Identity(model, settings), segment, parent)
        as_words(self._tables.streams)[stream] = as_words(unpacked(saved["stream"], STREAM))[0]
        self._tables.streams[stream].seed = seed
        if parent == NO_STREAM:
            as_words(self._tables.models)[stream] = as_words(unpacked(saved["model"], MODEL))[0]
            if saved["opinions"]:
                self._opinions[stream] = {
                    name: SecondOpinion(name, each) for name, each in saved["opinions"].items()
                }
        self._tune(stream)

    def dump(self, stream: int) -> Saved:
        saved: Saved = {"stream": packed(self._tables.streams[stream : stream + 1])}
        if stream not in self._segments:
            saved["model"] = packed(self._tables.models[stream : stream + 1])
            saved["opinions"] = {name: each.dump() for name, each in self._opinions.get(stream, {}).items()}
        return saved

    def configure(self, stream: int, settings: ModelSettings) -> list[str]:
        """Move to new settings, and give phrases for what that reset."""
        model, old = self._identities[stream]
        self._identities[stream] = _Identity(model, settings)
        self._tune(stream)
        if old.label_source != settings.label_source and stream not in self._segments:
            now = float(self._tables.models[stream].holding.predictions.time)
            self._untold += self._episodes.end(model, NO_STREAM, now)
            self._leave_source(stream)
        if (
            all(getattr(old, name) == getattr(settings, name) for name in _MEANING)
            and old.targets[0] == settings.targets[0]
        ):
            return []
        # Scores and widths can no longer be compared with those before, and that is no break.
        whole = int(self._tables.parents[stream]) if stream in self._segments else stream
        row = self._tables.models[whole]
        self._held.drop(whole)
        row.released = row.held
        self._untold += self.rebaseline(stream, float(row.holding.predictions.time))
        return ["what the alerts take as normal"]

    def rebaseline(self, stream: int, now: float) -> list[Episode]:
        """Accept the present as normal, and give the episodes that this ends."""
        ended = self._end(stream, now)
        clear_stream(self._tables.streams[stream : stream + 1])
        if stream not in self._segments:
            clear_model(self._tables.models[stream : stream + 1])
            if self._tables.models[stream].joined:
                ended += self._clear_source(self._tables.models[stream].source, now)
            for opinion in self._opinions.get(stream, {}).values():
                opinion.restart()
        self._tune(stream)
        return ended

    def hand_over(self, streams: list[int]) -> Iterator[Saved]:
        """Remove, in bounded pieces, what `dump` does not hold of a model. Its own stream comes first."""
        yield {"episodes": self._episodes.hand_over(self._identities[streams[0]].model)}
        until = np.full(streams[0] + 1, -np.inf)
        until[-1] = np.inf
        for chunk in self._held.take(until):
            yield {"held": chunk}

    def take_over(self, piece: Saved, slots: dict[int, int], source: int) -> None:
        """Take a piece from `hand_over`, once the model's streams are loaded. `slots` maps old to new."""
        whole = next(slot for slot in slots.values() if slot not in self._segments)
        model = self._tables.models[whole]
        model.source, model.joined = source, 0
        if "episodes" in piece:
            self._episodes.take_over(piece["episodes"], slots, float(model.holding.predictions.time))
            return
        rows = conform(piece["held"], HELD).copy()
        rows["owner"] = whole
        rows["segment"] = [slots.get(segment, NO_STREAM) for segment in rows["segment"].tolist()]
        self._held.add(rows)

    def close(self, stream: int, now: float) -> list[Episode]:
        """Forget a stream, and give the episodes that this ends."""
        ended = self._end(stream, now)
        if self._segments.pop(stream, None) is None:
            self._held.drop(stream)
            self._leave_source(stream)
            as_words(self._tables.models)[stream] = 0
        as_words(self._tables.streams)[stream] = 0
        self._tables.parents[stream] = NO_STREAM
        self._opinions.pop(stream, None)
        del self._identities[stream]
        return ended

    def run(
        self, steps: Records[Step], outcomes: Records[Outcome], segment_outcomes: Records[Outcome]
    ) -> list[Episode]:
        """Give each opening, escalation and closing, in order."""
        if not len(steps):
            return []
        self._views = None
        sources = grown(self._tables.sources, int(steps["source"].max()) + 1)
        tables = self._tables = self._tables._replace(sources=sources)
        held, releases = zeros(HELD, len(steps)), zeros(RELEASE, len(steps))
        cursors = np.full(len(tables.parents), -1)
        signals = self._room(len(steps))
        rows, moves = arrive(tables, steps, outcomes, segment_outcomes, held, releases, cursors, signals)
        found = self._take_signals()
        self._held.add(held[:rows])
        if moves:
            until = np.full(len(cursors), -np.inf)
            np.maximum.at(until, releases["owner"][:moves], releases["watermark"][:moves])
            for chunk in self._held.take(until):
                examine(tables, chunk, releases, cursors, self._room(len(chunk)))
                found += self._take_signals()
                self._consult(chunk)
        found.sort(key=lambda signal: signal.serial)
        changes, self._untold = self._untold, []
        return changes + [episode for signal in found for episode in self._apply(signal)]

    def compile(self) -> None:
        """Build both passes now, by running them on nothing."""
        outcomes, held, releases = zeros(OUTCOME, 0), zeros(HELD, 0), zeros(RELEASE, 0)
        cursors = np.full(0, -1)
        arrive(self._tables, zeros(STEP, 0), outcomes, outcomes, held, releases, cursors, self._signals)
        examine(self._tables, held, releases, cursors, self._signals)

    def flush(self, writes: Writes) -> None:
        self._held.flush(writes)
        common = {"sources": packed(self._tables.sources), "common": packed(self._tables.common)}
        for key, data in ((_COMMON, encode(common)), (_EPISODES, encode(self._episodes.dump()))):
            if data != self._written[key]:
                writes.put(key, data)
                self._written[key] = data

    def episodes(self) -> tuple[Episode, ...]:
        return self._episodes.all()

    def view(self, stream: int) -> AlertsView:
        if self._views is None:
            self._views = Views(self._tables, self._wholes())
        opinions = self._opinions.get(stream, {})
        return self._views.of(stream, {name: opinion.alarms for name, opinion in opinions.items()})

    def _wholes(self) -> list[int]:
        return [stream for stream in self._identities if stream not in self._segments]

    def _name(self, stream: int, identity: _Identity, segment: str, parent: int) -> None:
        streams, models, parents, sources, common = self._tables
        # A model's row is large, so that table reaches only as far as the last whole model.
        if parent == NO_STREAM:
            models = grown(models, stream + 1)
        else:
            self._segments[stream] = segment
        self._tables = Tables(grown(streams, stream + 1), models, grown(parents, stream + 1), sources, common)
        self._tables.parents[stream] = parent
        self._identities[stream] = identity

    def _tune(self, stream: int) -> None:
        settings, whole = self._identities[stream].settings, stream not in self._segments
        tune_stream(self._tables.streams[stream], settings, whole=whole)
        if whole:
            tune_model(self._tables.models[stream], settings)
            kept = self._opinions.pop(stream, {})
            if names := settings.alerts.detectors:
                self._opinions[stream] = {name: kept.get(name) or SecondOpinion(name) for name in names}
        self._views = None

    def _end(self, stream: int, now: float) -> list[Episode]:
        return self._episodes.end(
            self._identities[stream].model, stream if stream in self._segments else None, now
        )

    def _clear_source(self, source: int, now: float) -> list[Episode]:
        """It forgets that it was failing, so it would never tell the models that it serves of a recovery."""
        failing = self._tables.sources[source].active
        clear_joining(self._tables.sources[source : source + 1])
        names = self._served_by(source, 1, self._tables.common[0].serial) if failing else []
        return [episode for name in names for episode in self._episodes.end(name, NO_STREAM, now)]

    def _leave_source(self, stream: int) -> None:
        """A source that fails with no model left would page for the next, however sound."""
        model, sources = self._tables.models[stream], self._tables.sources
        failing, model.joined = model.joined and sources[model.source].active, 0
        if failing and not self._served_by(model.source, 1, self._tables.common[0].serial):
            sources[model.source] = 0

    def _served_by(self, source: int, first: int, last: int) -> list[str]:
        """The models that began to take their labels from a source between those steps."""
        models = self._tables.models
        served = (models["source"] == source) & (models["joined"] >= first) & (models["joined"] <= last)
        return sorted(self._identities[stream].model for stream in np.flatnonzero(served).tolist())

    def _room(self, count: int) -> Signals:
        """Pages of the buffer that no signal reaches are never touched, and cost nothing."""
        if len(self._signals.rows) < MOST_SIGNALS * count:
            self._signals = Signals(zeros(SIGNAL, MOST_SIGNALS * count), self._signals.used)
        return self._signals

    def _take_signals(self) -> list[Signal]:
        rows, used = self._signals
        if not used[0]:
            return []
        taken = joined([rows[: used[0]]])
        rows[: used[0]], used[0] = 0, 0
        return list(taken)

    def _consult(self, chunk: Records[Held]) -> None:
        if not self._opinions:
            return
        labels = (chunk["key"] & 1 == 1) & np.isfinite(chunk["score"])
        streams, starts = np.unique(chunk["owner"][labels], return_index=True)  # a chunk is sorted by owner
        for stream, scores in zip(
            streams.tolist(), np.split(chunk["score"][labels], starts)[1:], strict=True
        ):
            for opinion in self._opinions.get(stream, {}).values():
                opinion.run(scores.tolist())

    def _apply(self, signal: Signal) -> list[Episode]:
        if signal.stream != NO_STREAM:
            names = [self._identities[int(signal.stream)].model]
        elif signal.alert == UNJOINED:
            since = signal.serial if signal.event == INHERITED else 1
            names = self._served_by(signal.source, since, signal.serial)
        else:
            names = [""]
        return [episode for name in names for episode in self._episodes.apply(signal, name, self._segments)]
