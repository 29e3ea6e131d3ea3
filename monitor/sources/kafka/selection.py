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
        self._shards = self._failover.shards if self._failover else ()
        self._own = next((each for each in self._shards if each.name == shard), None)
        self.topics = sorted({entry.name for entry in entries})
        # None stands for the partitions that no entry names.
        self._decoders: dict[tuple[str, int | None], Decoder] = {}
        for name in self.topics:
            own = [entry for entry in entries if entry.name == name]
            for number in {number for entry in own for number in entry.partitions or [None]}:
                self._decoders[name, number] = Decoder(settings, _entries_for(own, number))

    def __contains__(self, where: TopicPartition) -> bool:
        return self._configured(where) and (self._own is None or self._own.reads(*where))

    def decoder(self, where: TopicPartition) -> Decoder:
        return self._decoders.get(where) or self._decoders[where.topic, None]

    def decode(self, where: TopicPartition, records: Sequence[Record], received: float) -> tuple[Batch, Ints]:
        batch, origins = self.decoder(where).decode(records, received)
        if self._failover and self._shard:
            screen(batch, where, self._failover, self._shard)
        return batch, origins

    def among(self, layouts: Mapping[str, Layout]) -> list[TopicPartition]:
        """The wanted partitions that exist, in a fixed order."""
        return [where for where in _partitions(layouts) if where in self]

    def unread(self, layouts: Mapping[str, Layout]) -> tuple[TopicPartition, ...]:
        """Partitions that exist, and that the topics' entries ask for, but that no shard lists."""
        if self._own is None or not self._own.partitions:
            return ()
        wanted = filter(self._configured, _partitions(layouts))
        return tuple(where for where in wanted if not any(each.reads(*where) for each in self._shards))

    def missing(self, layouts: Mapping[str, Layout]) -> tuple[str, ...]:
        """Topics that do not exist, or lack a partition that is asked for by number."""
        numbered = [(name, number) for name, number in self._decoders if number is not None]
        if self._own:
            numbered += [(name, number) for name, some in self._own.partitions.items() for number in some]
        lacking = {
            name
            for name, number in numbered
            if name in layouts and number >= layouts[name].partitions and TopicPartition(name, number) in self
        }
        return tuple(name for name in self.topics if name not in layouts or name in lacking)

    def _configured(self, where: TopicPartition) -> bool:
        return where in self._decoders or (where.topic, None) in self._decoders


def _partitions(layouts: Mapping[str, Layout]) -> list[TopicPartition]:
    return [TopicPartition(name, n) for name in sorted(layouts) for n in range(layouts[name].partitions)]


def _entries_for(entries: Sequence[Topic], number: int | None) -> list[Topic]:
    found = [
        msgspec.structs.replace(entry, partitions=())
        for entry in entries
        if not entry.partitions or number in entry.partitions
    ]
    # An entry that is given twice must not count its records twice.
    return [entry for place, entry in enumerate(found) if entry not in found[:place]]
