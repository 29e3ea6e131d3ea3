"""How far each partition is counted. Stored in the same commit as what was counted."""

import logging
from collections import Counter
from collections.abc import Container, Iterable, Mapping

import msgspec
from kafka import TopicPartition

from monitor.records import Saved
from monitor.sources.kafka.survey import Layout

log = logging.getLogger(__name__)


class Place(msgspec.Struct):
    topic_id: str = ""
    offset: int | None = None  # the next to count; None means wherever the partition begins
    end: int = 0  # where the partition was last seen to end
    lost: int = 0


class Positions(dict[TopicPartition, Place]):
    """A partition that leaves the settings or the broker is remembered, to count once if it returns."""

    @classmethod
    def load(cls, saved: Saved | None) -> "Positions":
        positions = cls()
        for name, place in msgspec.convert(saved or {}, dict[str, Place]).items():
            topic, number = name.split(":")
            positions[TopicPartition(topic, int(number))] = place
        return positions

    def dump(self) -> Saved:
        return {f"{topic}:{number}": msgspec.structs.asdict(place) for (topic, number), place in self.items()}

    def of(self, wanted: Container[TopicPartition]) -> list[tuple[TopicPartition, Place]]:
        return [(where, self[where]) for where in sorted(self) if where in wanted]

    def fit(self, partitions: Iterable[TopicPartition], layouts: Mapping[str, Layout]) -> None:
        """Add the partitions that are new, and start again in a topic that was made again."""
        for where in partitions:
            self.setdefault(where, Place())
        lost: Counter[str] = Counter()
        for where, place in self.items():
            topic_id = layouts[where.topic].id if where.topic in layouts else ""
            if topic_id and place.topic_id not in ("", topic_id):
                unread = 0 if place.offset is None else max(0, place.end - place.offset)
                lost[where.topic] += unread
                place.offset, place.end, place.lost = None, 0, place.lost + unread
            place.topic_id = topic_id or place.topic_id
        for topic, count in lost.items():
            log.error(
                "the topic was deleted and made again, or is another cluster's: reading from its beginning",
                extra={"topic": topic, "lost": count},
            )
