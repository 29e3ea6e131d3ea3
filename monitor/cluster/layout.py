"""What each shard is given, and whether the stored shards still agree with the settings."""

from contextlib import closing
from pathlib import Path

import msgspec
from kafka import KafkaAdminClient

from monitor.cluster.log import changelog_topic
from monitor.config.failover import DEFAULT_SHARD, Failover, ShardSettings
from monitor.config.kafka import KafkaSettings
from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.state.changelog import has_own_work
from monitor.state.store import Store

RESHARD = "Stop the monitors, run `conformal-monitor reshard --config FILE` once, and start them again"


def parts(settings: Settings) -> tuple[KafkaSettings, Failover]:
    if settings.kafka is None or settings.failover is None:
        raise MonitorError("shards need [kafka] and [failover] in the settings")
    return settings.kafka, settings.failover


def shard_settings(settings: Settings, shard: ShardSettings) -> Settings:
    """The settings as one shard sees them: its own topics, models and offsets group."""
    kafka, failover = parts(settings)
    own = msgspec.structs.replace(
        kafka,
        topics=tuple(topic for topic in kafka.topics if shard.reads(topic.name)),
        group=kafka.group if shard.name == DEFAULT_SHARD else f"{kafka.group}.{shard.name}",
        thresholds_topic=kafka.named(kafka.thresholds_topic),
        dead_letter_topic=kafka.named(kafka.dead_letter_topic),
    )
    models = {name: model for name, model in settings.models.items() if failover.home(name) == shard}
    narrow = msgspec.structs.replace(settings, models=models)
    msgspec.structs.force_setattr(narrow, "kafka", own)  # the whole file's checks do not hold for a part
    return narrow


def former_shards(admin: KafkaAdminClient, settings: Settings) -> list[str]:
    """Shards that have state, but that the settings no longer name."""
    kafka, failover = parts(settings)
    prefix = changelog_topic(kafka, "")
    found = {topic.removeprefix(prefix) for topic in admin.list_topics() if topic.startswith(prefix)}
    named = {shard.name for shard in failover.shards}
    if DEFAULT_SHARD not in named and _ran_alone(settings.state / DEFAULT_SHARD):
        found.add(DEFAULT_SHARD)
    return sorted(found - named)


def _ran_alone(folder: Path) -> bool:
    if not folder.exists():
        return False
    with closing(Store(folder)) as store:
        return has_own_work(store)
