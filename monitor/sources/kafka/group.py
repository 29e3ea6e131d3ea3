"""Offsets in a consumer group. Reading never starts from them: they are for lag tools, and a witness."""

import logging
import time
from collections.abc import Container, Mapping

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition, errors

from monitor.errors import MonitorError

log = logging.getLogger(__name__)

_COORDINATOR_SECONDS = 20.0
_NOT_YET = (
    errors.CoordinatorNotAvailableError,
    errors.CoordinatorLoadInProgressError,
    errors.NotCoordinatorError,
)


def refuse_lost_state(admin: KafkaAdminClient, group: str, wanted: Container[TopicPartition]) -> None:
    """For a shard with no state. Offsets in its group show that it once had some."""
    try:
        committed = _committed(admin, group)
    except errors.GroupAuthorizationFailedError:
        log.warning("the group may not be read, so a lost state would go unnoticed", extra={"group": group})
        return
    read = sorted({where.topic for where, at in committed.items() if where in wanted and at.offset > 0})
    if read:
        raise MonitorError(
            f"the state folder is empty, but the consumer group {group} has already read {', '.join(read)}: "
            "the state was lost, or another monitor uses this group. Restore the folder, or set another "
            "`kafka.group`, or pass --start-afresh to count again from the earliest records"
        )


def commit_offsets(admin: KafkaAdminClient, group: str, offsets: Mapping[TopicPartition, int]) -> None:
    request = {where: OffsetAndMetadata(offset, "", -1) for where, offset in offsets.items()}
    for error in admin.alter_group_offsets(group, request).values():
        if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
            raise error


def _committed(admin: KafkaAdminClient, group: str) -> dict[TopicPartition, OffsetAndMetadata]:
    deadline = time.monotonic() + _COORDINATOR_SECONDS
    while True:
        try:
            return dict(admin.list_group_offsets(group)[group])
        except _NOT_YET:
            if time.monotonic() > deadline:  # a new cluster sets its coordinators up when first asked
                raise
            time.sleep(0.1)
