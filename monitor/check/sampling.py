"""The latest records of each topic, and the older predictions that the latest labels belong to."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, TopicAuthorizationFailedError

from monitor.config.kafka import KafkaSettings, Topic
from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.events.batch import ACCEPTED, LABEL, PREDICTION, Batch, concatenate, empty_batch
from monitor.events.decoder import Decoder, Record
from monitor.records import Bools, Ints
from monitor.sources.kafka.clients import open_consumer

_PATIENCE = 30.0  # seconds without progress
_STRIDE = 20_000  # records searched at a time, newest first

Spans = dict[TopicPartition, range]


@dataclass
class TopicSample:
    name: str
    entries: list[Topic]
    decoder: Decoder
    partitions: int = 0  # none if the topic does not exist
    records: list[Record] = field(default_factory=list)
    batch: Batch = field(default_factory=empty_batch)
    origins: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # each row's place in `records`
    unread: Spans = field(default_factory=dict)  # the offsets before those that were read

    def carries(self, kind: int) -> bool:
        return any((entry.kind == "labels") == (kind == LABEL) for entry in self.entries)


@dataclass
class Sample:
    topics: list[TopicSample]
    existing: set[str]  # every topic that the broker shows us
    older: Batch  # predictions from before the latest, whose ids the sampled labels have
    searched: int  # records of predictions in which those ids were sought
    complete: bool  # whether that was all of them

    def accepted(self, kind: int) -> Batch:
        batch = concatenate([self.older, *(topic.batch for topic in self.topics)])
        return batch.take(np.flatnonzero(usable(batch, kind)))


def usable(batch: Batch, kind: int) -> Bools:
    found: Bools = (batch.rows["reason"] == ACCEPTED) & (batch.rows["kind"] == kind)
    return found


def take_sample(settings: Settings, kafka: KafkaSettings, records: int, search: int) -> Sample:
    """Read each topic's last `records`, then up to `search` older ones for the labels' predictions."""
    names = dict.fromkeys(topic.name for topic in kafka.topics)
    grouped = {name: [topic for topic in kafka.topics if topic.name == name] for name in names}
    topics = [TopicSample(name, entries, Decoder(settings, entries)) for name, entries in grouped.items()]
    with _explained(), open_consumer(kafka, fetch_max_wait_ms=100) as consumer:
        # Labels first, so that the prediction of each is already there when predictions are read.
        for topic in sorted(topics, key=lambda each: each.carries(PREDICTION)):
            _read_latest(consumer, topic, records)
        sample = Sample(topics, set(consumer.topics()), empty_batch(), 0, True)
        _search(consumer, sample, search)
    return sample


def _read_latest(consumer: KafkaConsumer, topic: TopicSample, count: int) -> None:
    places = [
        TopicPartition(topic.name, number) for number in sorted(consumer.partitions_for_topic(topic.name))
    ]
    if not places:
        return
    starts, ends = consumer.beginning_offsets(places), consumer.end_offsets(places)
    topic.partitions = len(places)
    topic.unread = {place: range(starts[place], ends[place]) for place in places}
    while len(topic.records) < count and any(topic.unread.values()):  # offsets may outnumber records
        chunks = _read(consumer, _take_newest(topic.unread, count - len(topic.records)))
        topic.records[:0] = [record for chunk in chunks for record in chunk]
    topic.batch, topic.origins = topic.decoder.decode(topic.records, time.time())


def _search(consumer: KafkaConsumer, sample: Sample, budget: int) -> None:
    topics = [topic for topic in sample.topics if topic.carries(PREDICTION)]
    wanted = np.setdiff1d(sample.accepted(LABEL).rows["key"], sample.accepted(PREDICTION).rows["key"])
    missing, found = wanted, [sample.older]
    sample.searched = sum(len(topic.records) for topic in topics)
    while (
        len(missing)
        and budget > 0
        and (open_topics := [each for each in topics if any(each.unread.values())])
    ):
        share = math.ceil(min(_STRIDE, budget) / len(open_topics))
        budget -= share * len(open_topics)
        for topic in open_topics:
            for chunk in _read(consumer, _take_newest(topic.unread, share)):
                batch, _ = topic.decoder.decode(chunk, time.time())
                hits = usable(batch, PREDICTION) & np.isin(batch.rows["key"], missing)
                found.append(batch.take(np.flatnonzero(hits)))
                sample.searched += len(chunk)
        missing = np.setdiff1d(wanted, np.concatenate([each.rows["key"] for each in found]))
    sample.older = concatenate(found)
    sample.complete = not any(any(topic.unread.values()) for topic in topics)


def _take_newest(unread: Spans, count: int) -> Spans:
    """Remove about `count` offsets from the ends of the partitions, and return them."""
    live = {place: span for place, span in unread.items() if span}
    share = math.ceil(count / len(live))
    unread.update({place: span[:-share] for place, span in live.items()})
    return {place: span[-share:] for place, span in live.items()}


def _read(consumer: KafkaConsumer, spans: Spans) -> Iterator[list[Record]]:
    consumer.assign(list(spans))
    consumer.resume(*spans)
    for place, span in spans.items():
        consumer.seek(place, span.start)
    left, progressed = dict(spans), time.monotonic()
    while left:
        for place, records in consumer.poll(200, max_records=_STRIDE).items():
            yield [record for record in records if record.offset in spans[place]]
            progressed = time.monotonic()
        for place, span in list(left.items()):
            if consumer.position(place, timeout_ms=_PATIENCE * 1000) >= span.stop:
                consumer.pause(place)
                del left[place]
        if left and time.monotonic() - progressed > _PATIENCE:
            place = next(iter(left))
            raise MonitorError(
                f"partition {place.partition} of {place.topic} gave nothing for {_PATIENCE:g} s"
            )


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TopicAuthorizationFailedError as error:
        raise MonitorError(
            f"Kafka refused access ({error}): grant this user Describe and Read on it"
        ) from None
    except KafkaError as error:
        raise MonitorError(f"reading from Kafka failed: {error}") from None
