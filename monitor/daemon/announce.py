"""What the engine did, in the log."""

import itertools
import logging
import re

from monitor.engine.engine import Change, Result
from monitor.events.batch import KINDS, Batch
from monitor.logs import Allowance
from monitor.views.alerts import Episode

log = logging.getLogger(__name__)

_QUOTED = re.compile(r"(?<!\w)[\x22\x27].*", re.DOTALL)  # from the first opening quote on


class Announcer:
    def __init__(self) -> None:
        self._allowance = Allowance(most=20, period=60.0)
        self._unlogged = 0

    def batch(self, batch: Batch, result: Result) -> None:
        granted = self._allowance.take(len(result.faults))
        for row, (reason, fault) in itertools.islice(result.faults.items(), granted):
            event = batch.rows[row]
            fields = {"reason": reason, "cause": _discreet(reason, fault.message), "origin": fault.origin}
            fields["model"] = batch.contexts[event.context].model
            log.warning(
                f"rejected a {KINDS[event.kind]}", extra=fields | {"not_logged_before": self._unlogged}
            )
            self._unlogged = 0
        self._unlogged += len(result.faults) - granted
        _episodes(result.episodes)

    def change(self, change: Change) -> None:
        for note in change.notes:
            log.warning(note.text, extra={"model": note.model, "action": note.action})
        _episodes(change.episodes)


def _discreet(reason: str, message: str) -> str:
    """Without the values that it quotes: a record may be private, and logs travel further than the page."""
    return message if reason == "other_shard" else _QUOTED.sub("…", message)


def _episodes(episodes: list[Episode]) -> None:
    for episode in episodes:
        stage = "closed" if episode.end is not None else "escalated" if episode.escalations else "open"
        fields = {
            name: getattr(episode, name) for name in ("alert", "model", "segment", "severity", "start", "end")
        }
        level = logging.WARNING if episode.end is None else logging.INFO
        log.log(level, f"{episode.alert} {stage}: {episode.summary}", extra=fields)
