"""Standbys and shards."""

import re
from typing import Annotated

import msgspec

from monitor.config.types import Duration, Section, about

DEFAULT_SHARD = "default"
EVERY_OTHER = "*"


class ShardSettings(Section, frozen=True, kw_only=True):
    name: Annotated[str, about("Letters, digits, `-` and `_`.")]
    models: Annotated[
        tuple[str, ...], about('Its models. `"*"` stands for every model that no shard names.', min_length=1)
    ]
    topics: Annotated[tuple[str, ...], about("The topics that carry them. Empty: all.")] = ()
    partitions: Annotated[
        dict[str, tuple[int, ...]], about("For a topic that it reads in part: `{ labels = [0, 1] }`.")
    ] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name) or self.name in ("lock", "members"):
            raise ValueError(f"{self.name!r} cannot name a shard: use up to 64 letters, digits, - and _")

    def reads(self, topic: str, partition: int | None = None) -> bool:
        if self.topics and topic not in self.topics:
            return False
        return partition is None or partition in self.partitions.get(topic, (partition,))


class Failover(Section, frozen=True, kw_only=True):
    """An empty table turns the changelog and the consumer group on, with one shard that reads everything."""

    session_timeout: Annotated[
        Duration, about("How long a process may be silent before its shards go to another.")
    ] = Duration(10)
    commit_timeout: Annotated[
        Duration, about("A commit that stays blocked this long, with the broker in reach, ends the process.")
    ] = Duration(45)
    shards: Annotated[tuple[ShardSettings, ...], about("The shards.", min_length=1)] = (
        ShardSettings(name=DEFAULT_SHARD, models=(EVERY_OTHER,)),
    )

    def __post_init__(self) -> None:
        # A broker outage must cost a process its shards before it costs it its life.
        if self.session_timeout < 2 or self.commit_timeout < 3 * self.session_timeout:
            raise ValueError("`session_timeout` must be at least 2s, and `commit_timeout` three times that")
        names, homes = set[str](), dict[str, str]()
        for shard in self.shards:
            if shard.name in names:
                raise ValueError(f"two shards are named {shard.name}")
            names.add(shard.name)
            for model in shard.models:
                if homes.setdefault(model, shard.name) != shard.name:
                    raise ValueError(
                        f"the model {model!r} is in the shards {homes[model]} and {shard.name}, "
                        "but a model has one owner: remove it from one of them"
                    )

    def home(self, model: str) -> ShardSettings | None:
        named = (shard for name in (model, EVERY_OTHER) for shard in self.shards if name in shard.models)
        return next(named, None)

    def check_against(self, models: set[str], topics: set[str]) -> None:
        for model in sorted(models):
            if self.home(model) is None:
                raise ValueError(no_shard(model))
        for shard in self.shards:
            for topic in sorted({*shard.topics, *shard.partitions}):
                if topic not in topics or not shard.reads(topic):
                    raise ValueError(
                        f"the shard {shard.name} names the topic {topic}: list it in kafka.topics, "
                        "and in the shard's `topics`"
                    )
        for topic in sorted(topics):
            if not any(shard.reads(topic) for shard in self.shards):
                raise ValueError(f"no shard reads the topic {topic}: add it to a shard's `topics`")


def no_shard(model: str) -> str:
    return (
        f'the model {model!r} is in no shard: add it, or "*", to the `models` of one in [[failover.shards]]'
    )
