"""The stages in order. A deterministic function of the events and their order: it reads no clock."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from monitor.config.load import from_plain, to_plain
from monitor.config.settings import EngineSettings, ModelSettings
from monitor.engine.picture import model_time, picture
from monitor.engine.rejects import Rejects
from monitor.engine.routing import Router
from monitor.engine.streams import Model, Streams
from monitor.errors import MonitorError
from monitor.events.batch import Batch, Fault
from monitor.records import Records, Saved, joined
from monitor.state.codec import decode, encode
from monitor.state.store import Reader, Writes
from monitor.stats.steps import NO_STREAM, Outcome, Step
from monitor.views.alerts import Episode
from monitor.views.snapshot import Note, Snapshot

_KEY = b"e"
_NOTES_KEPT = 500
_BUFFER_BYTES = 32 * 2**20
_HELD_ROWS = 500_000


class UnknownModelError(MonitorError):
    pass


class Result(NamedTuple):
    steps: Records[Step]
    outcomes: Records[Outcome]
    segment_outcomes: Records[Outcome]
    faults: dict[int, tuple[str, Fault]]  # each rejected row's reason and fault
    episodes: list[Episode]  # each opening, escalation and closing


class Change(NamedTuple):
    """What a command did."""

    notes: list[Note]
    episodes: list[Episode]


class Engine:
    def __init__(self, store: Reader, settings: EngineSettings, warm_starts: Mapping[str, Batch]) -> None:
        """Resume from the store's checkpoint, with its settings. `settings` apply only if there is none."""
        data = store.get(_KEY)
        saved: Saved = decode(data) if data else {}
        if saved:
            settings = from_plain(saved["settings"], EngineSettings)
        self._streams = Streams(_engine_part(settings), store, saved.get("streams"))
        self._rejects = Rejects(saved.get("rejects"))
        self._notes = deque(msgspec.convert(saved.get("notes", []), list[Note]), maxlen=_NOTES_KEPT)
        self._router = Router(self._streams, warm_starts, self._note_version)

    @property
    def checkpoint_due(self) -> bool:
        """Memory stays bounded if the caller flushes whenever this is true."""
        streams = self._streams
        # Every checkpoint writes all the streams, so with many of them it pays to take fewer.
        full = streams.join.bytes_used > _BUFFER_BYTES + streams.saved_bytes
        return full or streams.watch.buffered > _HELD_ROWS or self._router.warmed

    @property
    def sweeping(self) -> bool:
        """A great many rows have lapsed at once; each further batch, even an empty one, counts some."""
        return self._streams.join.sweeping

    def process(self, batch: Batch) -> Result:
        streams, join = self._streams, self._streams.join
        routes, messages = self._router.route(batch)
        steps = joined([join.run(batch, routes)])
        outcomes, segment_outcomes = streams.calibration.run(batch, steps, join.words)
        episodes = streams.watch.run(steps, outcomes, segment_outcomes)
        streams.activity.run(batch, steps, outcomes)
        live = np.flatnonzero((join.parties["stream"] != NO_STREAM) & ~join.parties["retired"])
        streams.activity.note_matches(
            join.parties["stream"][live], join.parties["matched"][live], batch.received
        )
        faults = self._rejects.run(batch, routes, steps, messages)
        return Result(steps, outcomes, segment_outcomes, faults, episodes)

    def sets(self, steps: Records[Step]) -> list[tuple[str, ...] | None]:
        """The sets issued by these ISSUE steps of the last batch."""
        return self._streams.calibration.sets(steps, self._streams.join.words)

    def snapshot(self) -> Snapshot:
        return picture(self._streams, self._rejects, self._notes)

    def flush(self, writes: Writes) -> None:
        """Add the whole state to `writes`, which must be committed before the next call to the engine."""
        saved = {
            "settings": to_plain(self._streams.settings),
            "streams": self._streams.flush(writes),
            "rejects": self._rejects.dump(),
            "notes": list(self._notes),
        }
        writes.put(_KEY, encode(saved))
        self._router.warmed = False

    def rebaseline(self, name: str) -> Change:
        """Accept a model's present as its normal."""
        model = self._model(name)
        episodes = self._streams.rebaseline(model, model_time(self._streams, model))
        return Change([self._note(model, "rebaseline", "the present was accepted as normal")], episodes)

    def retire(self, name: str, why: str = "on request") -> Change:
        """Forget a model. Its pending predictions count as expired, under no model."""
        model = self._model(name)
        pending = int(self._streams.join.parties[model.party].open_rows)
        self._rejects.unowned["expired"] += pending
        note = self._note(model, "retire", f"retired {why}, with {pending:,} predictions pending")
        return Change([note], self._drop(model))

    def retire_idle(self, now: float) -> Change:
        """Forget the models and segments that have had no record for `retire_after` at wall time `now`."""
        streams, change = self._streams, Change([], [])
        for model in list(streams.models.values()):
            limit = streams.settings.model(model.name).retire_after
            for name, stream in list(model.streams()):
                pulse = streams.activity.pulses[stream]
                pulse.first_checked = pulse.first_checked or now
                if (
                    now - (max(pulse.prediction_received, pulse.label_received) or pulse.first_checked)
                    <= limit
                ):
                    continue
                if not name:
                    _extend(change, self.retire(model.name, f"after {limit} without a record"))
                    break
                note = self._note(model, "retire", f"segment {name!r} retired after {limit} without a record")
                _extend(change, Change([note], streams.close_segment(model, name, note.time)))
                self._router.forget()
        return change

    def configure(self, settings: EngineSettings, warm_starts: Mapping[str, Batch]) -> Change:
        """Move to new settings, keeping what still applies. The notes say what did not."""
        before, change = self._streams.settings, Change([], [])
        self._streams.configure(_engine_part(settings))
        self._router.warm_starts = warm_starts
        self._router.forget()
        for model in self._streams.models.values():
            if before.model(model.name) != settings.model(model.name):
                _extend(
                    change, self._configure_model(model, before.model(model.name), settings.model(model.name))
                )
        self._router.open_calibrated()
        return change

    def take_over(self, name: str, other: "Engine") -> None:
        """Move a model here, whole, from an engine that has just been flushed. It keeps its settings."""
        ours, theirs = self._streams, other._streams
        if name in ours.models:
            self._drop(ours.models[name])  # left by a move that was cut short
        models = ours.settings.models | {name: theirs.settings.model(name)}
        ours.configure(msgspec.structs.replace(ours.settings, models=models))
        model = ours.take_over(theirs.models[name], theirs)
        self._notes.extend(note for note in other._notes if note.model == name)
        self._note(model, "settings", "moved to another shard")
        other._drop(theirs.models[name])

    def _drop(self, model: Model) -> list[Episode]:
        now = model_time(self._streams, model)
        self._streams.join.retire(model.party)
        self._router.forget()
        return self._streams.close_model(model, now)

    def _configure_model(self, model: Model, old: ModelSettings, new: ModelSettings) -> Change:
        streams, now = self._streams, model_time(self._streams, model)
        resets, episodes = [], []
        if old.segment_by != new.segment_by and model.segments:
            resets.append("the segments")
            for name in list(model.segments):
                episodes += streams.close_segment(model, name, now)
        if old.label_source != new.label_source:
            resets.append("the join (pending predictions still wait for the former label source)")
        resets += streams.configure_model(model)
        if new.calibration_file not in (None, old.calibration_file):
            resets.append("the baseline")
            episodes += streams.rebaseline(model, now)
            self._router.warm_start(model)
        changed = [name for name in new.__struct_fields__ if getattr(old, name) != getattr(new, name)]
        effect = f"reset: {'; '.join(resets)}" if resets else "nothing was reset"
        return Change([self._note(model, "settings", f"{', '.join(changed)} changed; {effect}")], episodes)

    def _model(self, name: str) -> Model:
        if name not in self._streams.models:
            raise UnknownModelError(f"there is no model named {name!r}")
        return self._streams.models[name]

    def _note(self, model: Model, action: str, text: str) -> Note:
        self._notes.append(
            Note(time=model_time(self._streams, model), model=model.name, action=action, text=text)
        )
        return self._notes[-1]

    def _note_version(self, model: str, version: str, time: float) -> None:
        self._notes.append(Note(time=time, model=model, action="version", text=version))


def _engine_part(settings: EngineSettings) -> EngineSettings:
    return EngineSettings(**{name: getattr(settings, name) for name in EngineSettings.__struct_fields__})


def _extend(change: Change, more: Change) -> None:
    change.notes.extend(more.notes)
    change.episodes.extend(more.episodes)
