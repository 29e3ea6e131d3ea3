"""What the client needs of a way to reach the monitor. Each connection is used by one thread only."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import msgspec

from monitor.errors import MonitorError
from monitor.export.thresholds import FORMAT, ModelThresholds

Kind = Literal["predictions", "labels"]


class Delivery(NamedTuple):
    """How a batch went. Events that are neither rejected nor to be sent again were taken."""

    rejected: Sequence[str] = ()  # why, for each event that was refused for good
    again: Sequence[bytes] = ()
    why: str = ""  # the cause of `again`
    wait: float = 0.0  # the least pause before the next try, in seconds


class News(NamedTuple):
    thresholds: ModelThresholds
    as_of: float  # the wall time at which they were last known to be the monitor's


class Sender(Protocol):
    def send(self, kind: Kind, events: Sequence[bytes]) -> Delivery:
        """May block. If it raises, the connection is closed and all of the events are sent again."""

    def close(self) -> None: ...


class Follower(Protocol):
    def fetch(self) -> News | None:
        """The model's latest thresholds, or None if there is nothing new. May block, and raise."""

    def close(self) -> None: ...


class Transport(Protocol):
    def sender(self) -> Sender: ...
    def follower(self, model: str) -> Follower: ...


class _Versioned(msgspec.Struct):
    format: int


def read_thresholds(text: bytes | msgspec.Raw) -> ModelThresholds:
    found = msgspec.json.decode(text, type=_Versioned).format
    if found != FORMAT:
        raise MonitorError(f"the monitor's thresholds have format {found}, and this client reads {FORMAT}")
    return msgspec.json.decode(text, type=ModelThresholds)
