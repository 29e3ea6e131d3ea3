"""What on-call should hear of now, by the wall clock."""

from monitor.views.alerts import Episode
from monitor.views.snapshot import ShardView


class Showing:
    def update(self, shard: ShardView, now: float) -> tuple[Episode, ...]:
        return tuple(episode for episode in shard.snapshot.episodes if episode.end is None)
