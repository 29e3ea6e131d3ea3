"""Whether the counted state is up to date with the broker."""

import time
from collections.abc import Collection

import msgspec
from kafka import TopicPartition

from monitor.sources.kafka.positions import Positions
from monitor.sources.kafka.selection import Selection
from monitor.sources.kafka.survey import Survey
from monitor.views.snapshot import IntakeView, PartitionView

_BACKLOG_SECONDS = 60.0  # what was produced longer ago than this is no longer news


class Progress:
    """Under steady load something is always unread. So being caught up means having counted all that some
    survey saw, and the time of it is that survey's."""

    def __init__(self, positions: Positions, selection: Selection) -> None:
        self.view = IntakeView(
            broker_up=False, partitions=_partitions(positions, selection), catching_up=True
        )
        self._milestone: Survey | None = None
        self._current: float | None = None  # like `caught_up`, but for the available partitions alone

    def counted(
        self,
        positions: Positions,
        selection: Selection,
        survey: Survey,
        stalled: Collection[TopicPartition],
    ) -> None:
        """Note that `positions` are stored."""
        wanted = set(selection.among(survey.topics)).difference(stalled)
        milestone = self._milestone
        if not (milestone and milestone.topics == survey.topics and wanted <= milestone.ends.keys()):
            milestone = survey
        caught_up, self._milestone = self.view.caught_up, milestone
        for each in (milestone, survey):
            if all(p in each.ends and (positions[p].offset or 0) >= each.ends[p] for p in wanted):
                self._current, self._milestone = each.asked, survey
                caught_up = caught_up if stalled else each.asked
        self.view = IntakeView(
            broker_up=True,
            partitions=_partitions(positions, selection, survey),
            missing_topics=selection.missing(survey.topics),
            unread_partitions=selection.unread(survey.topics),
            caught_up=caught_up,
            catching_up=self._current is None or time.time() - self._current > _BACKLOG_SECONDS,
        )

    def cut_off(self) -> None:
        unknown = tuple(msgspec.structs.replace(each, lag=None) for each in self.view.partitions)
        self.view = msgspec.structs.replace(self.view, broker_up=False, partitions=unknown)


def _partitions(
    positions: Positions, selection: Selection, survey: Survey | None = None
) -> tuple[PartitionView, ...]:
    ends = survey.ends if survey else {}
    return tuple(
        PartitionView(
            topic=where.topic,
            partition=where.partition,
            offset=place.offset or 0,
            lag=max(0, ends[where] - (place.offset or 0)) if where in ends else None,
            lost=place.lost,
        )
        for where, place in positions.of(selection)
    )
