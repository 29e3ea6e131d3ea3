"""This process's place in the consumer group that hands out the shards.

The group's consumer only joins and heartbeats; it reads nothing. What it believes can be out of date, so
ownership is taken from the broker's own description of the group, and holds only briefly after each answer.
"""

import logging
import threading
import time
import uuid
from contextlib import closing, suppress
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, errors
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from monitor.cluster.layout import RESHARD, former_shards, parts
from monitor.cluster.log import TOPIC_CONFIGS, changelog_topic
from monitor.config.kafka import KafkaSettings
from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.sources.kafka.clients import Unreachable, ensure_topic, open_admin, open_consumer
from monitor.sources.kafka.waiting import Trouble
from monitor.threads import in_thread

log = logging.getLogger(__name__)

# A rejoin that outlasts one poll can stall in silence, so a poll is longer than any rejoin.
_POLL_MS = 60_000
_ASK_SECONDS = 1.0


def members_group(kafka: KafkaSettings) -> str:
    return f"{kafka.group}.members"


def describe(admin: KafkaAdminClient, kafka: KafkaSettings) -> dict[str, Any]:
    description: dict[str, Any] = admin.describe_groups([members_group(kafka)])[members_group(kafka)]
    return description


class Membership:
    def __init__(self, settings: Settings) -> None:
        kafka, failover = parts(settings)
        self._settings, self._kafka, self._timeout = settings, kafka, failover.session_timeout
        self._shards = {changelog_topic(kafka, shard.name): shard.name for shard in failover.shards}
        self._consumer: KafkaConsumer | None = None
        self._identity, self._settled = "", 0.0
        self._outage = Trouble(log, "the consumer group is out of reach", "the consumer group answers again")
        self._answer: tuple[float, frozenset[str]] = (-float("inf"), frozenset())

    @property
    def current(self) -> bool:
        """The broker has lately counted us in. This ends well before it could give our shards away."""
        return time.monotonic() - self._answer[0] < self._timeout * 0.6

    @property
    def assigned(self) -> frozenset[str]:
        """The shards to keep running. They outlast `current`: a short silence need not cost a restore."""
        heard, shards = self._answer
        return shards if time.monotonic() - heard < 1.5 * self._timeout else frozenset()

    def run(self, stop: threading.Event) -> None:
        """Stay in the group until `stop`, and then leave it."""
        try:
            while not stop.is_set():
                try:
                    self._attend(stop)
                except (Unreachable, errors.KafkaError) as error:
                    self._outage.report(cause=str(error))
                    stop.wait(_ASK_SECONDS)
        finally:
            self._leave()

    def _attend(self, stop: threading.Event) -> None:
        with closing(open_admin(self._kafka, request_timeout_ms=int(self._timeout * 500))) as admin:
            if former := former_shards(admin, self._settings):
                raise MonitorError(f"the shard {former[0]} has state, but is not in the settings. {RESHARD}")
            for topic in self._shards:
                ensure_topic(admin, topic, TOPIC_CONFIGS)
            self._settled = time.monotonic()
            while not stop.is_set():
                if self._consumer is None or time.monotonic() - self._settled > 3 * self._timeout:
                    self._join()
                asked = time.monotonic()
                self._hear(asked, describe(admin, self._kafka))
                self._outage.clear()
                stop.wait(min(_ASK_SECONDS, self._timeout / 8))

    def _hear(self, asked: float, group: dict[str, Any]) -> None:
        if group["error"]:
            return
        own = next((each for each in group["members"] if each["client_id"] == self._identity), None)
        if own is None:
            self._answer = -float("inf"), frozenset()
        elif group["group_state"] == "Stable":
            held = own["member_assignment"]["assigned_partitions"] if own["member_assignment"] else []
            topics = {each["topic"] for each in held if 0 in each["partitions"]}
            self._answer = asked, frozenset(name for topic, name in self._shards.items() if topic in topics)
            self._settled = asked
        elif self.current:
            self._answer = asked, self._answer[1]  # nothing moves until this rebalance ends, with us in it

    def _join(self) -> None:
        """With a new consumer: one that has lost its way does not find it again."""
        self._leave()
        self._identity, self._settled = f"conformal-monitor-{uuid.uuid4().hex[:12]}", time.monotonic()
        consumer = self._consumer = open_consumer(
            self._kafka,
            client_id=self._identity,
            group_id=members_group(self._kafka),
            partition_assignment_strategy=[StickyPartitionAssignor],
            session_timeout_ms=int(self._timeout * 1000),
            heartbeat_interval_ms=int(self._timeout * 100),
            max_poll_interval_ms=2 * _POLL_MS,
            auto_offset_reset="latest",
            retry_backoff_ms=250,
        )
        consumer.subscribe(list(self._shards), listener=_Pauser(consumer))
        in_thread("group", lambda: self._poll(consumer))

    def _poll(self, consumer: KafkaConsumer) -> None:
        poll = consumer.poll
        try:
            while consumer is self._consumer:
                poll(_POLL_MS)
        except Exception as error:  # closing it under the poll raises all sorts
            if self._consumer is consumer:
                log.warning("the group's consumer failed, and is rebuilt", extra={"cause": str(error)})
                self._settled = -float("inf")

    def _leave(self) -> None:
        consumer, self._consumer = self._consumer, None
        self._answer = -float("inf"), frozenset()
        if consumer is not None:
            with suppress(errors.KafkaError):
                consumer.close(autocommit=False, timeout_ms=2000)


class _Pauser(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: KafkaConsumer) -> None:
        self._consumer = consumer

    def on_partitions_assigned(self, assigned: object) -> None:
        self._consumer.pause(*self._consumer.assignment())

    def on_partitions_revoked(self, revoked: object) -> None:
        pass
