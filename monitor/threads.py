"""Work on the side: it must neither keep the process from ending, nor take much of a core."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Answer = TypeVar("Answer")

_SHARE = 0.01
_LONGEST_PAUSE = 10.0


def in_thread(name: str, call: Callable[[], Answer]) -> Future[Answer]:
    answer: Future[Answer] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return answer


def pause_after(cpu_seconds: float, least: float = 1.0) -> float:
    """How long a task that took this long should rest, so as to take a hundredth of a core."""
    return min(max(least, cpu_seconds / _SHARE), _LONGEST_PAUSE)
