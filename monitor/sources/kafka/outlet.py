"""A topic that the monitor writes."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from kafka import KafkaProducer, errors

from monitor.config.kafka import Cluster
from monitor.sources.kafka.clients import ensure_topic, open_admin, open_producer

_DELIVERY_MS = 15_000


class Message(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()


class Outlet:
    """Connects, and creates the topic, when first used and again after a failure."""

    def __init__(self, cluster: Cluster, topic: str, configs: dict[str, str]) -> None:
        self.topic, self._cluster, self._configs = topic, cluster, configs
        self._producer: KafkaProducer | None = None

    def deliver(self, messages: Sequence[Message]) -> list[int]:
        """Returns once the broker has them all, but for those that it finds too large: their places."""
        try:
            producer = self._producer or self._connect()
            sent = {}
            for place, (key, value, headers) in enumerate(messages):
                with contextlib.suppress(errors.MessageSizeTooLargeError):
                    sent[place] = producer.send(self.topic, value, key, list(headers))
            delivered = set()
            for place, future in sent.items():
                with contextlib.suppress(errors.MessageSizeTooLargeError):
                    future.get(2 * _DELIVERY_MS / 1000)
                    delivered.add(place)
        except errors.KafkaError:
            self.close()
            raise
        return [place for place in range(len(messages)) if place not in delivered]

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with contextlib.suppress(errors.KafkaError):
                producer.close(0)

    def _connect(self) -> KafkaProducer:
        with open_admin(self._cluster) as admin:
            ensure_topic(admin, self.topic, self._configs)
        self._producer = open_producer(
            self._cluster,
            compression_type="gzip",  # the one codec that every client reads
            # An idempotent producer fails for good at one oversize record. A repeat does no harm here.
            enable_idempotence=False,
            max_in_flight_requests_per_connection=1,  # a retry must not overtake a later threshold
            linger_ms=50,
            batch_size=2**19,  # requests are costly, and the client splits a batch that is too large
            max_request_size=2**25,
            request_timeout_ms=_DELIVERY_MS // 3,
            delivery_timeout_ms=_DELIVERY_MS,
        )
        return self._producer
