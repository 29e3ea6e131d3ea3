"""Counts of the records that were not used, and the latest of them for people to look at."""

from collections import Counter, defaultdict, deque

import numpy as np

from monitor.events.batch import ACCEPTED, IGNORED, KINDS, LABEL, PREDICTION, REASONS, Batch, Fault
from monitor.join.matching import UNFIT
from monitor.join.rows import END, Route
from monitor.records import Records, Saved
from monitor.stats.steps import REJECTED, UNMATCHED, Step
from monitor.views.snapshot import Rejection

_KEPT = 50
_SAMPLES = 3
_UNFIT_LABEL = "this kind of label cannot score its prediction (a number, class, set or score is needed)"


class Rejects:
    """Raw records and ids may be private, so only the counts are stored."""

    def __init__(self, saved: Saved | None) -> None:
        saved = saved or {"reasons": [], "unowned": {}, "ignored": 0, "retimed": 0}
        self.by_reason = Counter({(kind, reason): count for kind, reason, count in saved["reasons"]})
        self.unowned: Counter[str] = Counter(saved["unowned"])
        self.ignored: int = saved["ignored"]
        self.retimed: int = saved["retimed"]
        self.latest: deque[Rejection] = deque(maxlen=_KEPT)
        self.unmatched_ids: dict[int, deque[str]] = defaultdict(lambda: deque(maxlen=_SAMPLES))

    def dump(self) -> Saved:
        reasons = [(kind, reason, count) for (kind, reason), count in self.by_reason.items()]
        return {"reasons": reasons, "unowned": self.unowned, "ignored": self.ignored, "retimed": self.retimed}

    def run(
        self, batch: Batch, routes: Records[Route], steps: Records[Step], messages: dict[int, str]
    ) -> dict[int, tuple[str, Fault]]:
        """Count a batch, and give each rejected row's reason and fault. `messages` are the engine's own."""
        reasons = routes["reason"]
        self.retimed += int(np.count_nonzero(batch.rows["retimed"]))
        self.ignored += int(np.count_nonzero(reasons == IGNORED))
        self._note_steps(batch, steps)
        rows = np.flatnonzero((reasons != ACCEPTED) & (reasons != IGNORED))
        if not len(rows):
            return {}
        kinds = batch.rows["kind"][rows]
        self.unowned["rejected"] += int(((kinds == PREDICTION) & (routes["model"][rows] == END)).sum())
        faults: dict[int, tuple[str, Fault]] = {}
        for row, kind, reason in zip(rows.tolist(), kinds.tolist(), reasons[rows].tolist(), strict=True):
            self.by_reason[KINDS[kind], REASONS[reason]] += 1
            note = batch.notes[row]
            if not isinstance(note, Fault):
                note = Fault(messages.get(row, _UNFIT_LABEL), f"id {note}") if note else Fault("")
            faults[row] = REASONS[reason], note
        for row in rows[-_KEPT:].tolist():
            (reason_name, fault), event = faults[row], batch.rows[row]
            if fault.message:  # a batch read back from the journal has none
                self.latest.append(
                    Rejection(
                        time=float(event.time),
                        kind=KINDS[event.kind],
                        model=batch.contexts[event.context].model,
                        reason=reason_name,
                        **fault._asdict(),
                    )
                )
        return faults

    def _note_steps(self, batch: Batch, steps: Records[Step]) -> None:
        odd = np.flatnonzero(steps["action"] >= UNMATCHED)
        if not len(odd):
            return
        actions, events = steps["action"][odd], steps["event"][odd]
        # A label that came early is found unfit only when its prediction does, in some later batch.
        if early := int(((actions == REJECTED) & (events == END)).sum()):
            self.by_reason[KINDS[LABEL], REASONS[UNFIT]] += early
        for step in steps[odd[actions == UNMATCHED][-10 * _SAMPLES :]]:
            if note := batch.notes[step.event]:
                self.unmatched_ids[int(step.source)].append(note)
