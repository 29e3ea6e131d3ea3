"""What the metrics and the page agree on about a process's models."""

from collections.abc import Iterable

from monitor.views.alerts import Episode
from monitor.views.snapshot import ModelView, ShardView

PREDICTION_OUTCOMES = ("matched", "expired", "defaulted", "duplicate", "rejected")
LABEL_OUTCOMES = ("matched", "orphaned", "duplicate", "conflict", "rejected")


def owned_models(shards: Iterable[ShardView]) -> dict[str, tuple[ShardView, ModelView]]:
    """Each model once, by name. While one moves between two shards, the copy that is further on stands."""
    found = [(shard, model) for shard in shards for model in shard.snapshot.models]
    found.sort(key=lambda pair: (pair[1].name, pair[1].time, pair[1].prediction_received))
    return {model.name: (shard, model) for shard, model in found}


def urgency(episode: Episode) -> tuple[bool, float]:
    """Sorts the episode that matters most last."""
    return episode.severity == "page", episode.start


def from_zero(outcomes: tuple[str, ...], counts: dict[str, int]) -> dict[str, int]:
    return dict.fromkeys(outcomes, 0) | counts
