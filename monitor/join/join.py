"""The durable join of predictions with their labels."""

import itertools
import math
from collections.abc import Mapping
from typing import cast

import numpy as np

from monitor.config.settings import ModelSettings
from monitor.events.batch import ACCEPTED, Batch, class_number, class_token, hash_text
from monitor.join.expiry import expire
from monitor.join.matching import match
from monitor.join.rows import END, LABEL_WORDS, PARTY, TIMER, Party, Route, Timer
from monitor.join.table import Table
from monitor.join.transfer import rows_for
from monitor.records import Floats, Records, Saved, conform, grown, zeros
from monitor.state.codec import decode, encode
from monitor.state.store import Reader, Writes
from monitor.state.timeline import Timeline
from monitor.stats.steps import NO_STREAM, Step

_KEY = b"p"
_DEADLINES = b"d"
_COHORTS_A_DEADLINE = 120
_SWEEP_ROWS = 100_000  # a batch sweeps about this many lapsed ids at most, which bounds its memory
_CLOCKS = (
    "own",
    "own_last",
    "own_before",
    "other",
    "other_last",
    "other_before",
    "trusted",
    "resumed",
    "blind_until",
    "cutoff",
)


class Join:
    def __init__(self, store: Reader) -> None:
        data = store.get(_KEY)
        fresh: Saved = {
            "stored": 0,
            "sweeping": False,
            "parties": zeros(PARTY, 0),
            "segments": np.array([NO_STREAM]),
        }
        saved = decode(data) if data else fresh
        self._store, self._table = store, Table(store, saved["stored"])
        self._set(parties=conform(saved["parties"], PARTY), segments=saved["segments"])
        self._party_count, self._segment_count = len(saved["parties"]), len(saved["segments"])
        self._deadlines: Timeline[Timer] = Timeline(store, _DEADLINES, TIMER)
        self.sweeping: bool = saved["sweeping"]  # lapsed rows remain, so even an empty batch has work

    @property
    def parties(self) -> Records[Party]:
        return self._table.memory.parties[: self._party_count]

    @property
    def words(self) -> Floats:
        """The tickets and label sets that the last steps point into."""
        return self._table.memory.words

    @property
    def bytes_used(self) -> int:
        return self._table.bytes_used + len(self._deadlines) * TIMER.itemsize

    def add_party(self, name: str, stream: int = NO_STREAM) -> int:
        """A new model (with its stream) or label source. Numbers are never reused."""
        number = self._party_count
        self._party_count += 1
        self._set(parties=grown(self._table.memory.parties, self._party_count))
        for clock in _CLOCKS:
            self.parties[clock][number] = -math.inf
        party = self.parties[number]
        party.seed, party.stream, party.source = hash_text(name), stream, END
        return number

    def configure_model(self, number: int, settings: ModelSettings, source: int) -> None:
        model = self.parties[number]
        model.deadline, model.source, model.cohort = settings.deadline, source, 0.0
        if settings.default_label is not None:
            model.cohort = settings.deadline / _COHORTS_A_DEADLINE
            model.default_value = class_number(settings.default_label)
            model.default_token = class_token(settings.default_label)

    def retire(self, number: int) -> None:
        """Let a model's rows lapse, uncounted: at once, unless other models may want its labels."""
        parties, model = self.parties, self.parties[number]
        model.retired, model.cohort, self.sweeping = True, 0.0, True
        sharing = parties["source"] == model.source
        if parties["retired"][sharing].all():
            parties["cutoff"][sharing] = math.inf

    def take_over(self, number: int, other: "Join", old: int, segments: Mapping[int, int]) -> None:
        """Give the model `number` the clocks, counts and rows of a model of `other`, as last flushed."""
        stream, source = int(self.parties[number].stream), int(self.parties[number].source)
        self.parties[number : number + 1] = other.parties[old : old + 1]
        self.parties[number].stream, self.parties[number].source = stream, source
        ids = rows_for(other._store, other.parties, old, number, source, segments)
        while some := list(itertools.islice(ids, 10_000)):
            keys, highs, rows, _ = zip(*some, strict=True)
            self._table.append(np.array(keys), np.array(highs), rows)
            timers = [(time, key, high, owner) for key, high, _, own in some for time, owner in own]
            self._deadlines.add(cast("Records[Timer]", np.array(timers, TIMER)))

    def add_segment(self, stream: int) -> int:
        """A serial number by which stored rows can name this stream, and no later one in its slot."""
        self._segment_count += 1
        self._set(segments=grown(self._table.memory.segments, self._segment_count))
        self._table.memory.segments[self._segment_count - 1] = stream
        return self._segment_count - 1

    def drop_segment(self, serial: int) -> None:
        self._table.memory.segments[serial] = NO_STREAM

    def run(self, batch: Batch, routes: Records[Route]) -> Records[Step]:
        """Join a batch. A label that is unfit for its prediction gets that reason in `routes`."""
        table, used = self._table, self._table.memory.used[0]
        used.steps = 0
        wanted = routes["reason"] == ACCEPTED
        # Folding the source into the key keeps equal ids of different sources apart.
        highs = batch.rows["key_high"] ^ self.parties["seed"][routes["source"]]
        places = table.locate(batch.rows["key"].copy(), highs, wanted)
        words = int((routes["ticket_size"] + LABEL_WORDS + batch.rows["token_count"] + 1).sum())
        done = stalls = 0
        while done < len(batch):
            room = (len(batch) - done + 2) << stalls
            table.reserve(rows=room, steps=room, timers=len(batch), words=words)
            done = match(table.memory, batch.rows, routes, batch.tokens, places, done)
            self._deadlines.add(table.memory.timers[: used.timers])
            used.timers = 0
            if used.ripe:
                used.ripe = False
                self._sweep(cohorts=True)
            else:
                stalls += 1
        self._sweep(cohorts=False)
        return table.memory.steps[: used.steps]

    def flush(self, writes: Writes) -> None:
        self._table.flush(writes)
        self._deadlines.flush(writes)
        segments = self._table.memory.segments[: self._segment_count]
        saved = {"stored": self._table.stored, "sweeping": self.sweeping, "parties": self.parties}
        writes.put(_KEY, encode(saved | {"segments": segments}))

    def _sweep(self, *, cohorts: bool) -> None:
        """A cohort is swept whole, at the event that ripens it, since the statistics learn from it."""
        table, swept = self._table, 0
        parties, cutoffs = self.parties, self.parties["cutoff"]
        np.maximum(cutoffs, cutoffs[parties["source"]], out=cutoffs, where=parties["retired"])
        until = np.where((parties["cohort"] > 0) == cohorts, cutoffs, -math.inf)
        for timers in self._deadlines.take(until):
            places = table.locate(timers["key"].copy(), timers["key_high"].copy(), np.ones(len(timers), bool))
            done, room = 0, 1024
            while (done := expire(table.memory, timers, places, done)) < len(timers):
                table.reserve(rows=room, steps=room)
                room *= 2
            swept += len(timers)
            if swept >= _SWEEP_ROWS and not cohorts:
                break
        self.sweeping = swept >= _SWEEP_ROWS

    def _set(self, **arrays: object) -> None:
        self._table.memory = self._table.memory._replace(**arrays)  # type: ignore[arg-type]
