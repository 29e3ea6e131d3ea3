"""One consistent picture of an engine, and of the daemon around it."""

import msgspec

from monitor.views.alerts import AlertsView, Episode
from monitor.views.calibration import CalibrationView

OVERFLOW = "__other__"  # the segment that pools those past the cap

# Upper bounds, in seconds, of the label-delay histogram. One more bucket takes the rest.
DELAY_BOUNDS = (
    1.0,
    10.0,
    60.0,
    300.0,
    900.0,
    3600.0,
    10800.0,
    21600.0,
    86400.0,
    259200.0,
    604800.0,
    2592000.0,
)


class StreamView(msgspec.Struct, frozen=True, kw_only=True):
    segment: str  # empty for the whole model
    calibration: CalibrationView
    alerts: AlertsView


class VersionView(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    first_seen: float
    last_seen: float
    predictions: int
    scored: int  # judged against the model's adaptive threshold, which versions share
    covered: int
    score_sum: float  # of those judged


class ModelView(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    source: str
    streams: tuple[StreamView, ...]  # the whole model first
    predictions: dict[str, int]  # matched, expired, defaulted, duplicate, rejected
    pending: int
    pooled: int = 0  # predictions whose segment was past the stream cap
    segment_by: tuple[str, ...] = ()  # from its settings: a client names its segments by these fields
    time: float  # the model's prediction clock
    prediction_received: float = 0.0  # wall time of the last prediction; 0 if none, and in a replay
    label_received: float = 0.0  # the same for the last label that matched
    delay_counts: tuple[int, ...] = ()  # by DELAY_BOUNDS, not cumulative
    delay_sum: float = 0.0
    versions: tuple[VersionView, ...] = ()
    sample_ids: tuple[str, ...] = ()  # of recent predictions


class SourceView(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    labels: dict[str, int]  # matched, orphaned, duplicate, conflict, rejected
    waiting: int
    sample_ids: tuple[str, ...] = ()  # of recent labels that found no prediction


class Rejection(msgspec.Struct, frozen=True, kw_only=True):
    time: float
    kind: str  # "prediction" or "label"
    model: str
    reason: str
    message: str
    excerpt: str = ""
    origin: str = ""


class Note(msgspec.Struct, frozen=True, kw_only=True):
    """Something done to a model: "rebaseline", "retire", "version" or "settings"."""

    time: float
    model: str
    action: str
    text: str


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    time: float = 0.0  # the latest model clock
    models: tuple[ModelView, ...] = ()
    sources: tuple[SourceView, ...] = ()
    unowned: dict[str, int] = {}  # prediction outcomes of no live model: unreadable records, retired models
    rejected: dict[tuple[str, str], int] = {}  # by kind and reason
    ignored: int = 0
    retimed: int = 0
    episodes: tuple[Episode, ...] = ()  # every open one and the latest closed ones, oldest first
    rejections: tuple[Rejection, ...] = ()  # the latest
    notes: tuple[Note, ...] = ()  # the latest


class PartitionView(msgspec.Struct, frozen=True, kw_only=True):
    topic: str
    partition: int
    offset: int  # the next to count
    lag: int | None  # records behind the broker; None until known
    lost: int = 0  # records that retention deleted unread


class IntakeView(msgspec.Struct, frozen=True, kw_only=True):
    """How a shard's input is doing. Times are wall times."""

    broker_up: bool | None = None  # None without Kafka
    partitions: tuple[PartitionView, ...] = ()
    missing_topics: tuple[str, ...] = ()
    unread_partitions: tuple[tuple[str, int], ...] = ()  # of its topics, that no shard lists
    undelivered: int | None = None  # dead letters that their topic refuses; None if no topic is set
    caught_up: float | None = None  # when the shard last had nothing left to read; None if never
    catching_up: bool = False  # working through a backlog, so that what it finds is not news


class ShardView(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    snapshot: Snapshot  # committed state only
    intake: IntakeView = IntakeView()
    firing: tuple[Episode, ...] = ()  # what on-call should hear of now
    committed: float = 0.0  # wall time of the last commit
    store_error: str = ""  # why commits are failing, if they are
    store_bytes: int = 0


class DaemonView(msgspec.Struct, frozen=True, kw_only=True):
    version: str
    started: float
    ready: bool
    settings_ok: bool = True  # false after a reload that was refused
    in_group: bool | None = None  # under failover: the broker has lately counted this process in
    group_shards: tuple[str, ...] = ()  # under failover: the name of every shard, whoever owns it
    shards: tuple[ShardView, ...] = ()  # those that this process owns now
