"""A bounded queue of events, and the thread that delivers them."""

import atexit
import contextlib
import logging
import os
import random
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from monitor.logs import Allowance
from monitor.models.transport import Delivery, Kind, Sender, Transport

log = logging.getLogger(__name__)

CLOSE_SECONDS = 10.0
_LINGER = 0.05
_BATCH_BYTES = 2**20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_jitter = random.SystemRandom()  # leaves the application's seeded generator alone, and differs after a fork


@dataclass
class Counts:
    """Each event that was handed over is in exactly one of the first four."""

    sent: int = 0  # stored by the monitor, or by Kafka
    rejected: int = 0  # refused for good, here or there
    dropped: int = 0  # the queue was full, or the client closed first
    queued: int = 0
    retries: int = 0
    last_error: str = ""


class Outbox:
    def __init__(self, transport: Transport, capacity: int) -> None:
        self._transport, self._room = transport, capacity
        self._queue: deque[tuple[Kind, bytes]] = deque()
        self._counts = Counts()
        self._accepted = self._settled = 0  # events that entered the queue, and that it is done with
        self._backlog = False
        self._process = os.getpid()
        self._changed = threading.Condition()
        self._hurry, self._closed = threading.Event(), threading.Event()
        self._sender: Sender | None = None
        self._allowance = Allowance(most=5, period=60.0)
        self._thread = threading.Thread(target=self._run, name="conformal-monitor-send", daemon=True)

    def start(self) -> None:
        self._thread.start()
        atexit.register(self.close)

    @property
    def counts(self) -> Counts:
        with self._changed:
            return replace(self._counts)

    def put(self, kind: Kind, event: bytes) -> None:
        """A full queue drops the new event: the old ones include predictions whose labels are queued too."""
        with self._changed:
            if len(event) > self._room or self._closed.is_set():
                self._counts.dropped += 1
                return
            self._queue.append((kind, event))
            self._room -= len(event)
            self._counts.queued += 1
            self._accepted += 1
            if len(self._queue) == 1:
                self._changed.notify_all()

    def refuse(self, why: str) -> None:
        with self._changed:
            self._counts.rejected += 1
        self.complain("an event could not be sent", why)

    def complain(self, what: str, cause: str) -> None:
        self._counts.last_error = f"{what}: {cause}"
        if self._allowance.take(1):
            log.warning("%s: %s", what, cause)

    def flush(self, timeout: float | None) -> bool:
        with self._changed:
            # Events that come meanwhile are not waited for, or a busy server's flush would never end.
            wanted = self._accepted
            self._hurry.set()
            self._changed.wait_for(lambda: self._settled >= wanted or self._closed.is_set(), timeout)
            return self._settled >= wanted

    def close(self, timeout: float = CLOSE_SECONDS) -> bool:
        atexit.unregister(self.close)
        if os.getpid() != self._process:  # a forked child inherits the exit hook, but not the thread
            return True
        deadline = time.monotonic() + timeout
        self.flush(timeout)
        with self._changed:
            self._closed.set()
            lost, self._counts.queued = self._counts.queued, 0
            self._counts.dropped += lost
            self._queue.clear()
            self._changed.notify_all()
        if lost:
            log.warning("closed with %d events undelivered: %s", lost, self._counts.last_error)
        if self._thread.is_alive():
            self._thread.join(max(0.0, deadline - time.monotonic()))
        return not lost

    def _run(self) -> None:
        while batch := self._take():
            # Predictions go first, so that no label has to wait for its own.
            for kind in ("predictions", "labels"):
                self._deliver(kind, [event for its_kind, event in batch if its_kind == kind])
            with self._changed:
                self._settled += 0 if self._closed.is_set() else len(batch)
                self._changed.notify_all()
        self._disconnect()

    def _take(self) -> list[tuple[Kind, bytes]]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed.is_set())
        if not self._backlog:
            self._hurry.wait(_LINGER)
        batch, size = [], 0
        with self._changed:
            self._hurry.clear()
            while self._queue and size < _BATCH_BYTES:
                batch.append(self._queue.popleft())
                size += len(batch[-1][1])
            self._backlog = bool(self._queue)
        return batch

    def _deliver(self, kind: Kind, events: Sequence[bytes]) -> None:
        pause = _FIRST_PAUSE
        while events and not self._closed.is_set():
            delivery = self._attempt(kind, events)
            self._count(events, delivery)
            if delivery.rejected:
                self.complain(f"{len(delivery.rejected)} {kind} were rejected", delivery.rejected[0])
            if events := delivery.again:
                self.complain(f"{kind} cannot be delivered yet", delivery.why)
                self._disconnect()
                self._closed.wait(max(delivery.wait, 0) + pause * _jitter.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _attempt(self, kind: Kind, events: Sequence[bytes]) -> Delivery:
        try:
            if self._sender is None:
                self._sender = self._transport.sender()
                # Exit hooks run last to first, and a Kafka producer has just added one that closes it.
                atexit.unregister(self.close)
                atexit.register(self.close)
            return self._sender.send(kind, events)
        except Exception as error:
            return Delivery(again=events, why=str(error) or repr(error))

    def _count(self, events: Sequence[bytes], delivery: Delivery) -> None:
        done = len(events) - len(delivery.again)
        with self._changed:
            if self._closed.is_set():  # `close` has counted them as dropped
                return
            self._counts.sent += done - len(delivery.rejected)
            self._counts.rejected += len(delivery.rejected)
            self._counts.queued -= done
            self._counts.retries += bool(delivery.again)
            self._room += sum(map(len, events)) - sum(map(len, delivery.again))

    def _disconnect(self) -> None:
        sender, self._sender = self._sender, None
        if sender is not None:
            with contextlib.suppress(Exception):
                sender.close()
