"""A consumer that fills one lane a partition, in bounded memory, and skips nothing in silence."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from kafka import KafkaAdminClient, KafkaConsumer, OffsetSpec, TopicPartition, errors

from monitor.events.decoder import Record
from monitor.sources.kafka.clients import Options
from monitor.sources.kafka.merge import Lane
from monitor.sources.kafka.positions import Place
from monitor.sources.kafka.selection import Selection
from monitor.sources.kafka.survey import find_offsets

log = logging.getLogger(__name__)

# The broker holds a small fetch back for this long, which makes batches of a trickle at no cost to us.
FETCH_WAIT_MS = 250


class Unreadable(Exception):
    """The client could not parse what it fetched. It does not say where, and cannot be used again."""


class Track:
    """A partition that is being read."""

    def __init__(self, partition: TopicPartition, place: Place) -> None:
        self.partition, self.lane, self._place = partition, Lane(), place
        self.read = place.offset or 0  # the next offset to fetch
        self.begun = place.offset is not None
        self.goal: int | None = None  # read up to here before the others go on; None while unknown
        self.paused = False
        self.starved = 0.0  # seconds for which it has been waited for in vain
        self._gaps: list[range] = []

    @property
    def behind(self) -> bool:
        return self.goal is None or self.read < self.goal

    def aim(self, end: int | None) -> None:
        self.goal = end
        self.begun |= not self.behind

    def skip_to(self, offset: int, why: str) -> None:
        if self.begun:
            self._gaps.append(range(self.read, offset))
            log.error(why, extra=self.where | {"offset": self.read, "lost": offset - self.read})
        self.read, self.begun = offset, True

    def settle(self) -> None:
        """Bring its place up to the first record that is not handed over."""
        place = self._place
        place.end = place.end if self.goal is None else self.goal
        if self.begun:
            place.offset = int(self.lane.offsets[0]) if len(self.lane) else self.read
            # A gap counts once it is passed: a restart before that would find it again.
            while self._gaps and self._gaps[0].stop <= place.offset:
                place.lost += len(self._gaps.pop(0))

    @property
    def where(self) -> dict[str, object]:
        return {"topic": self.partition.topic, "partition": self.partition.partition}


def fetch_options(partitions: int) -> Options:
    """The client holds a fetch for each partition, so many partitions get smaller ones."""
    each = min(max(2**26 // max(partitions, 1), 2**16), 2**20)
    return {
        "max_partition_fetch_bytes": each,
        "fetch_min_bytes": each // 4,
        "fetch_max_bytes": 2**24,
        "fetch_max_wait_ms": FETCH_WAIT_MS,
    }


class Reader:
    def __init__(
        self, consumer: KafkaConsumer, tracks: Sequence[Track], selection: Selection, keep: bool
    ) -> None:
        """With `keep`, lanes hold on to the raw records."""
        self._consumer, self._selection, self._keep = consumer, selection, keep
        self._tracks = {track.partition: track for track in tracks}
        self.chunk = min(max(200_000 // max(len(tracks), 1), 256), 4000)  # records a poll
        consumer.assign(list(self._tracks))
        for track in tracks:
            track.paused = False
            consumer.seek(track.partition, track.read)

    def poll(self, seconds: float) -> None:
        # The client keeps an error that cuts a poll short for the next one. If that partition were paused
        # in between, it would drop the error and later spin for ever. So end on a full or an empty poll.
        wanted = self.chunk
        while wanted and (polled := self._fetch(seconds, wanted)):
            received, seconds = time.time(), 0
            for partition, records in polled.items():
                self._add(self._tracks[partition], records, received)
                wanted -= len(records)
        if wanted:
            self._pass_markers()

    def pause(self, track: Track, paused: bool) -> None:
        if paused != track.paused:
            (self._consumer.pause if paused else self._consumer.resume)(track.partition)
            track.paused = paused

    def relocate(self, admin: KafkaAdminClient, refused: Mapping[TopicPartition, int | None]) -> None:
        """Move partitions whose offset the broker no longer has. A value is where its log diverged."""
        starts = find_offsets(admin, list(refused), OffsetSpec.EARLIEST)
        ends = find_offsets(admin, list(refused), OffsetSpec.LATEST)
        for partition, diverged in refused.items():
            track = self._tracks[partition]
            if track.read < starts[partition]:
                track.skip_to(starts[partition], "retention deleted records before they were read")
            elif (offset := ends[partition] if diverged is None else diverged) < track.read:
                log.error(
                    "the broker has lost records that were already read: going back to where its log ends",
                    extra=track.where | {"offset": track.read, "end": offset},
                )
                track.read = offset
            self._consumer.seek(partition, track.read)

    def _fetch(self, seconds: float, most: int) -> dict[TopicPartition, list[Record]]:
        try:
            return dict(self._consumer.poll(1000 * seconds, most))
        except Exception as error:
            if _from_parsing(error):
                raise Unreadable(repr(error)) from error
            raise

    def _add(self, track: Track, records: Sequence[Record], received: float) -> None:
        batch, origins = self._selection.decode(track.partition, records, received)
        first, last = records[0].offset, records[-1].offset
        gapless = last - first < len(records)
        offsets = np.arange(first, last + 1) if gapless else np.array([record.offset for record in records])
        track.lane.add(batch, origins, offsets, records if self._keep else ())
        track.read, track.begun = last + 1, True

    def _pass_markers(self) -> None:
        """Transaction markers and aborted records take up offsets, but are never delivered."""
        for track in self._tracks.values():
            if track.behind and not track.paused:
                track.read = self._consumer.position(track.partition, timeout_ms=0) or track.read


def skip_unreadable(probe: KafkaConsumer, tracks: Iterable[Track]) -> None:
    """Try each partition alone, and move it past the records that the client cannot parse."""
    for track in tracks:
        probe.assign([track.partition])
        offset = track.read
        while offset < (track.goal or 0) and not _readable(probe, track.partition, offset):
            offset += 1
        if offset > track.read:
            track.begun = True
            track.skip_to(offset, "skipping records that the Kafka client cannot parse")


def _readable(probe: KafkaConsumer, partition: TopicPartition, offset: int) -> bool:
    probe.seek(partition, offset)
    try:
        probe.poll(2000, 1)
    except Exception as error:
        return not _from_parsing(error)
    return True


def _from_parsing(error: Exception) -> bool:
    """Each codec has errors of its own, which the client lets through."""
    return isinstance(error, errors.CorruptRecordError) or not isinstance(error, errors.KafkaError)
