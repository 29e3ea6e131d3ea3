"""Kafka records and HTTP bodies, as batches."""

import functools
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from monitor.config.kafka import Topic
from monitor.config.settings import Settings
from monitor.events import jsontext
from monitor.events.assembly import Assembler
from monitor.events.batch import LABEL, PREDICTION, Batch
from monitor.events.faults import Refusal, excerpt
from monitor.events.shapes import unread
from monitor.records import Floats, Ints


class Record(Protocol):
    """What is read of kafka-python's `ConsumerRecord`."""

    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


class Decoder:
    """Reads the records of one topic, given that topic's entries in the settings."""

    def __init__(self, settings: Settings, topics: Sequence[Topic]) -> None:
        topic = topics[0]
        self._assembler = Assembler(
            settings, PREDICTION if topic.kind == "predictions" else LABEL, topic.source
        )

    def decode(self, records: Sequence[Record], received: float) -> tuple[Batch, Ints]:
        """The events, and the position in `records` that each came from. Bad input never raises."""
        texts = [b"null" if record.value is None else record.value for record in records]
        items, suspects = self._assembler.shape.decode(texts)

        def stamps() -> Floats:
            given = np.array([record.timestamp for record in records], np.float64)
            return np.where(given < 0, np.nan, given / 1000)

        def locate(row: int) -> tuple[str, str]:
            record = records[row]
            return excerpt(record.value or b""), f"{record.topic}[{record.partition}]@{record.offset}"

        return self._assembler.assemble(items, suspects, received, stamps, locate), np.arange(len(records))


class RequestDecoder:
    """Reads the bodies of HTTP requests: flat JSON, one object or an array of them."""

    def __init__(self, settings: Settings) -> None:
        self._limits = settings.limits
        self._assembler = functools.lru_cache(64)(functools.partial(Assembler, settings))
        self._assembler(PREDICTION, "default")  # a bad setting shows now, and not at the first request

    def decode(self, body: bytes, kind: int, received: float, source: str = "default") -> Batch:
        """A row an element, where `kind` is PREDICTION or LABEL. A body that is refused whole is one row."""
        assembler = self._assembler(kind, source)
        try:
            texts = jsontext.elements(body, self._limits)
            items, suspects = assembler.shape.decode(texts)
        except Refusal as refusal:
            texts, items, suspects = [body], [unread(refusal)], [0]
        return assembler.assemble(
            items,
            suspects,
            received,
            None,
            lambda row: (excerpt(memoryview(texts[row])), f"HTTP element {row}"),
        )
