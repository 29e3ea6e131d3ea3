"""An engine made durable: whatever `apply` has returned from survives a crash, and is counted once."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from monitor.config.failover import DEFAULT_SHARD
from monitor.config.settings import EngineSettings
from monitor.daemon.announce import Announcer
from monitor.engine.engine import Change, Result, UnknownModelError
from monitor.engine.stored import add_checkpoint, add_positions, resume
from monitor.errors import UnavailableError
from monitor.events.batch import Batch, empty_batch
from monitor.export.history import History
from monitor.records import Saved
from monitor.state.codec import decode, encode
from monitor.state.store import Store, StoreError, Writes
from monitor.views.snapshot import Snapshot

log = logging.getLogger(__name__)

_HISTORY = b"y"
_HISTORY_SECONDS = 600.0  # the page's charts are large and can afford to lose this much in a crash
_RETRY_SECONDS = 2.0
_SNAPSHOT_PATIENCE = 0.1
_COMMAND_PATIENCE = 20.0


class Shard:
    def __init__(
        self,
        store: Store,
        settings: EngineSettings,
        warm_starts: Mapping[str, Batch],
        stop: threading.Event,
        name: str = DEFAULT_SHARD,
    ) -> None:
        """Resume from `store`. A commit that fails is tried again and again, until `stop` is set."""
        self._engine, self._journal, self.positions = resume(store, settings)
        self.name, self.store, self._stop = name, store, stop
        self.committed, self.store_error = 0.0, ""
        self.history = History(decode(data) if (data := store.get(_HISTORY)) else None)
        self._announcer = Announcer()
        self._history_due = time.monotonic() + _HISTORY_SECONDS
        self._lock = threading.Lock()
        self._sound = True  # false once memory may be ahead of the store for good
        self.configure(settings, warm_starts)
        self._snapshot, self._stale = self._engine.snapshot(), False

    def apply(
        self,
        batch: Batch,
        positions: Saved | None = None,
        before_commit: Callable[[Result, Writes], None] | None = None,
    ) -> Result:
        """Count a batch, and store it together with the source's `positions` after it."""
        with self._changing():
            result = self._engine.process(batch)
            writes = Writes()
            if before_commit:
                before_commit(result, writes)
            add_positions(writes, positions)
            if self._engine.checkpoint_due or self._journal.full:
                self._checkpoint(writes)
            else:
                self._journal.append(batch, writes)
                self._commit(writes)
            self.positions = self.positions if positions is None else positions
        self._announcer.batch(batch, result)
        return result

    def snapshot(self) -> Snapshot:
        """Committed state only, or a crash would make counters fall, which Prometheus reads as a reset."""
        if self._stale and self._lock.acquire(timeout=_SNAPSHOT_PATIENCE):
            try:
                if self._stale and self._sound:
                    self._snapshot, self._stale = self._engine.snapshot(), False
            finally:
                self._lock.release()
        return self._snapshot

    def rebaseline(self, model: str) -> Change:
        return self._command(lambda: self._engine.rebaseline(model))

    def retire(self, model: str) -> Change:
        return self._command(lambda: self._engine.retire(model))

    def configure(self, settings: EngineSettings, warm_starts: Mapping[str, Batch]) -> Change:
        return self._command(lambda: self._engine.configure(settings, warm_starts))

    def retire_idle(self, now: float) -> Change:
        return self._command(lambda: self._engine.retire_idle(now))

    def sweep(self) -> None:
        """Go on counting a mass expiry, even if no more records come."""
        if self._engine.sweeping:
            self._command(lambda: Change([], self._engine.process(empty_batch()).episodes))

    def checkpoint(self) -> None:
        """Write the whole state, so that the next start has no journal to run."""
        self._history_due = 0.0
        self._command(lambda: Change([], []))

    def close(self) -> None:
        """Refuse whatever other threads may still ask, since the store is about to go."""
        with self._lock:
            self._sound = False

    def _command(self, act: Callable[[], Change]) -> Change:
        with self._changing(_COMMAND_PATIENCE):
            change = act()
            self._checkpoint(Writes())
        self._announcer.change(change)
        return change

    @contextmanager
    def _changing(self, patience: float = -1) -> Iterator[None]:
        if not self._lock.acquire(timeout=patience):
            raise UnavailableError(self.store_error or "the monitor is busy")
        try:
            if not self._sound:
                raise UnavailableError(self.store_error or "the monitor has stopped after an error")
            yield
            self._stale = True
        except UnknownModelError:
            raise
        except BaseException:
            self._sound = False
            raise
        finally:
            self._lock.release()

    def _checkpoint(self, writes: Writes) -> None:
        add_checkpoint(writes, self._engine, self._journal)
        if time.monotonic() >= self._history_due:
            writes.put(_HISTORY, encode(self.history.dump()))
            self._history_due = time.monotonic() + _HISTORY_SECONDS
        self._commit(writes)

    def _commit(self, writes: Writes) -> None:
        while True:
            try:
                self.store.commit(writes)
                break
            except StoreError as error:
                if not self.store_error:
                    log.error("nothing is taken until the state can be written", extra={"cause": str(error)})
                self.store_error = str(error)
                if self._stop.wait(_RETRY_SECONDS):
                    raise UnavailableError(self.store_error) from None
        if self.store_error:
            log.warning("the state can be written again; nothing was lost")
        self.committed, self.store_error = time.time(), ""
