"""Garbage collection at the pace that the Kafka client needs."""

import gc
import time

from monitor.threads import pause_after

# A poll's records are freed together. With a lower threshold the collector would walk them first, which
# took a sixth of the daemon's time.
_THRESHOLD = 20_000


class Collector:
    """A poll that times out leaves a reference cycle, which holds the next fetch and the callers' batches.

    That is megabytes in a few objects, and Python's own collector goes by the count of objects.
    """

    def __init__(self) -> None:
        gc.set_threshold(_THRESHOLD)
        self._due = 0.0

    def collect_if_due(self) -> None:
        if time.monotonic() >= self._due:
            before = time.thread_time()
            gc.collect()
            self._due = time.monotonic() + pause_after(time.thread_time() - before, least=0.0)
