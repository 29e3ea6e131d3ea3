"""What the page tells a person to do."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from monitor.views.alerts import Episode, Severity
from monitor.views.snapshot import DaemonView, ShardView

_NEXT_STEPS = {
    "CoverageBelowTarget": (
        "Intervals miss more often than promised. If only served coverage is low, serving uses a stale "
        "threshold: give it the current one. If adaptive coverage is low too, find the worst segment and "
        "check its inputs."
    ),
    "ExchangeabilityBroken": (
        "Look for a release or a change upstream at the estimated time, and roll it back or retrain. If "
        "this is the new normal, accept it with `conformal-monitor rebaseline {model}`."
    ),
    "IntervalsWidened": (
        "Coverage holds only because intervals have grown. Check that they are still of use, and retrain if "
        "not. To accept the new width, run `conformal-monitor rebaseline {model}`."
    ),
    "PredictionsShifted": "Check the model's inputs and recent releases. Labels will show if it matters.",
    "LabelsStopped": "Coverage is stale until labels return. Check the job that produces them.",
    "PredictionsStopped": (
        "Check the service that sends predictions. If the model was taken down on purpose, run "
        "`conformal-monitor retire {model}`."
    ),
    "JoinFailing": (
        "Labels arrive but find no prediction. Compare the sample ids of both sides, and mend the id's "
        "format or its mapping."
    ),
    "RecordsRejected": "Read the reasons under Rejected records, and mend the producer or the field mapping.",
    "MonitorLagging": (
        "Figures are behind the present. If the lag keeps growing, give the monitor more CPU or more shards."
    ),
}


class Problem(NamedTuple):
    severity: Severity
    text: str


def next_step(episode: Episode) -> list[str]:
    """Prose and commands by turns."""
    parts = _NEXT_STEPS.get(episode.alert, "").split("`")
    return [part.format(model=shlex.quote(episode.model)) for part in parts]


def daemon_problems(view: DaemonView) -> Iterator[Problem]:
    """Reasons not to trust the figures, which no model's episode tells of."""
    if not view.ready:
        yield Problem("warning", "The monitor is not ready. Figures may be missing or out of date.")
    if not view.settings_ok:
        yield Problem(
            "warning", "A settings reload was refused, so the earlier settings stand. The log says why."
        )
    if view.in_group is False:
        yield Problem("page", "The consumer group is out of reach, so this process can own no shard.")
    for shard in view.shards:
        place = f"Shard {shard.name}: " if len(view.shards) > 1 else ""
        yield from (Problem(severity, place + text) for severity, text in _shard_problems(shard))


def _shard_problems(shard: ShardView) -> Iterator[Problem]:
    intake = shard.intake
    if shard.store_error:
        yield Problem("page", f"State cannot be saved, so nothing new is counted: {shard.store_error}")
    if intake.broker_up is False:
        yield Problem("page", "Kafka does not answer. Figures stand still until it does.")
    if intake.missing_topics:
        yield Problem("warning", f"The broker has no topic named {', '.join(intake.missing_topics)}.")
    if intake.unread_partitions:
        places = ", ".join(f"{topic}[{number}]" for topic, number in intake.unread_partitions)
        yield Problem("page", f"No shard reads {places}. Add each to a shard's partitions, and restart.")
    if intake.undelivered:
        yield Problem(
            "warning", f"The dead-letter topic cannot be written: {intake.undelivered:,} wait for it."
        )
    if lost := sum(partition.lost for partition in intake.partitions):
        yield Problem("warning", f"Retention deleted {lost:,} records unread. They are in no figure here.")
    if intake.catching_up:
        yield Problem(
            "warning", "Working through a backlog. Figures are behind, and old episodes do not notify."
        )
