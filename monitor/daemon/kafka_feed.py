"""The loop that takes Kafka's records to a shard, and waits out whatever is wrong with Kafka."""

import functools
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from kafka import errors
from msgspec.structs import replace

from monitor.config.kafka import KafkaSettings
from monitor.config.settings import Settings
from monitor.daemon.kafka_reports import reporting
from monitor.daemon.shard import Shard
from monitor.engine.engine import Result
from monitor.errors import MonitorError
from monitor.events.decoder import Record
from monitor.events.registry import RegistryUnavailable
from monitor.sources.kafka.clients import Refused, Unreachable
from monitor.sources.kafka.dead_letters import DeadLetters, create_dead_letter_topic
from monitor.sources.kafka.group import refuse_lost_state
from monitor.sources.kafka.positions import Positions
from monitor.sources.kafka.progress import Progress
from monitor.sources.kafka.selection import Selection
from monitor.sources.kafka.source import KafkaSource, Rearranged
from monitor.sources.kafka.waiting import Stopped, Trouble, unless_stopped
from monitor.state.store import Writes
from monitor.views.snapshot import IntakeView

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


class _Plan(NamedTuple):
    kafka: KafkaSettings
    selection: Selection
    leeway: float


class KafkaFeed:
    def __init__(self, shard: Shard, settings: Settings, *, afresh: bool = False) -> None:
        """`afresh` lets a shard with no state start, though its group shows that it has run before."""
        self._shard, self._afresh = shard, afresh
        self._plan = _plan(settings, self._shard.name)
        self._progress = Progress(Positions.load(shard.positions), self._plan.selection)
        self._proven = False  # these settings have worked, so a refusal now is not a mistake in them
        self._outage = Trouble(log, "cannot read from Kafka; trying again", "reading from Kafka again")
        self._missing = Trouble(log, "waiting for topics that do not exist", "every topic exists now")
        self._unread = Trouble(log, "no shard lists these partitions", "every partition has a shard now")
        self._dead_letters = DeadLetters(shard.store, self._plan.kafka)
        self.beat = time.monotonic()
        # The library logs several lines for each failed attempt to connect. We say it once.
        verbose = log.isEnabledFor(logging.DEBUG)
        logging.getLogger("kafka").setLevel(logging.WARNING if verbose else logging.CRITICAL)

    def run(self, stop: threading.Event) -> None:
        with suppress(Stopped), closing(self._dead_letters):
            while not stop.is_set():
                plan = self._plan
                with reporting(self._shard, plan.kafka, plan.selection, lambda: bool(self.view().broker_up)):
                    while plan is self._plan and not stop.is_set():
                        self._attempt(plan, stop)

    def view(self) -> IntakeView:
        return replace(self._progress.view, undelivered=self._dead_letters.undelivered)

    def reload(self, settings: Settings) -> None:
        self._plan = _plan(settings, self._shard.name)
        self._dead_letters.kafka = self._plan.kafka

    def _attempt(self, plan: _Plan, stop: threading.Event) -> None:
        self.beat = time.monotonic()
        try:
            self._read(plan, stop)
        except Rearranged:
            log.info("the topics or their partitions have changed")
        except RegistryUnavailable as error:
            self._outage.report(cause=str(error))
            stop.wait(_RETRY_SECONDS)
        except (errors.KafkaError, Unreachable, Refused) as error:
            cause = _cause(error)
            if isinstance(cause, Refused) and not self._proven:
                raise cause from None
            self._progress.cut_off()
            self._outage.report(cause=str(cause))
            stop.wait(_RETRY_SECONDS)

    def _read(self, plan: _Plan, stop: threading.Event) -> None:
        shard, kafka = self._shard, plan.kafka
        positions = Positions.load(shard.positions)
        with KafkaSource(kafka, plan.selection, positions, stop, plan.leeway) as source:
            if shard.positions is None and not self._afresh:
                unless_stopped(stop, lambda: refuse_lost_state(source.admin, kafka.group, plan.selection))
            if kafka.dead_letter_topic and not self._proven:
                unless_stopped(stop, lambda: create_dead_letter_topic(source.admin, kafka))
            while plan is self._plan and not stop.is_set():
                (batch, records), survey, stalled = source.next_round()
                saved = positions.dump()
                # While no topic exists there is nothing to store, and the state stays as good as new.
                if len(batch) or self._dead_letters.due or (positions and saved != shard.positions):
                    shard.apply(batch, saved, functools.partial(self._bury, records))
                self._progress.counted(positions, plan.selection, survey, stalled)
                self._note_health()

    def _note_health(self) -> None:
        self.beat, self._proven = time.monotonic(), True
        self._outage.clear()
        if missing := self.view().missing_topics:
            self._missing.report(topics=missing)
        else:
            self._missing.clear()
        if unread := self.view().unread_partitions:
            self._unread.report(partitions=[f"{topic}[{number}]" for topic, number in unread])
        else:
            self._unread.clear()

    def _bury(self, records: Sequence[Record], result: Result, writes: Writes) -> None:
        self._dead_letters.add_to(writes, records, result.faults)


def _plan(settings: Settings, shard: str) -> _Plan:
    if (kafka := settings.kafka) is None:
        raise MonitorError("the settings have no [kafka] table")
    # Within half a deadline, no prediction expires for want of a label that is merely out of reach.
    leeway = min(model.deadline for model in (settings.defaults, *settings.models.values())) / 2
    return _Plan(kafka, Selection(settings, kafka.topics, shard), leeway)


def _cause(error: Exception) -> Exception:
    if isinstance(error, errors.TopicAuthorizationFailedError):
        topics = ", ".join(sorted(error.args[0])) if isinstance(error.args[0], set) else error.args[0]
        return Refused(f"Kafka does not let this user read {topics}: grant Read and Describe on the topic")
    return error
