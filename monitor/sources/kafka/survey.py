"""What the broker holds now: which topics and partitions, and where each one ends."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors

_ATTEMPTS = 3


class Layout(NamedTuple):
    id: str  # changes when a topic is deleted and made again; empty before Kafka 2.8
    partitions: int


class Survey(NamedTuple):
    asked: float  # wall time; every record committed before it lies below `ends`
    topics: dict[str, Layout]  # those that exist
    ends: dict[TopicPartition, int]  # up to the first open transaction; absent where no leader answered


def take_survey(admin: KafkaAdminClient, names: Collection[str], wanted: Container[TopicPartition]) -> Survey:
    asked = time.time()
    topics: dict[str, Layout] = {}
    led: dict[int, list[TopicPartition]] = defaultdict(list)
    for topic in _describe(admin, names):
        name, error = topic["name"], errors.for_code(topic["error_code"])
        if error is errors.TopicAuthorizationFailedError:
            raise error({name})
        if error is errors.NoError:
            topics[name] = Layout(str(topic.get("topic_id") or ""), len(topic["partitions"]))
            for partition in topic["partitions"]:
                if (where := TopicPartition(name, partition["partition_index"])) in wanted:
                    led[partition["leader_id"]].append(where)
    led.pop(-1, None)
    try:
        ends = find_offsets(admin, [each for some in led.values() for each in some], OffsetSpec.LATEST)
    except errors.KafkaError:
        ends = {}  # one broker that is away must not hide the others
        for some in led.values():
            with contextlib.suppress(errors.KafkaError):
                ends |= find_offsets(admin, some, OffsetSpec.LATEST)
    return Survey(asked, topics, ends)


def find_offsets(
    admin: KafkaAdminClient, partitions: Sequence[TopicPartition], which: OffsetSpec
) -> dict[TopicPartition, int]:
    found = admin.list_partition_offsets(dict.fromkeys(partitions, which), "read_committed", timeout_ms=500)
    return {partition: each.offset for partition, each in found.items()}


def _describe(admin: KafkaAdminClient, names: Collection[str]) -> Any:
    # After a failure the client asks another broker, if it knows one.
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(errors.KafkaConnectionError, errors.RequestTimedOutError):
            return admin.describe_topics(list(names))
    return admin.describe_topics(list(names))
