"""A shard at work: its feed, and the chores that go by the wall clock."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

import msgspec

from monitor.alerts.showing import Showing
from monitor.config.settings import Settings
from monitor.daemon.shard import Shard
from monitor.errors import UnavailableError
from monitor.events.batch import Batch
from monitor.views.snapshot import IntakeView, ShardView, Snapshot

log = logging.getLogger(__name__)

_STUCK_SECONDS = 300.0
_IDLE_CHECK_SECONDS = 3600.0


class Feed(Protocol):
    beat: float  # time.monotonic() of its loop's last turn

    def run(self, stop: threading.Event) -> None: ...
    def view(self) -> IntakeView: ...
    def reload(self, settings: Settings) -> None: ...


class Worker:
    def __init__(self, shard: Shard, feed: Feed) -> None:
        self.shard, self._feed = shard, feed
        self._showing, self._showing_lock = Showing(), threading.Lock()
        self._idle_checked = time.monotonic()
        self._charted: Snapshot | None = None

    @property
    def alive(self) -> bool:
        """False if the feed is stuck where a restart might help, which a full disk is not."""
        return bool(self.shard.store_error) or time.monotonic() - self._feed.beat < _STUCK_SECONDS

    def run(self, stop: threading.Event) -> None:
        """Feed the shard until `stop`, then leave a checkpoint."""
        try:
            self._feed.run(stop)
            self.shard.checkpoint()
        except UnavailableError as error:
            if not stop.is_set():
                raise
            log.warning("stopped with no last checkpoint; nothing is lost", extra={"cause": str(error)})

    def reload(self, settings: Settings, warm_starts: Mapping[str, Batch]) -> None:
        self.shard.configure(settings, warm_starts)
        self._feed.reload(settings)

    def view(self) -> ShardView:
        shard = self.shard
        view = ShardView(
            name=shard.name,
            intake=self._feed.view(),  # before the snapshot, so that "caught up" is never ahead of it
            snapshot=shard.snapshot(),
            committed=shard.committed,
            store_error=shard.store_error,
            store_bytes=shard.store.size,
        )
        with self._showing_lock:
            return msgspec.structs.replace(view, firing=self._showing.update(view, time.time()))

    def do_chores(self) -> None:
        view = self.view()
        if view.snapshot is not self._charted:
            self._charted = view.snapshot
            self.shard.history.add(view.snapshot)
        if view.store_error:
            return
        with suppress(UnavailableError):
            self.shard.sweep()
            # A model is not idle just because its records are still waiting to be read.
            reading = not view.intake.catching_up and view.intake.broker_up is not False
            if reading and time.monotonic() - self._idle_checked > _IDLE_CHECK_SECONDS:
                self._idle_checked = time.monotonic()
                self.shard.retire_idle(time.time())
