"""The loop that takes posted events to a shard."""

import bisect
import itertools
import threading
import time

from monitor.config.settings import Settings
from monitor.daemon.shard import Shard
from monitor.errors import UnavailableError
from monitor.events.batch import concatenate
from monitor.events.decoder import RequestDecoder
from monitor.sources.http import Inbox, Receipt, Request
from monitor.views.snapshot import IntakeView


class HttpFeed:
    def __init__(self, shard: Shard, settings: Settings, inbox: Inbox) -> None:
        self._shard, self._inbox = shard, inbox
        self._decoder = RequestDecoder(settings)
        self._caught_up = time.time()
        self.beat = time.monotonic()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            requests = self._inbox.take(timeout=0.25)
            self.beat = time.monotonic()
            try:
                if requests:
                    self._apply(requests)
            except BaseException:
                _turn_away(requests)
                raise
            self._caught_up = requests[-1].received if requests else time.time()
        while requests := self._inbox.take(timeout=0):
            _turn_away(requests)

    def reload(self, settings: Settings) -> None:
        self._decoder = RequestDecoder(settings)

    def view(self) -> IntakeView:
        return IntakeView(caught_up=self._caught_up)

    def _apply(self, requests: list[Request]) -> None:
        batches = [
            self._decoder.decode(each.body, each.kind, each.received, each.source) for each in requests
        ]
        result = self._shard.apply(concatenate(batches))
        receipts = [Receipt(len(batch), {}) for batch in batches]
        starts = list(itertools.accumulate(map(len, batches), initial=0))
        for row, fault in result.faults.items():
            position = bisect.bisect_right(starts, row) - 1
            receipts[position].faults[row - starts[position]] = fault
        for request, receipt in zip(requests, receipts, strict=True):
            request.reply.set_result(receipt)


def _turn_away(requests: list[Request]) -> None:
    for request in requests:
        request.reply.set_exception(UnavailableError("the monitor is stopping"))
