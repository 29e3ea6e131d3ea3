"""A shard's changelog as a Kafka topic. Its transactional id lets only the latest owner write."""

import logging
import struct
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import closing, suppress
from typing import TypeVar

from kafka import TopicPartition, errors

from monitor.config.kafka import KafkaSettings
from monitor.errors import MonitorError, UnavailableError
from monitor.sources.kafka.clients import open_admin, open_consumer, open_producer
from monitor.state.store import StoreError
from monitor.threads import in_thread

log = logging.getLogger(__name__)

Value = TypeVar("Value")

TOPIC_CONFIGS = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
TOPIC_CONFIGS |= {"segment.bytes": str(32 * 2**20)}  # trimming frees the broker's disk a segment at a time
_CHUNK_BYTES = 880_000
_CHUNK_KEY = struct.Struct(">II")  # which chunk of an entry, and of how many
_CLAIM = b"claim"


def changelog_topic(kafka: KafkaSettings, shard: str) -> str:
    return kafka.named("{group}.changelog.") + shard


class KafkaLog:
    def __init__(self, kafka: KafkaSettings, shard: str, patience: float, stop: threading.Event) -> None:
        """Take the shard from whoever had it. Waiting ends at `stop`, or for good after `patience`."""
        self.name = changelog_topic(kafka, shard)
        self._kafka, self._patience, self._stop = kafka, patience, stop
        self._partition = TopicPartition(self.name, 0)
        self._producer = open_producer(
            kafka,
            transactional_id=self.name,
            transaction_timeout_ms=int(max(2 * patience, 60) * 1000),
            compression_type="lz4",
            max_block_ms=int(patience * 1000),
        )
        try:
            self._guarded(self._producer.init_transactions)
            # All that any former owner committed lies before this record, so reading ends here.
            self._claimed = self._guarded(lambda: self._transact([(_CLAIM, uuid.uuid4().bytes)]))[0]
        except BaseException:
            self.close()
            raise

    def read(self, offset: int | None) -> Iterator[tuple[int, bytes]]:
        chunks: list[bytes] = []
        for record_offset, key, value in self._records(offset):
            if key == _CLAIM:
                continue
            if len(key or b"") != _CHUNK_KEY.size:
                raise StoreError(
                    f"the changelog {self.name} holds a foreign record at offset {record_offset}"
                )
            index, count = _CHUNK_KEY.unpack(key)
            if index == 0:
                start, chunks = record_offset, []
            if index == len(chunks):  # otherwise the entry's start was deleted, which its numbering will show
                chunks.append(value)
                if len(chunks) == count:
                    yield start, b"".join(chunks)

    def append(self, entries: list[bytes]) -> int:
        records: list[tuple[bytes, bytes]] = []
        for entry in entries:
            last, starts = len(records), range(0, len(entry), _CHUNK_BYTES)
            records += [
                (_CHUNK_KEY.pack(index, len(starts)), entry[start : start + _CHUNK_BYTES])
                for index, start in enumerate(starts)
            ]
        return self._guarded(lambda: self._transact(records))[last]

    def trim(self, offset: int) -> None:
        def delete() -> None:
            try:
                with closing(open_admin(self._kafka)) as admin:
                    admin.delete_records({self._partition: offset})
            except (errors.KafkaError, MonitorError) as error:
                log.warning("the changelog was not trimmed", extra={"topic": self.name, "cause": str(error)})

        self._guarded(delete)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._producer.close(timeout=0)

    def _transact(self, records: list[tuple[bytes, bytes]]) -> list[int]:
        self._producer.begin_transaction()
        sent = [self._producer.send(self.name, value, key, partition=0) for key, value in records]
        self._producer.commit_transaction()
        return [each.get(timeout=self._patience).offset for each in sent]

    def _records(self, offset: int | None) -> Iterator[tuple[int, bytes, bytes]]:
        sizes = {"max_partition_fetch_bytes": 8 * 2**20, "fetch_max_wait_ms": 100}
        with closing(open_consumer(self._kafka, **sizes)) as consumer:
            consumer.assign([self._partition])
            try:
                first = consumer.beginning_offsets([self._partition], timeout_ms=10_000)[self._partition]
                consumer.seek(
                    self._partition, offset if offset and first <= offset <= self._claimed else first
                )
                while not self._stop.is_set():
                    for record in consumer.poll(250).get(self._partition, ()):
                        if record.offset >= self._claimed:
                            return
                        yield record.offset, record.key, record.value
            except errors.KafkaError as error:
                raise self._explained(error) from None
        raise UnavailableError("asked to stop")

    def _guarded(self, call: Callable[[], Value]) -> Value:
        """The library's commit has no timeout and can block for ever, so it runs on a thread we can leave."""
        outcome = in_thread(f"commit {self.name}", call)
        # Counted in turns and not by the clock, so that a paused process does not wake to find itself late.
        grace = 8
        for _ in range(int(self._patience * 4)):
            if wait([outcome], timeout=0.25).done:
                try:
                    return outcome.result()
                except errors.KafkaError as error:
                    raise self._explained(error) from None
            grace -= self._stop.is_set()
            if not grace:
                raise UnavailableError("asked to stop while a commit was blocked")
        raise MonitorError(
            f"a commit to {self.name} has been blocked for {self._patience:g} s: "
            "ending, so that a standby or a restart takes over"
        )

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, errors.AuthorizationError | errors.MessageSizeTooLargeError):
            return MonitorError(f"Kafka refuses the changelog {self.name}: {error}")
        # Fenced, or unsure how the last commit went. The next restore reads the answer from the log.
        return UnavailableError(str(error))
