"""The crew under failover: run whichever shards the consumer group hands to this process."""

import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import wait
from contextlib import closing

from monitor.cluster.layout import RESHARD, parts, shard_settings
from monitor.cluster.log import KafkaLog
from monitor.cluster.membership import Membership
from monitor.config.failover import ShardSettings
from monitor.config.settings import Settings
from monitor.daemon.kafka_feed import KafkaFeed
from monitor.daemon.shard import Shard
from monitor.daemon.worker import Worker
from monitor.errors import MonitorError, UnavailableError
from monitor.events.batch import Batch
from monitor.sources.kafka.clients import Unreachable
from monitor.state.changelog import Replica
from monitor.threads import in_thread

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.5  # the group is asked about once a second
_PARTING_SECONDS = 20.0


class Group:
    def __init__(self, settings: Settings, warm_starts: Mapping[str, Batch], afresh: bool) -> None:
        self._plan, self._afresh = (settings, warm_starts), afresh
        self._membership = Membership(settings)
        self._tenures: dict[str, _Tenure] = {}
        self._reloading = threading.Lock()
        self.ready = threading.Event()

    @property
    def in_group(self) -> bool:
        return self._membership.current

    @property
    def workers(self) -> list[Worker]:
        """Only while the broker vouches for them: a former owner must not go on exporting."""
        owned = self._membership.assigned if self._membership.current else ()
        tenures = [tenure for name, tenure in self._tenures.copy().items() if name in owned]
        return [worker for tenure in tenures if (worker := tenure.worker) and not tenure.stop.is_set()]

    def run(self, stop: threading.Event) -> None:
        leave = threading.Event()
        attending = in_thread("membership", lambda: self._membership.run(leave))
        self.ready.set()
        log.info("ready; waiting for the group to hand out shards")
        try:
            while not stop.wait(_TURN_SECONDS) and not attending.done():
                self._follow_assignment()
        finally:
            # Checkpoints first, so that the next owner finds no journal to run.
            for tenure in self._tenures.values():
                tenure.stop.set()
            wait([tenure.outcome for tenure in self._tenures.values()], _PARTING_SECONDS)
            leave.set()
            wait([attending], 3.0)
        if attending.done():
            attending.result()

    def reload(self, settings: Settings, warm_starts: Mapping[str, Batch]) -> None:
        with self._reloading:
            for tenure in self._tenures.copy().values():
                if worker := tenure.worker:
                    worker.reload(shard_settings(settings, tenure.shard), warm_starts)
                else:
                    tenure.stop.set()  # it is restoring under the old settings, and will start again
            self._plan = settings, warm_starts

    def _follow_assignment(self) -> None:
        assigned = self._membership.assigned
        for name, tenure in list(self._tenures.items()):
            if name not in assigned:
                tenure.stop.set()
            if tenure.outcome.done():
                del self._tenures[name]
                tenure.outcome.result()
        with self._reloading:
            for shard in parts(self._plan[0])[1].shards:
                if shard.name in assigned and shard.name not in self._tenures and self._membership.current:
                    self._tenures[shard.name] = _Tenure(shard, *self._plan, self._afresh)


class _Tenure:
    """One spell of owning one shard."""

    def __init__(
        self, shard: ShardSettings, settings: Settings, warm_starts: Mapping[str, Batch], afresh: bool
    ) -> None:
        self.shard, self._settings, self._warm_starts, self._afresh = shard, settings, warm_starts, afresh
        self.stop = threading.Event()
        self.worker: Worker | None = None
        self.outcome = in_thread(f"shard {shard.name}", self._run)

    def _run(self) -> None:
        try:
            self._hold()
            log.info("gave up a shard", extra={"shard": self.shard.name})
        except (UnavailableError, Unreachable) as error:
            log.warning("lost hold of a shard", extra={"shard": self.shard.name, "cause": str(error)})
            self.stop.wait(1.0)

    def _hold(self) -> None:
        name, (kafka, failover), began = self.shard.name, parts(self._settings), time.monotonic()
        own = shard_settings(self._settings, self.shard)
        with (
            closing(KafkaLog(kafka, name, failover.commit_timeout, self.stop)) as changelog,
            closing(Replica(own.state / name, changelog, afresh=self._afresh)) as store,
            closing(Shard(store, own, self._warm_starts, self.stop, name)) as shard,
        ):
            for model in shard.snapshot().models:
                if failover.home(model.name) != self.shard:
                    raise MonitorError(
                        f"the shard {name} holds the model {model.name!r}, and the settings do not put it "
                        f"there. {RESHARD}"
                    )
            seconds = round(time.monotonic() - began, 1)
            log.info("took a shard", extra={"shard": name, "seconds": seconds, "from": store.restored_from})
            worker = self.worker = Worker(shard, KafkaFeed(shard, own, afresh=self._afresh))
            try:
                worker.run(self.stop)
            finally:
                self.worker = None
