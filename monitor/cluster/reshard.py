"""Move each model's state to the shard that the settings give it. For when no monitor is running.

A model is written to its new shard before it is taken from the old, and a shard that holds a stray model
refuses to run. So if this stops half-way, running it again finishes the job.
"""

import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing

from monitor.cluster.layout import former_shards, parts
from monitor.cluster.log import TOPIC_CONFIGS, KafkaLog, changelog_topic
from monitor.cluster.membership import describe
from monitor.config.failover import ShardSettings, no_shard
from monitor.config.settings import Settings
from monitor.engine.stored import add_checkpoint, add_positions, resume
from monitor.errors import MonitorError
from monitor.events.batch import empty_batch
from monitor.sources.kafka.clients import ensure_topic, open_admin
from monitor.sources.kafka.dead_letters import stored_letters
from monitor.sources.kafka.positions import Positions
from monitor.state.changelog import Replica
from monitor.state.folder import locked
from monitor.state.store import Store, Writes

_PATIENCE = 300.0  # a model moves in one transaction, however much it has pending


class _Stored:
    """A shard's engine at rest."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.engine, self._journal, positions = resume(store, settings)
        self.positions = Positions.load(positions)
        self.save()
        while self.engine.sweeping:  # or lapsed predictions would move as pending ones
            self.engine.process(empty_batch())
            self.save()

    def save(self) -> None:
        writes = Writes()
        add_checkpoint(writes, self.engine, self._journal)
        add_positions(writes, self.positions.dump() or None)
        self.store.commit(writes)


def reshard(settings: Settings) -> Iterator[str]:
    """Gives a sentence for each thing done."""
    kafka, failover = parts(settings)
    with locked(settings.state), closing(open_admin(kafka)) as admin, ExitStack() as opened:
        if describe(admin, kafka)["members"]:
            raise MonitorError(
                "monitors are still in the consumer group: stop them all, and allow a killed one "
                f"{failover.session_timeout} to drop out"
            )
        former, shards = former_shards(admin, settings), dict[str, _Stored]()
        for name in (*former, *(shard.name for shard in failover.shards)):
            ensure_topic(admin, changelog_topic(kafka, name), TOPIC_CONFIGS)
            changelog = opened.enter_context(closing(KafkaLog(kafka, name, _PATIENCE, threading.Event())))
            shards[name] = _Stored(
                opened.enter_context(closing(Replica(settings.state / name, changelog))), settings
            )
        for name in former:
            if kafka.dead_letter_topic and stored_letters(shards[name].store):
                raise MonitorError(
                    f"the shard {name} still holds dead letters: run it until they are delivered, "
                    "or unset `dead_letter_topic` for this command to drop them"
                )
        moves = [
            (model.name, name, home)
            for name, stored in shards.items()
            for model in stored.engine.snapshot().models
            if (home := _home(settings, model.name)).name != name
        ]
        for model, name, home in moves:
            _move(model, shards[name], shards[home.name], home)
            yield f"moved {model!r} from {name} to {home.name}"
        opened.close()
        for name in former:
            shutil.rmtree(settings.state / name)
            admin.delete_topics([changelog_topic(kafka, name)])
            yield f"removed the shard {name}"


def _home(settings: Settings, model: str) -> ShardSettings:
    if home := parts(settings)[1].home(model):
        return home
    raise MonitorError(no_shard(model))


def _move(model: str, old: _Stored, new: _Stored, home: ShardSettings) -> None:
    new.engine.take_over(model, old.engine)
    for where, place in old.positions.items():
        # From the earlier of the two offsets: what is then read twice counts as duplicates.
        known = new.positions.get(where)
        if home.reads(*where) and (known is None or (place.offset or 0) < (known.offset or 0)):
            new.positions[where] = place
    new.save()
    old.save()
