"""What a shard tells Kafka on the side: its offsets and its thresholds. A failure here stops nothing."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Protocol

import msgspec
from kafka import KafkaAdminClient, TopicPartition, errors

from monitor.config.kafka import KafkaSettings
from monitor.daemon.shard import Shard
from monitor.errors import MonitorError
from monitor.export.thresholds import thresholds
from monitor.records import Saved
from monitor.sources.kafka.clients import open_admin
from monitor.sources.kafka.group import commit_offsets
from monitor.sources.kafka.outlet import Message, Outlet
from monitor.sources.kafka.positions import Positions
from monitor.sources.kafka.selection import Selection
from monitor.sources.kafka.waiting import Trouble
from monitor.threads import pause_after
from monitor.views.snapshot import Snapshot

log = logging.getLogger(__name__)

_SECONDS = 1.0
_RETRY_SECONDS = 5.0
_REFRESH_SECONDS = 600.0  # a group's offsets expire, and a topic may have been emptied
_PARTING_SECONDS = 2.0
# Only a closed segment is compacted, and a new client reads all that is not.
_COMPACTED = {"cleanup.policy": "compact", "segment.ms": "600000", "segment.bytes": str(2**24)}


class _Report(Protocol):
    trouble: Trouble

    def send(self, refresh: bool) -> None: ...
    def close(self) -> None: ...


@contextmanager
def reporting(
    shard: Shard, kafka: KafkaSettings, selection: Selection, connected: Callable[[], bool]
) -> Iterator[None]:
    """Report while `connected`, and once more at the end if the broker answers soon enough."""
    reports: list[_Report] = [_Offsets(shard, kafka, selection)]
    if kafka.thresholds_topic:
        reports.append(_Thresholds(shard, kafka))
    done = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(report, connected, done), name="kafka-report", daemon=True)
        for report in reports
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        deadline = time.monotonic() + _PARTING_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))


def _repeat(report: _Report, connected: Callable[[], bool], done: threading.Event) -> None:
    pause, refreshed, last = _SECONDS, time.monotonic(), False
    with closing(report):
        while not last:
            last = done.wait(pause)
            if not connected():
                continue
            before, refresh = time.thread_time(), time.monotonic() - refreshed > _REFRESH_SECONDS
            try:
                report.send(refresh)
            except (errors.KafkaError, MonitorError) as error:
                report.trouble.report(cause=str(error))
                pause = _RETRY_SECONDS
            else:
                report.trouble.clear()
                refreshed = time.monotonic() if refresh else refreshed
                pause = pause_after(time.thread_time() - before, _SECONDS)


class _Offsets:
    def __init__(self, shard: Shard, kafka: KafkaSettings, selection: Selection) -> None:
        self._shard, self._kafka, self._selection = shard, kafka, selection
        self._admin: KafkaAdminClient | None = None
        self._seen: Saved | None = None
        self._sent: dict[TopicPartition, int] = {}
        self.trouble = Trouble(
            log,
            f"cannot commit offsets to the group {kafka.group}: counting goes on, but lag tools are misled",
            f"offsets are committed to the group {kafka.group} again",
        )

    def send(self, refresh: bool) -> None:
        saved = self._shard.positions
        if saved is self._seen and not refresh:
            return
        places = Positions.load(saved).of(self._selection)
        offsets = {where: place.offset for where, place in places if place.offset is not None}
        if offsets != self._sent or refresh:
            self._admin = self._admin or open_admin(self._kafka)
            try:
                commit_offsets(self._admin, self._kafka.group, offsets)
            except errors.KafkaError:
                self.close()  # the client would go on asking the same coordinator
                raise
        self._seen, self._sent = saved, offsets

    def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin:
            admin.close()


class _Thresholds:
    def __init__(self, shard: Shard, kafka: KafkaSettings) -> None:
        self._shard = shard
        self._outlet = Outlet(kafka, kafka.named(kafka.thresholds_topic), _COMPACTED)
        self._seen: Snapshot | None = None
        # None is a tombstone. An earlier run may have published the models that the shard starts with.
        self._sent: dict[str, bytes | None] = {model.name: b"" for model in shard.snapshot().models}
        self.trouble = Trouble(
            log,
            f"cannot write thresholds to the topic {self._outlet.topic}: they are still on /v1/thresholds",
            f"thresholds are written to the topic {self._outlet.topic} again",
        )
        self._oversize = Trouble(
            log, f"thresholds are too large for the topic {self._outlet.topic}: raise max.message.bytes", ""
        )

    def send(self, refresh: bool) -> None:
        snapshot = self._shard.snapshot()
        if snapshot is self._seen and not refresh:
            return
        wanted: dict[str, bytes | None] = {m: None for m, value in self._sent.items() if value is not None}
        wanted |= {model: msgspec.json.encode(each) for model, each in thresholds(snapshot).items()}
        due = [m for m, value in wanted.items() if value != self._sent.get(m, b"") or (refresh and value)]
        too_large = self._outlet.deliver([Message(model.encode(), wanted[model]) for model in due])
        if too_large:
            self._oversize.report(models=[due[place] for place in too_large[:10]])
        self._seen, self._sent = snapshot, wanted

    def close(self) -> None:
        self._outlet.close()
