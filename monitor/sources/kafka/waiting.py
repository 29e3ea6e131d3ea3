"""Waiting for a broker without going deaf to a stop, and saying so without flooding the log."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from typing import TypeVar

from monitor.threads import in_thread

Answer = TypeVar("Answer")

_REPEAT_SECONDS = 60.0


class Stopped(Exception):
    """The stop came while a call was waiting."""


def unless_stopped(
    stop: threading.Event, call: Callable[[], Answer], discard: Callable[[Answer], object] | None = None
) -> Answer:
    """Make a call that may block. On a stop it is left behind, and `discard` gets its late answer."""
    answer = in_thread("kafka-call", call)
    while not wait([answer], 0.1).done:
        if stop.is_set():
            if discard:
                answer.add_done_callback(lambda late: late.exception() or discard(late.result()))
            raise Stopped
    return answer.result()


class Trouble:
    """A fault that may last: logged when it starts, once a minute after that, and when it ends."""

    def __init__(self, log: logging.Logger, starts: str, ends: str) -> None:
        self._log, self._starts, self._ends = log, starts, ends
        self._logged: float | None = None

    def report(self, **details: object) -> None:
        if self._logged is None or time.monotonic() - self._logged >= _REPEAT_SECONDS:
            self._logged = time.monotonic()
            self._log.error(self._starts, extra=details)

    def clear(self) -> None:
        if self._logged is not None:
            self._logged = None
            self._log.warning(self._ends)
