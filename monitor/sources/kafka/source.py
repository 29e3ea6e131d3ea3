"""Topics as one stream of batches, in rounds: read up to the last survey's ends, survey again, hand over."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import NamedTuple, Self, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors

from monitor.config.kafka import KafkaSettings
from monitor.sources.kafka import merge
from monitor.sources.kafka.clients import open_admin, open_consumer
from monitor.sources.kafka.garbage import Collector
from monitor.sources.kafka.positions import Positions
from monitor.sources.kafka.reader import Reader, Track, Unreadable, fetch_options, skip_unreadable
from monitor.sources.kafka.selection import Selection
from monitor.sources.kafka.survey import Survey, take_survey
from monitor.sources.kafka.waiting import Stopped, Trouble, unless_stopped

log = logging.getLogger(__name__)
Client = TypeVar("Client", KafkaAdminClient, KafkaConsumer)

BATCH_ROWS = 25_000
_SHORTEST_ROUND, _LONGEST_ROUND = 0.1, 1.0  # seconds; a full batch ends a round at once
_QUIET_ROUND = 2.0  # with nothing to read, a round is only a survey
_SURVEY_LIFE = 3.0
_PATIENCE = 30.0  # for a partition that gives nothing, before the others go on
_REQUEST_MS = 5000


class Rearranged(Exception):
    """Topics or partitions have come or gone. A new source takes up from the stored positions."""


class Round(NamedTuple):
    merged: merge.Merged
    survey: Survey
    stalled: frozenset[TopicPartition]  # unavailable for so long that the others went on


class KafkaSource:
    """One connection's worth of reading. After any exception, open another: nothing stored is lost."""

    def __init__(
        self,
        kafka: KafkaSettings,
        selection: Selection,
        positions: Positions,
        stop: threading.Event,
        leeway: float,
    ) -> None:
        """Each round moves `positions` past its rows. `leeway` is how far, in event time, the other
        partitions may run ahead of one that is unavailable."""
        self._kafka, self._selection, self._positions = kafka, selection, positions
        self._stop, self._leeway = stop, leeway
        self._horizon, self._collector = math.inf, Collector()
        self._stalling = Trouble(
            log, "a partition is unavailable, and the others go on without it", "every partition is available"
        )

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            self.admin = self._open(lambda: open_admin(self._kafka, request_timeout_ms=_REQUEST_MS))
            undo.callback(self.admin.close)
            self._survey = self._look()
            partitions = self._selection.among(self._survey.topics)
            self._positions.fit(partitions, self._survey.topics)
            self._tracks = [Track(partition, self._positions[partition]) for partition in partitions]
            self._lanes = [track.lane for track in self._tracks]
            self._aim(self._survey)
            self._start_reading()
            undo.callback(lambda: self._consumer.close())
            self._undo = undo.pop_all()
        self._handed = 0.0
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    def next_round(self) -> Round:
        """Takes two seconds or so at most, and may have no rows."""
        started, before = time.monotonic(), [track.read for track in self._tracks]
        survey = self._gather()
        if self._overtaken(survey):
            self._aim(survey)
            survey = self._gather()
        stalled = self._give_up_waiting()
        merged = merge.take(self._lanes, BATCH_ROWS, self._horizon)
        self._handed = time.monotonic()
        self._aim(survey)
        for track, read in zip(self._tracks, before, strict=True):
            in_vain = track.behind and track.read == read and not track.paused
            track.starved = track.starved + self._handed - started if in_vain else 0.0
            track.settle()
        if len(merged.batch):
            self._collector.collect_if_due()
        return Round(merged, survey, stalled)

    def _gather(self) -> Survey:
        """Read until a batch is due. The survey after it shows that the topics are still the same ones."""
        busy = any(track.behind or len(track.lane) for track in self._tracks)
        give_up = time.monotonic() + (_LONGEST_ROUND if busy else _QUIET_ROUND)
        while self._steer() < BATCH_ROWS and (now := time.monotonic()) < give_up:
            if self._stop.is_set():
                raise Stopped
            until = give_up
            if any(map(len, self._lanes)) and not any(lane.waiting for lane in self._lanes):
                until = self._handed + _SHORTEST_ROUND if self._horizon == math.inf else give_up
            if now >= until:
                break
            self._poll(min(until - now, 0.5))
        return self._confirm()

    def _steer(self) -> float:
        """Pause the partitions that are ahead, and resume the rest. Returns the rows that are ready."""
        unread = 0
        for track in self._tracks:
            track.lane.waiting = track.behind and track.starved < _PATIENCE
            unread += max(0, (track.goal or 0) - track.read) * track.lane.waiting
        load = 0.0
        for track, count in zip(self._tracks, merge.ready(self._lanes, self._horizon), strict=True):
            full = len(track.lane) > 0 and track.lane.load_after(count) >= self._reader.chunk
            # In a backlog, a fetch of finished partitions alone would sit at the broker, in the way.
            self._reader.pause(track, full or (unread > BATCH_ROWS and not track.behind))
            load += track.lane.loads(count).sum() if count else 0
        return load

    def _poll(self, seconds: float) -> None:
        try:
            self._reader.poll(seconds)
        except errors.OffsetOutOfRangeError as error:
            self._relocate(dict.fromkeys(error.args[0]))
        except errors.LogTruncationError as error:
            self._relocate({where: at and at.offset for where, at in error.divergent_offsets.items()})
        except Unreadable as error:
            log.error("the Kafka client cannot parse what it fetched", extra={"cause": str(error)})
            self._consumer.close()
            self._aim(self._confirm())
            with self._open(lambda: open_consumer(self._kafka, max_partition_fetch_bytes=1)) as probe:
                behind = [track for track in self._tracks if track.behind]
                unless_stopped(self._stop, lambda: skip_unreadable(probe, behind))
            self._start_reading()

    def _relocate(self, refused: Mapping[TopicPartition, int | None]) -> None:
        self._confirm()  # the offset may be out of range because the topic is a new one
        unless_stopped(self._stop, lambda: self._reader.relocate(self.admin, refused))

    def _overtaken(self, survey: Survey) -> bool:
        """After a pause or a burst, partitions that seemed finished are not, and must be waited for."""
        old = self._survey
        growth = sum(end - old.ends.get(partition, end) for partition, end in survey.ends.items())
        return growth > BATCH_ROWS or (growth > 0 and survey.asked - old.asked > _SURVEY_LIFE)

    def _give_up_waiting(self) -> frozenset[TopicPartition]:
        stalled = frozenset(track.partition for track in self._tracks if track.starved >= _PATIENCE)
        if stalled:
            self._stalling.report(partitions=[f"{topic}[{number}]" for topic, number in sorted(stalled)])
            self._horizon = min(self._horizon, merge.earliest(self._lanes) + self._leeway)
        else:
            self._stalling.clear()
            self._horizon = math.inf
        return stalled

    def _aim(self, survey: Survey) -> None:
        self._survey = survey
        for track in self._tracks:
            track.aim(survey.ends.get(track.partition))

    def _confirm(self) -> Survey:
        survey = self._look()
        if survey.topics != self._survey.topics:
            raise Rearranged
        return survey

    def _look(self) -> Survey:
        return unless_stopped(
            self._stop, lambda: take_survey(self.admin, self._selection.topics, self._selection)
        )

    def _start_reading(self) -> None:
        self._consumer = self._open(lambda: open_consumer(self._kafka, **fetch_options(len(self._tracks))))
        keep = bool(self._kafka.dead_letter_topic)
        self._reader = Reader(self._consumer, self._tracks, self._selection, keep)

    def _open(self, opener: Callable[[], Client]) -> Client:
        return unless_stopped(self._stop, opener, lambda client: client.close())
