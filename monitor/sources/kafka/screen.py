"""Keep other shards' models out of a shard."""

import numpy as np
from kafka import TopicPartition

from monitor.config.failover import Failover, no_shard
from monitor.events.batch import IGNORED, OTHER_SHARD, Batch, Fault


def screen(batch: Batch, where: TopicPartition, failover: Failover, shard: str) -> None:
    """Ignore a record that its own shard reads too. Reject any other, which would be lost in silence."""
    for model in {context.model for context in batch.contexts} - {""}:
        home = failover.home(model)
        if home and home.name == shard:
            continue
        theirs = np.array([context.model == model for context in batch.contexts])[batch.rows["context"]]
        if home and home.reads(*where):
            batch.rows["reason"][theirs] = IGNORED
            continue
        place = f"{where.topic}[{where.partition}]"
        misplaced = home and f"the model {model!r} is in the shard {home.name}: have that shard read {place}"
        batch.rows["reason"][theirs] = OTHER_SHARD
        for row in np.flatnonzero(theirs).tolist():
            batch.notes[row] = Fault(misplaced or no_shard(model), origin=place)
