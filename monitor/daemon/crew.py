"""Which shards this process runs."""

import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Protocol

from monitor.config.failover import DEFAULT_SHARD
from monitor.config.settings import Settings
from monitor.daemon.http_feed import HttpFeed
from monitor.daemon.shard import Shard
from monitor.daemon.worker import Feed, Worker
from monitor.events.batch import Batch
from monitor.sources.http import Inbox
from monitor.state.store import Store

log = logging.getLogger(__name__)


class Crew(Protocol):
    ready: threading.Event

    @property
    def workers(self) -> Sequence[Worker]: ...
    @property
    def in_group(self) -> bool | None: ...
    def run(self, stop: threading.Event) -> None: ...
    def reload(self, settings: Settings, warm_starts: Mapping[str, Batch]) -> None: ...


def make_crew(settings: Settings, warm_starts: Mapping[str, Batch], inbox: Inbox, afresh: bool) -> Crew:
    if settings.failover is None:
        return Solo(settings, warm_starts, inbox, afresh)
    from monitor.daemon.group import Group  # kafka-python is slow to import

    return Group(settings, warm_starts, afresh)


class Solo:
    """The default: one process, one shard, and state on the local disk alone."""

    in_group = None

    def __init__(
        self, settings: Settings, warm_starts: Mapping[str, Batch], inbox: Inbox, afresh: bool
    ) -> None:
        self._settings, self._warm_starts, self._inbox, self._afresh = settings, warm_starts, inbox, afresh
        self.ready = threading.Event()
        self.workers: list[Worker] = []

    def run(self, stop: threading.Event) -> None:
        with (
            closing(Store(self._settings.state / DEFAULT_SHARD)) as store,
            closing(Shard(store, self._settings, self._warm_starts, stop)) as shard,
        ):
            self.workers = [Worker(shard, self._feed(shard))]
            self.ready.set()
            log.info(
                "ready", extra={"state": str(self._settings.state), "models": len(shard.snapshot().models)}
            )
            self.workers[0].run(stop)

    def reload(self, settings: Settings, warm_starts: Mapping[str, Batch]) -> None:
        self.workers[0].reload(settings, warm_starts)

    def _feed(self, shard: Shard) -> Feed:
        if self._settings.kafka is None:
            return HttpFeed(shard, self._settings, self._inbox)
        from monitor.daemon.kafka_feed import KafkaFeed  # kafka-python is slow to import

        return KafkaFeed(shard, self._settings, afresh=self._afresh)
