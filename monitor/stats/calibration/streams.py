"""Calibration of all of an engine's streams."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.calibration import CalibrationSettings
from monitor.config.inputs import Limits
from monitor.events.batch import Batch
from monitor.records import Floats, Ints, Records, Saved, conform, zeros
from monitor.stats.calibration import contents, kernel, layout
from monitor.stats.calibration.classes import ClassList, Numbering
from monitor.stats.calibration.kernel import LISTING, Inputs
from monitor.stats.calibration.memory import TABLES, Contents, Memory
from monitor.stats.calibration.reading import issued_classes
from monitor.stats.calibration.scores import unfit_reason
from monitor.stats.calibration.viewing import view_stream
from monitor.stats.steps import ISSUE, NEEDS_CLASS, NEEDS_SET, NO_STREAM, OUTCOME, Outcome, Step
from monitor.views.calibration import CalibrationView


class Admission(NamedTuple):
    sizes: NDArray[np.int32]  # of each row's ticket, in words; 0 where it gets none
    needs: NDArray[np.int8]
    faults: dict[int, str]


@dataclass(slots=True)
class _Open:
    settings: CalibrationSettings
    model: int  # the whole model's stream: its own, or its parent
    classes: ClassList  # shared by a model and its segments
    segments: set[int] = field(default_factory=set)


class Calibration:
    """A segment has its model's settings. `run` takes steps of the batch that was last admitted."""

    def __init__(self, limits: Limits) -> None:
        self.memory = Memory()
        self.limits = limits
        self._open: dict[int, _Open] = {}
        self._listings: Records[kernel.Listing] = zeros(LISTING, 0)
        self._numbers = np.empty(0, np.int64)

    def open(self, stream: int, settings: CalibrationSettings, *, parent: int = NO_STREAM, seed: int) -> None:
        self._register(stream, settings, parent, ClassList())
        self.memory.put(stream, self._fresh(stream, seed))

    def close(self, stream: int) -> None:
        if model := self._open.get(self._open.pop(stream).model):
            model.segments.discard(stream)
        self.memory.drop(stream)

    def rebaseline(self, stream: int) -> None:
        """Start a new baseline from the next prediction. The window and the controller go on."""
        held = self.memory.get(stream)
        contents.restart_baseline(held)
        self._replace(stream, held)

    def configure(self, stream: int, settings: CalibrationSettings) -> list[str]:
        entry, old = self._open[stream], self.memory.get(stream)
        before, entry.settings = entry.settings, settings
        new = self._fresh(stream, old["stream"][0].seed)
        reset = contents.carry_over(old, new, before, settings)
        self._replace(stream, new)
        return reset

    def view(self, stream: int) -> CalibrationView:
        entry = self._open[stream]
        return view_stream(self.memory, stream, entry.model, entry.settings, entry.classes.names)

    def dump(self, stream: int) -> Saved:
        entry, saved = self._open[stream], self.memory.get(stream)
        saved["names"] = entry.classes.names.copy() if entry.model == stream else []
        return saved

    def load(
        self, stream: int, settings: CalibrationSettings, saved: Saved, *, parent: int = NO_STREAM, seed: int
    ) -> None:
        self._register(stream, settings, parent, ClassList(saved["names"]))
        tables = {name: conform(saved[name], dtype) for name, dtype in TABLES.items()}
        self.memory.put(stream, saved | tables | {"stream": conform(saved["stream"], layout.STREAM)})
        row = self.memory.state.streams[stream]
        row.seed, row.inferred = seed, settings.score is None
        self._make_room(stream)  # the model may have met classes since this segment was saved

    def admit(self, batch: Batch, streams: NDArray[np.int32]) -> Admission:
        listings = self._listings = zeros(LISTING, len(batch.contexts))
        listings["classes"] = [len(context.classes) for context in batch.contexts]
        listings["segmented"] = [bool(context.segment) for context in batch.contexts]
        listings["numbers_at"] = -1
        admission = Admission(np.zeros(len(batch), np.int32), np.zeros(len(batch), np.int8), {})
        rows = self.memory.state.streams
        if kernel.admit_rows(rows, batch.rows, listings, streams, admission.sizes, admission.needs):
            for row in np.flatnonzero((streams != NO_STREAM) & (admission.sizes == 0)).tolist():
                admission.faults[row] = unfit_reason(rows[streams[row]].score)
        if listings["classes"].any():
            self._admit_classes(batch, streams, admission)
        return admission

    def run(
        self, batch: Batch, steps: Records[Step], words: Floats
    ) -> tuple[Records[Outcome], Records[Outcome]]:
        outcomes, segment_outcomes = zeros(OUTCOME, len(steps)), zeros(OUTCOME, len(steps))
        self.advance(self.inputs(batch), steps, words, outcomes, segment_outcomes)
        return outcomes, segment_outcomes

    def inputs(self, batch: Batch) -> Inputs:
        return Inputs(batch.rows, self._listings, self._numbers, batch.probabilities, batch.tokens)

    def advance(
        self,
        inputs: Inputs,
        steps: Records[Step],
        words: Floats,
        outcomes: Records[Outcome],
        segment_outcomes: Records[Outcome],
    ) -> None:
        """`run`, into arrays that the caller keeps."""
        done, tokens = 0, words.view(np.int64)
        while done < len(steps):
            done, stream = kernel.run_steps(
                self.memory.state, inputs, steps, done, words, tokens, outcomes, segment_outcomes
            )
            if done < len(steps):
                self._provide(stream, max(0, int(steps[done].token_count)))

    def _provide(self, stream: int, members: int) -> None:
        """Do what compiled code stopped for: rebuild this stream, or if none is named, find memory."""
        if stream == NO_STREAM:
            self.memory.reserve_pages(2 * kernel.STEP_PAGES + kernel.MEMBER_PAGES * members)
            self.memory.reserve_scratch(members)
        else:
            held = self.memory.get(stream)
            contents.rescale(held)
            self._replace(stream, held)

    def sets(self, steps: Records[Step], words: Floats) -> list[tuple[str, ...] | None]:
        """For each step, the classes of the set that it issued; None if it issued no set."""
        found: list[tuple[str, ...] | None] = [None] * len(steps)
        state, issues = self.memory.state, np.flatnonzero(steps["action"] == ISSUE)
        models = steps["stream"][issues]
        classified = state.streams["score"][models] >= layout.FIRST_SET_SCORE
        if not classified.any():
            return found
        issues, models = issues[classified], models[classified]
        counts, numbers = self.members(words, steps["ticket_at"][issues], models.astype(np.int64))
        members, at = numbers.tolist(), 0
        for index, model, count in zip(issues.tolist(), models.tolist(), counts.tolist(), strict=True):
            if count >= 0:
                found[index] = tuple(
                    map(self._open[model].classes.names.__getitem__, members[at : at + count])
                )
                at += count
        return found

    def members(self, words: Floats, tickets_at: Ints, models: Ints) -> tuple[Ints, Ints]:
        """Each issued set's size, or -1 while warming, and their classes' numbers end to end."""
        counts, numbers = np.empty(len(models), np.int64), np.empty(len(words), np.int64)
        return counts, numbers[
            : issued_classes(self.memory.state, words, tickets_at, models, counts, numbers)
        ]

    def _number_classes(self, model: int, names: tuple[str, ...]) -> Numbering | str:
        """Make a prediction's classes known to its model, or say why they are refused."""
        entry = self._open[model]
        known = len(entry.classes.names)
        numbering = entry.classes.number(names, self.limits.classes)
        if len(entry.classes.names) > known:
            if self._make_room(model):
                for segment in entry.segments:
                    self._make_room(segment)
            tokens = np.repeat(list(entry.classes.numbers), len(entry.settings.targets))
            self.memory.rows(model, "classes")["token"][: len(tokens)] = tokens
        return numbering

    def _admit_classes(self, batch: Batch, streams: NDArray[np.int32], admission: Admission) -> None:
        """Number each context's classes, in the order of the rows, so that batch boundaries do not matter."""
        rows = np.flatnonzero(admission.needs & (NEEDS_CLASS | NEEDS_SET))
        contexts = batch.rows["context"][rows]
        firsts = np.sort(np.unique(contexts, return_index=True)[1])
        reaches, numbers, refused, at = [], [], {}, 0
        for context, model in zip(contexts[firsts].tolist(), streams[rows[firsts]].tolist(), strict=True):
            numbering = self._number_classes(model, batch.contexts[context].classes)
            if isinstance(numbering, str):
                refused[context], numbering = numbering, Numbering(None, 0)
            reaches.append(numbering.reach)
            if numbering.numbers is not None:
                self._listings[context].numbers_at = at
                numbers.append(numbering.numbers)
                at += len(numbering.numbers)
        self._listings["reach"][contexts[firsts]] = reaches
        if numbers:
            self._numbers = np.concatenate(numbers)
            admission.sizes[rows] += (self._listings["classes"] * (self._listings["numbers_at"] >= 0))[
                contexts
            ]
        if refused:
            for row, context in zip(rows.tolist(), contexts.tolist(), strict=True):
                if context in refused:
                    admission.faults[row] = refused[context]
                    admission.sizes[row] = admission.needs[row] = 0

    def _register(self, stream: int, settings: CalibrationSettings, parent: int, classes: ClassList) -> None:
        if parent == NO_STREAM:
            self._open[stream] = _Open(settings, stream, classes)
        else:
            self._open[stream] = _Open(settings, parent, self._open[parent].classes)
            self._open[parent].segments.add(stream)

    def _class_room(self, stream: int) -> int:
        count = len(self._open[stream].classes.names)
        return count and 1 << (count - 1).bit_length()

    def _fresh(self, stream: int, seed: int) -> Contents:
        entry, room = self._open[stream], self._class_room(stream)
        return contents.fresh(entry.settings, seed=seed, segment=entry.model != stream, class_room=room)

    def _make_room(self, stream: int) -> bool:
        cramped = bool(self.memory.state.streams[stream].class_room < self._class_room(stream))
        if cramped:
            self.configure(stream, self._open[stream].settings)
        return cramped

    def _replace(self, stream: int, held: Contents) -> None:
        self.memory.drop(stream)
        self.memory.put(stream, held)
