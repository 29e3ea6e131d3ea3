"""Requests waiting for the engine. All that wait at one moment share one synced commit."""

import threading
import time
from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

from monitor.events.batch import Fault

_BYTES_AT_ONCE = 4 * 2**20


class FullError(Exception):
    pass


class Receipt(NamedTuple):
    events: int
    faults: dict[int, tuple[str, Fault]]  # by index in the request


class Request(NamedTuple):
    body: bytes
    kind: int
    source: str
    received: float
    reply: Future[Receipt]


class Inbox:
    def __init__(self, capacity: int) -> None:
        """`capacity` is in bytes of bodies."""
        self.capacity = capacity
        self._waiting: deque[Request] = deque()
        self._bytes = 0
        self._arrival = threading.Condition()

    def put(self, body: bytes, kind: int, source: str) -> Future[Receipt]:
        """Cancelling the future withdraws the request, unless it has been taken."""
        request = Request(body, kind, source, time.time(), Future())
        with self._arrival:
            if self._waiting and self._bytes + len(body) > self.capacity:
                raise FullError
            self._waiting.append(request)
            self._bytes += len(body)
            self._arrival.notify()
        return request.reply

    def take(self, timeout: float) -> list[Request]:
        taken: list[Request] = []
        with self._arrival:
            self._arrival.wait_for(lambda: self._waiting, timeout)
            floor = self._bytes - _BYTES_AT_ONCE
            while self._waiting and self._bytes >= floor:
                taken.append(self._waiting.popleft())
                self._bytes -= len(taken[-1].body)
        return [request for request in taken if request.reply.set_running_or_notify_cancel()]
