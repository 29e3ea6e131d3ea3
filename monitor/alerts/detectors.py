"""river's drift detectors, as a second opinion on a model's scores. They count alarms and notify nobody."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from monitor.config.alerts import Detector
from monitor.records import Saved

# river's objects can be saved only by pickling, so each is kept a function of a bounded list of scores:
# it starts afresh at an alarm, and from the newer half of the list when that is full.
_KEPT = 4096


class _River(Protocol):
    drift_detected: bool

    def update(self, x: float) -> None: ...


class SecondOpinion:
    def __init__(self, name: Detector, saved: Saved | None = None) -> None:
        self._name = name
        self.alarms: int = saved["alarms"] if saved else 0
        self.restart(saved["scores"].tolist() if saved else [])

    def dump(self) -> Saved:
        return {"alarms": self.alarms, "scores": np.array(self._scores)}

    def restart(self, scores: Sequence[float] = ()) -> None:
        from river import drift

        makers = {
            "adwin": drift.ADWIN,
            "page_hinkley": drift.PageHinkley,
            "kswin": lambda: drift.KSWIN(seed=0),
        }
        self._detector: _River = makers[self._name]()
        self._scores = list(scores)
        for score in scores:
            self._detector.update(score)

    def run(self, scores: Sequence[float]) -> None:
        for score in scores:
            self._detector.update(score)
            self._scores.append(score)
            if self._detector.drift_detected:
                self.alarms += 1
                self.restart()
            elif len(self._scores) == _KEPT:
                self.restart(self._scores[_KEPT // 2 :])
