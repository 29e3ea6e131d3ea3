"""Every metric that the monitor exports. A test holds docs/metrics.md to this list."""

from monitor.export.exposition import Kind, Metric

METRICS: list[Metric] = []

_STREAM = "model segment"
_TARGET = f"{_STREAM} target primary"
_ALERT = f"alert {_STREAM} shard"


def _metric(kind: Kind, name: str, labels: str, help: str) -> Metric:
    METRICS.append(Metric(f"conformal_{name}", kind, tuple(labels.split()), help))
    return METRICS[-1]


def _gauge(name: str, labels: str, help: str) -> Metric:
    return _metric("gauge", name, labels, help)


def _counter(name: str, labels: str, help: str) -> Metric:
    return _metric("counter", f"{name}_total", labels, help)


# Coverage and width
TARGET_COVERAGE = _gauge("target_coverage_ratio", _TARGET, "The coverage asked for.")
COVERAGE = _gauge(
    "coverage_ratio",
    f"{_TARGET} interval",
    "Coverage of the latest scored predictions. Absent while warming.",
)
SCORED = _counter("scored", f"{_TARGET} interval", "Predictions judged against their label.")
COVERED = _counter(
    "covered", f"{_TARGET} interval", "Judged predictions whose interval or set held the label."
)
INTERVAL_WIDTH = _gauge(
    "interval_width", _TARGET, "Mean width of the latest finite intervals, in the label's unit."
)
SET_SIZE = _gauge("set_size", _TARGET, "Mean number of classes in the latest sets.")
FROZEN_INTERVAL_WIDTH = _gauge(
    "frozen_interval_width", _TARGET, "The mean width that the baseline's threshold gives."
)
FROZEN_SET_SIZE = _gauge("frozen_set_size", _TARGET, "The mean set size that the baseline's threshold gives.")
WIDTH_SUM = _counter("width", _TARGET, "Sum of finite widths or set sizes.")
FINITE_INTERVALS = _counter("finite_intervals", _TARGET, "Intervals or sets summed in conformal_width_total.")
INFINITE_INTERVALS = _counter(
    "infinite_intervals", _TARGET, "Infinite intervals. They are in no width or sum."
)
EMPTY_INTERVALS = _counter("empty_intervals", _TARGET, "Empty intervals or sets.")
EXTRAPOLATED_INTERVALS = _counter(
    "extrapolated_intervals", _TARGET, "Intervals whose threshold lay past the window's largest score."
)
RISK = _gauge("risk_ratio", _TARGET, "Multi-label sets: the recent mean share of true classes left out.")
RISK_SUM = _counter("risk", _TARGET, "Multi-label sets: the sum of those shares over judged predictions.")

# Calibration
THRESHOLD = _gauge(
    "threshold",
    _TARGET,
    "The score threshold in force; for the signed score, the upper one. Absent while warming.",
)
LOWER_THRESHOLD = _gauge("lower_threshold", _TARGET, "The signed score's lower threshold.")
FROZEN_THRESHOLD = _gauge("frozen_threshold", _TARGET, "The baseline's threshold.")
ALPHA = _gauge("alpha", _TARGET, "The miss rate at which the controller now reads its threshold.")
WARMING = _gauge("warming", _STREAM, "1 while the stream has too few labels for a threshold of its own.")
WINDOW_SCORES = _gauge("window_scores", _STREAM, "Scores in the calibration window.")

# Classes
CLASS_COVERAGE = _gauge(
    "class_coverage_ratio", f"{_TARGET} class", "Recent adaptive coverage of labels of this class."
)
CLASS_SCORED = _counter("class_scored", f"{_TARGET} class", "Judged predictions whose label was this class.")
CLASS_COVERED = _counter("class_covered", f"{_TARGET} class", "Those whose set held it.")
CLASS_THRESHOLD = _gauge(
    "class_threshold", f"{_TARGET} class", "The class's own threshold, under per-class calibration."
)
UNKNOWN_CLASS_LABELS = _counter(
    "unknown_class_labels", _STREAM, "Labels of a class that the prediction did not list."
)

# Drift tests
EXCHANGEABILITY_EVIDENCE = _gauge(
    "exchangeability_evidence", _STREAM, "log10 of the test's statistic over its alarm level. It alarms at 0."
)
EXCHANGEABILITY_ALARMS = _counter(
    "exchangeability_alarms", _STREAM, "Alarms of the exact test on the scores. Most raise no alert."
)
PREDICTION_SHIFT_EVIDENCE = _gauge(
    "prediction_shift_evidence", _STREAM, "The same evidence for the predictions alone."
)
PREDICTION_SHIFT_ALARMS = _counter(
    "prediction_shift_alarms", _STREAM, "Alarms of the test on the predictions alone."
)
DETECTOR_ALARMS = _counter(
    "detector_alarms", f"{_STREAM} detector", "Alarms of each configured river detector."
)
HOLD_BACK = _gauge(
    "hold_back_seconds", _STREAM, "How long the test waits for a label, to take labels in prediction order."
)
HELD_LABELS = _gauge("held_labels", _STREAM, "Labels that the test is holding back.")

# Alerts
ALERT = _gauge("alert", _ALERT, "1 while the alert fires, else 0.")
ALERT_PAGING = _gauge("alert_paging", _ALERT, "While it fires: 1 for a page, 0 for a warning.")
ALERT_VALUE = _gauge(
    "alert_value", _ALERT, "While it fires: its size, such as what the old threshold now covers."
)
ALERT_INFO = _gauge("alert_info", f"{_ALERT} kind", "While it fires: 1, with the kind of change.")
ALERT_ESCALATIONS = _gauge("alert_escalations", _ALERT, "While it fires: how often it has got worse.")
ALERT_START_TIME = _gauge("alert_start_timestamp_seconds", _ALERT, "While it fires: when it opened.")
ALERT_CHANGE_TIME = _gauge(
    "alert_change_timestamp_seconds", _ALERT, "While it fires: the estimated time of the change."
)

# The join
PREDICTIONS = _counter("predictions", "model outcome shard", "Predictions by final outcome.")
PENDING_PREDICTIONS = _gauge("pending_predictions", "model", "Predictions waiting for a label.")
POOLED_PREDICTIONS = _counter(
    "pooled_predictions", "model", "Predictions whose segment was past the stream cap."
)
LABELS = _counter("labels", "source outcome shard", "Labels by final outcome.")
WAITING_LABELS = _gauge("waiting_labels", "source shard", "Labels waiting for a prediction.")
LABEL_DELAY = _metric(
    "histogram", "label_delay_seconds", "model", "Event time from a prediction to its label."
)
REJECTED_RECORDS = _counter(
    "rejected_records", "kind reason shard", "Rejected predictions and labels, by reason."
)
IGNORED_RECORDS = _counter("ignored_records", "shard", "Records left out on purpose, such as by a filter.")
RETIMED_RECORDS = _counter(
    "retimed_records", "shard", "Records whose impossible time was replaced by their receipt time."
)

# Models and versions
MODEL_INFO = _gauge(
    "model_info", "model shard source score method", "1, with where and how the model is calibrated."
)
EVENT_TIME = _gauge("event_timestamp_seconds", "model", "The model's prediction clock, in event time.")
LAST_PREDICTION_TIME = _gauge(
    "last_prediction_timestamp_seconds", "model", "When the latest prediction was received."
)
LAST_LABEL_TIME = _gauge(
    "last_label_timestamp_seconds", "model", "When the latest label that matched was received."
)
ACTION_TIME = _gauge(
    "action_timestamp_seconds", "model action", "The latest rebaseline, new version or change of settings."
)
VERSION_PREDICTIONS = _counter("version_predictions", "model version", "Predictions of this version.")
VERSION_SCORED = _counter(
    "version_scored", "model version", "Those judged against the model's adaptive threshold."
)
VERSION_COVERED = _counter("version_covered", "model version", "Those that it covered.")
VERSION_MEAN_SCORE = _gauge(
    "version_mean_score", "model version", "Mean score of those judged. Lower is better."
)
VERSION_START_TIME = _gauge(
    "version_start_timestamp_seconds", "model version", "Event time of the version's first prediction."
)

# The daemon
BUILD_INFO = _gauge("build_info", "version", "1, with the monitor's version.")
START_TIME = _gauge("start_timestamp_seconds", "", "When the process started.")
READY = _gauge("ready", "", "1 once the process is ready, as on /readyz.")
SETTINGS_OK = _gauge("settings_ok", "", "0 after a reload was refused. The earlier settings stay in force.")
SHARDS = _gauge("shards", "", "Shards that this process owns. 0 on a standby.")
GROUP_MEMBER = _gauge("group_member", "", "Under failover: 0 while the consumer group is out of reach.")
SHARD_OWNED = _gauge("shard_owned", "shard", "Under failover: 1 if this process owns the shard, else 0.")
COMMIT_TIME = _gauge("commit_timestamp_seconds", "shard", "When the latest checkpoint was committed.")
STORE_OK = _gauge("store_ok", "shard", "0 while commits fail.")
STORE_BYTES = _gauge("store_bytes", "shard", "Size of the state on disk.")
CATCHING_UP = _gauge("catching_up", "shard", "1 while the shard works through a backlog.")
CAUGHT_UP_TIME = _gauge(
    "caught_up_timestamp_seconds", "shard", "When the shard last had nothing left to read."
)
BROKER_UP = _gauge("broker_up", "shard", "1 while Kafka answers. Absent without Kafka.")
MISSING_TOPIC = _gauge(
    "missing_topic", "shard topic", "1 for a configured topic that the broker does not have."
)
UNREAD_PARTITION = _gauge(
    "unread_partition",
    "shard topic partition",
    "1 for a partition of the shard's topics that no shard lists.",
)
UNDELIVERED_DEAD_LETTERS = _gauge(
    "undelivered_dead_letters", "shard", "Dead letters that wait because their topic cannot be written."
)
PARTITION_OFFSET = _gauge("partition_offset", "shard topic partition", "The next offset to count.")
LAG_RECORDS = _gauge(
    "lag_records", "shard topic partition", "Records on the broker that are not yet counted."
)
LOST_RECORDS = _counter(
    "lost_records", "shard topic partition", "Records that retention deleted before they were read."
)
