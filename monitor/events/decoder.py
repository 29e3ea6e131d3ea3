"""Kafka records and HTTP bodies, as batches."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.config.kafka import Topic
from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.events import jsontext
from monitor.events.assembly import Assembler
from monitor.events.batch import LABEL, PREDICTION, Batch, concatenate
from monitor.events.faults import Refusal, excerpt
from monitor.events.mapping import Mapper, is_flat
from monitor.events.message import Converter, Messages, Record, origin_of
from monitor.events.shapes import Unread, unread
from monitor.records import Floats, Ints

__all__ = ["Decoder", "Record", "RequestDecoder"]

_AT_ONCE = 256  # records that are mapped together: few enough to stay in the processor's cache, once parsed
_IGNORED = Unread("ignored", "no entry's filters let it pass, or it holds no rows")


class Decoder:
    """Reads the records of one topic, given that topic's entries in the settings."""

    def __init__(self, settings: Settings, topics: Sequence[Topic]) -> None:
        first = topics[0]
        self._flat = len(topics) == 1 and is_flat(first)
        try:
            if any((each.format, each.registry) != (first.format, first.registry) for each in topics):
                raise MonitorError("its entries must agree on `format` and `registry`")
            self._converter = Converter(first, settings.limits)
            self._assemblers = [
                Assembler(
                    settings,
                    PREDICTION if each.kind == "predictions" else LABEL,
                    each.source,
                    each.time_format,
                )
                for each in topics
            ]
            self._mappers = [
                Mapper(each, own.shape, settings.limits)
                for each, own in zip(topics, self._assemblers, strict=True)
            ]
        except MonitorError as error:
            raise MonitorError(f"topic {first.name}: {error}") from None

    def decode(self, records: Sequence[Record], received: float) -> tuple[Batch, Ints]:
        """The events, and the position in `records` that each came from.

        Bad input never raises. `RegistryUnavailable` means that the same records must be tried again.
        """
        if self._flat:
            texts = [record.value for record in records]
            items, suspects = self._assemblers[0].shape.decode(texts)
            return _assemble(self._assemblers[0], items, suspects, records, received), np.arange(len(records))
        batches, places = [], []
        for assembler, (items, own) in zip(self._assemblers, self._map(records), strict=True):
            suspects = [row for row, item in enumerate(items) if type(item) is Unread]
            batches.append(_assemble(assembler, items, suspects, [records[place] for place in own], received))
            places += own
        origins, batch = np.array(places, np.int64), concatenate(batches)
        if (origins[:-1] <= origins[1:]).all():
            return batch, origins
        order = origins.argsort(kind="stable")
        return batch.take(order), origins[order]

    def _map(self, records: Sequence[Record]) -> list[tuple[list[Any], list[int]]]:
        """For each entry, its items and the record that each came from."""
        found, used = [(list[Any](), list[int]()) for _ in self._mappers], set[int]()
        for first in range(0, len(records), _AT_ONCE):
            messages = Messages(records[first : first + _AT_ONCE], self._converter, first)
            for number, mapper in enumerate(self._mappers):
                # One bad record is one rejection, however many entries there are.
                if number and (spent := used & messages.unreadable()):
                    messages = messages.part([place not in spent for place in messages.places])
                items, places = mapper.read(messages)
                found[number][0].extend(items)
                found[number][1].extend(places)
                used.update(places)
        ignored = sorted(set(range(len(records))) - used)
        found[0][0].extend([_IGNORED] * len(ignored))
        found[0][1].extend(ignored)
        return found


class RequestDecoder:
    """Reads the bodies of HTTP requests: flat JSON, one object or an array of them."""

    def __init__(self, settings: Settings) -> None:
        self._limits = settings.limits
        self._assembler = functools.lru_cache(64)(functools.partial(Assembler, settings))
        self._assembler(PREDICTION, "default")  # a bad setting shows now, and not at the first request

    def decode(self, body: bytes, kind: int, received: float, source: str = "default") -> Batch:
        """A row an element, where `kind` is PREDICTION or LABEL. A body that is refused whole is one row."""
        assembler = self._assembler(kind, source)
        texts: Sequence[jsontext.Text] = []
        items, suspects = assembler.shape.decode_array(body), list[int]()
        if items is None:
            try:
                texts = jsontext.elements(body, self._limits)
                items, suspects = assembler.shape.decode(texts)
            except Refusal as refusal:
                texts, items, suspects = [body], [unread(refusal)], [0]

        def locate(row: int) -> tuple[str, str]:
            nonlocal texts
            texts = texts or jsontext.elements(body, self._limits)
            return excerpt(memoryview(texts[row])), f"HTTP element {row}"

        return assembler.assemble(items, suspects, received, None, locate)


def _assemble(
    assembler: Assembler, items: list[Any], suspects: list[int], records: Sequence[Record], received: float
) -> Batch:
    """`records` has each item's record."""

    def stamps() -> Floats:
        given = np.fromiter([record.timestamp for record in records], np.float64, len(records))
        return np.where(given < 0, np.nan, given / 1000)

    def locate(row: int) -> tuple[str, str]:
        record = records[row]
        return excerpt(record.value or b""), origin_of(record)

    return assembler.assemble(items, suspects, received, stamps, locate)
