"""The client's way to a monitor that reads Kafka."""

import time
from collections.abc import Sequence

from monitor.config.kafka import Cluster, Sasl, Tls
from monitor.errors import MonitorError
from monitor.models.transport import Delivery, Kind, News, read_thresholds

_PATIENCE = 30.0  # for a batch to be acknowledged, or the thresholds topic to be read to its end
_ASK_MS = 5000


class Kafka:
    """The topics must exist. `tls` and `sasl` are those of the monitor's own settings."""

    def __init__(
        self,
        brokers: str | Sequence[str],
        *,
        predictions: str = "predictions",
        labels: str = "labels",
        thresholds: str = "conformal-monitor-thresholds",
        tls: Tls | None = None,
        sasl: Sasl | None = None,
    ) -> None:
        # Here, and not on a background thread: a fork during an import leaves the child a broken module.
        from monitor.sources.kafka import clients

        names = brokers.split(",") if isinstance(brokers, str) else brokers
        try:
            self.cluster = Cluster(brokers=tuple(name.strip() for name in names), tls=tls, sasl=sasl)
        except ValueError as error:
            raise MonitorError(str(error)) from None
        clients.connection_options(self.cluster)  # a missing secret or certificate is an error now
        self.topics = {"predictions": predictions, "labels": labels}
        self._thresholds = thresholds

    def sender(self) -> "_Sender":
        return _Sender(self.cluster, self.topics)

    def follower(self, model: str) -> "_Follower":
        return _Follower(self.cluster, self._thresholds, model)


class _Sender:
    def __init__(self, cluster: Cluster, topics: dict[str, str]) -> None:
        from monitor.sources.kafka.clients import open_producer

        # Records expire before `send` gives up on them, so that none is in two queues at once.
        timeouts = {"request_timeout_ms": 10_000, "delivery_timeout_ms": 20_000}
        # An idempotent producer fails for good after one oversized record, and the monitor drops repeats.
        ordered = {"enable_idempotence": False, "max_in_flight_requests_per_connection": 1}
        self._producer = open_producer(cluster, linger_ms=10, batch_size=2**17, **timeouts, **ordered)
        self._topics = topics

    def send(self, kind: Kind, events: Sequence[bytes]) -> Delivery:
        from kafka import errors

        topic = self._topics[kind]
        try:
            self._producer.partitions_for(topic)
        except errors.KafkaError as error:
            raise MonitorError(f"the topic {topic} is missing or cannot be reached ({error})") from None
        pending, rejected, again, why = [], [], [], ""
        for event in events:
            try:
                pending.append((event, self._producer.send(topic, event)))
            except errors.MessageSizeTooLargeError as error:
                rejected.append(str(error))
        # Not `flush`, which fails when the producer has to split a batch that the broker finds too large.
        deadline = time.monotonic() + _PATIENCE
        for event, future in pending:
            try:
                future.get(max(0.0, deadline - time.monotonic()))
            except (errors.MessageSizeTooLargeError, errors.InvalidRecordError) as error:
                rejected.append(str(error))
            except errors.KafkaError as error:
                again.append(event)
                why = str(error)
        return Delivery(rejected, again, why)

    def close(self) -> None:
        self._producer.close(timeout=1)


class _Follower:
    def __init__(self, cluster: Cluster, topic: str, model: str) -> None:
        from monitor.sources.kafka.clients import open_consumer

        # With no group, every process reads the whole topic. Old offsets are compacted away, and not missed.
        self._consumer = open_consumer(cluster, auto_offset_reset="earliest", fetch_max_wait_ms=100)
        self._topic, self._key = topic, model.encode()

    def fetch(self) -> News | None:
        """Reads to the end first, so that a threshold which has been replaced is never served."""
        from kafka import TopicPartition
        from kafka.consumer.fetcher import ConsumerRecord

        consumer = self._consumer
        numbers = consumer.partitions_for_topic(self._topic)
        if not numbers:
            raise MonitorError(f"the topic {self._topic} does not exist yet")
        places = {TopicPartition(self._topic, number) for number in numbers}
        if places != consumer.assignment():
            consumer.assign(list(places))
        ends = consumer.end_offsets(list(places), timeout_ms=_ASK_MS)
        latest: ConsumerRecord | None = None
        deadline = time.monotonic() + _PATIENCE
        while any((consumer.position(place, _ASK_MS) or 0) < end for place, end in ends.items()):
            if time.monotonic() > deadline:
                raise MonitorError(f"the topic {self._topic} has stopped answering")
            for records in consumer.poll(200, max_records=10_000).values():
                deadline = time.monotonic() + _PATIENCE
                for record in records:
                    # A key moves to another partition when the topic grows, so offsets cannot order them all.
                    older = (
                        latest
                        and record.partition != latest.partition
                        and record.timestamp < latest.timestamp
                    )
                    if record.key == self._key and record.value and not older:
                        latest = record
        return None if latest is None else News(read_thresholds(latest.value), latest.timestamp / 1000)

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)
