"""Which partitions the settings ask for, and how each is decoded."""

from collections.abc import Mapping, Sequence

import msgspec
from kafka import TopicPartition

from monitor.config.kafka import Topic
from monitor.config.settings import Settings
from monitor.events.batch import Batch
from monitor.events.decoder import Decoder, Record
from monitor.records import Ints
from monitor.sources.kafka.screen import screen
from monitor.sources.kafka.survey import Layout


class Selection:
    def __init__(self, settings: Settings, entries: Sequence[Topic], shard: str = "") -> None:
        self._failover, self._shard = settings.failover, shard
        self.topics = sorted({entry.name for entry in entries})
        # None stands for the partitions that no entry names.
        self._decoders: dict[tuple[str, int | None], Decoder] = {}
        for name in self.topics:
            own = [entry for entry in entries if entry.name == name]
            for number in {number for entry in own for number in entry.partitions or [None]}:
                self._decoders[name, number] = Decoder(settings, _entries_for(own, number))

    def __contains__(self, where: TopicPartition) -> bool:
        return where in self._decoders or (where.topic, None) in self._decoders

    def decoder(self, where: TopicPartition) -> Decoder:
        return self._decoders.get(where) or self._decoders[where.topic, None]

    def decode(self, where: TopicPartition, records: Sequence[Record], received: float) -> tuple[Batch, Ints]:
        batch, origins = self.decoder(where).decode(records, received)
        if self._failover and self._shard:
            screen(batch, where, self._failover, self._shard)
        return batch, origins

    def among(self, layouts: Mapping[str, Layout]) -> list[TopicPartition]:
        """The wanted partitions that exist, in a fixed order."""
        every = (TopicPartition(name, n) for name in sorted(layouts) for n in range(layouts[name].partitions))
        return [where for where in every if where in self]

    def missing(self, layouts: Mapping[str, Layout]) -> tuple[str, ...]:
        """Topics that do not exist, or lack a partition that is asked for by number."""
        lacking = {
            name
            for name, number in self._decoders
            if name not in layouts or (number or 0) >= layouts[name].partitions
        }
        return tuple(sorted(lacking))


def _entries_for(entries: Sequence[Topic], number: int | None) -> list[Topic]:
    found = [
        msgspec.structs.replace(entry, partitions=())
        for entry in entries
        if not entry.partitions or number in entry.partitions
    ]
    # An entry that is given twice must not count its records twice.
    return [entry for place, entry in enumerate(found) if entry not in found[:place]]
