"""Which models and segments exist, and the life of each one's state in every stage."""

import heapq
from collections.abc import Iterator

import msgspec
import xxhash

from monitor.alerts.watch import Watch
from monitor.config.settings import EngineSettings, ModelSettings
from monitor.engine.activity import Activity
from monitor.events.batch import hash_text
from monitor.join.join import Join
from monitor.records import Saved
from monitor.state.codec import decode, encode
from monitor.state.store import Reader, StoreError, Writes
from monitor.stats.calibration import Calibration
from monitor.stats.steps import NO_STREAM
from monitor.views.alerts import Episode
from monitor.views.snapshot import OVERFLOW

_PREFIX = b"s"


class Segment(msgspec.Struct):
    stream: int
    serial: int


class Model(msgspec.Struct):
    name: str
    party: int
    stream: int
    segments: dict[str, Segment] = {}
    versions: dict[str, int] = {}
    version_times: dict[str, float] = {}  # when each was given its place
    version_count: int = 0

    def streams(self) -> Iterator[tuple[str, int]]:
        """Each segment's name and stream, the whole model first."""
        yield "", self.stream
        yield from ((name, segment.stream) for name, segment in self.segments.items())


class Streams:
    def __init__(self, settings: EngineSettings, store: Reader, saved: Saved | None) -> None:
        self.settings = settings
        self.join = Join(store)
        self.calibration = Calibration(settings.limits)
        self.watch = Watch(store)
        self.activity = Activity()
        self.models = {
            model.name: model for model in msgspec.convert(saved["models"] if saved else [], list[Model])
        }
        self.sources: dict[str, int] = saved["sources"] if saved else {}
        self._segment_count = sum(len(model.segments) for model in self.models.values())
        self.saved_bytes = 0  # of all streams, at the last checkpoint
        self._stored: dict[int, int] = {}  # by stream: a hash of what the store holds
        for model in self.models.values():
            for segment, stream in model.streams():
                self._load(model, segment, stream, store.get(_key(stream)))
        self._slots = max(self._stored, default=-1) + 1
        self._free = sorted(set(range(self._slots)) - set(self._stored))
        self._open_sources()

    def source(self, name: str) -> int:
        if name not in self.sources:
            self.sources[name] = self.join.add_party(name)
            self._set_source_deadline(name)
        return self.sources[name]

    def open_model(self, name: str) -> Model:
        stream = self._take_slot()
        model = self.models[name] = Model(name, self.join.add_party(name, stream), stream)
        self._open(model, "", stream)
        self._configure_join(model)
        return model

    def segment(self, model: Model, name: str) -> Segment:
        """The named segment, opened if need be; or the model's pool, if a cap has been reached."""
        limits = self.settings.limits
        full = len(model.segments) >= limits.segments or self._segment_count >= limits.streams
        if full and name not in model.segments:
            name = OVERFLOW
        if name not in model.segments:
            stream = self._take_slot()
            model.segments[name] = Segment(stream, self.join.add_segment(stream))
            self._segment_count += 1
            self._open(model, name, stream)
        return model.segments[name]

    def rebaseline(self, model: Model, now: float) -> list[Episode]:
        ended = []
        for _, stream in model.streams():
            self.calibration.rebaseline(stream)
            ended += self.watch.rebaseline(stream, now)
        return ended

    def close_segment(self, model: Model, name: str, now: float) -> list[Episode]:
        segment = model.segments.pop(name)
        self._segment_count -= 1
        self.join.drop_segment(segment.serial)
        return self._close(segment.stream, now)

    def close_model(self, model: Model, now: float) -> list[Episode]:
        ended = [episode for name in list(model.segments) for episode in self.close_segment(model, name, now)]
        del self.models[model.name]
        return ended + self._close(model.stream, now)

    def configure(self, settings: EngineSettings) -> None:
        """Take settings for whatever opens from now on. `configure_model` brings each open model over."""
        self.settings = settings
        self.calibration.limits = settings.limits
        self._open_sources()

    def configure_model(self, model: Model) -> list[str]:
        settings = self.settings.model(model.name)
        self._configure_join(model)
        resets: list[str] = []
        for _, stream in model.streams():
            resets += self.calibration.configure(stream, settings) + self.watch.configure(stream, settings)
        return list(dict.fromkeys(resets))

    def flush(self, writes: Writes) -> Saved:
        """Add each changed stream to a checkpoint, and return the list of them all."""
        self.join.flush(writes)
        self.watch.flush(writes)
        before, self._stored, self.saved_bytes = self._stored, {}, 0
        for model in self.models.values():
            for _, stream in model.streams():
                data = self._dump(stream)
                self.saved_bytes += len(data)
                self._stored[stream] = xxhash.xxh3_128_intdigest(data)
                if before.pop(stream, None) != self._stored[stream]:
                    writes.put(_key(stream), data)
        writes.deletes += map(_key, before)
        return {"models": list(self.models.values()), "sources": self.sources}

    def take_over(self, old: Model, other: "Streams") -> Model:
        """Open a model here with the state that it has in `other`, whose join must be flushed."""
        stream = self._take_slot()
        model = msgspec.structs.replace(
            old, party=self.join.add_party(old.name, stream), stream=stream, segments={}
        )
        for name in old.segments:
            slot = self._take_slot()
            model.segments[name] = Segment(slot, self.join.add_segment(slot))
        self.models[model.name] = model
        self._segment_count += len(model.segments)
        slots = {}
        for (name, before), (_, now) in zip(old.streams(), model.streams(), strict=True):
            self._load(model, name, now, other._dump(before))
            self._stored[now], slots[before] = 0, now
        self._configure_join(model)
        serials = {old.segments[name].serial: segment.serial for name, segment in model.segments.items()}
        self.join.take_over(model.party, other.join, old.party, serials)
        for piece in other.watch.hand_over(list(slots)):
            self.watch.take_over(piece, slots, int(self.join.parties[model.party].source))
        return model

    def _dump(self, stream: int) -> bytes:
        saved = {"calibration": self.calibration.dump(stream), "alerts": self.watch.dump(stream)}
        return encode(saved | {"activity": self.activity.dump(stream)})

    def _open(self, model: Model, segment: str, stream: int) -> None:
        settings, parent, seed = self._identity(model, segment)
        self.calibration.open(stream, settings, parent=parent, seed=seed)
        self.watch.open(stream, settings, model=model.name, segment=segment, parent=parent, seed=seed)
        self.activity.open(stream)

    def _load(self, model: Model, segment: str, stream: int, data: bytes | None) -> None:
        if data is None:
            raise StoreError(f"the state is damaged: the statistics of model {model.name!r} are missing")
        (settings, parent, seed), saved = self._identity(model, segment), decode(data)
        self.calibration.load(stream, settings, saved["calibration"], parent=parent, seed=seed)
        self.watch.load(
            stream, settings, saved["alerts"], model=model.name, segment=segment, parent=parent, seed=seed
        )
        self.activity.open(stream, saved["activity"])
        self._stored[stream] = xxhash.xxh3_128_intdigest(data)

    def _identity(self, model: Model, segment: str) -> tuple[ModelSettings, int, int]:
        parent = model.stream if segment else NO_STREAM
        return self.settings.model(model.name), parent, hash_text(f"{model.name}\0{segment}")

    def _close(self, stream: int, now: float) -> list[Episode]:
        self.calibration.close(stream)
        heapq.heappush(self._free, stream)
        return self.watch.close(stream, now)

    def _take_slot(self) -> int:
        if self._free:
            return heapq.heappop(self._free)
        self._slots += 1
        return self._slots - 1

    def _configure_join(self, model: Model) -> None:
        settings = self.settings.model(model.name)
        self.join.configure_model(model.party, settings, self.source(settings.label_source))

    def _open_sources(self) -> None:
        for settings in (self.settings.defaults, *self.settings.models.values()):
            self.source(settings.label_source)
        for name in self.sources:
            self._set_source_deadline(name)

    def _set_source_deadline(self, name: str) -> None:
        """An early label waits as long as the most patient model that it might be for."""
        everyone = (self.settings.defaults, *self.settings.models.values())
        deadlines = [settings.deadline for settings in everyone if settings.label_source == name]
        self.join.parties[self.sources[name]].deadline = max(deadlines, default=everyone[0].deadline)


def _key(stream: int) -> bytes:
    return _PREFIX + stream.to_bytes(4)
