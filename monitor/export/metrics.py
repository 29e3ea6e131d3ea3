"""/metrics, built at scrape time from a view. The names and their meanings are in `catalogue`."""

from functools import cache
from itertools import accumulate

from prometheus_client import CollectorRegistry, PlatformCollector, ProcessCollector, generate_latest

from monitor.events.batch import IGNORED, KINDS, REASONS
from monitor.export import catalogue as names
from monitor.export.exposition import Scrape, labels
from monitor.export.fleet import LABEL_OUTCOMES, PREDICTION_OUTCOMES, from_zero, owned_models, urgency
from monitor.views.alerts import MODEL_ALERTS, AlertsView, Episode
from monitor.views.calibration import CalibrationView, ClassView, TargetView
from monitor.views.snapshot import DELAY_BOUNDS, DaemonView, IntakeView, ModelView, ShardView, SourceView

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SHARD_ALERTS = ("RecordsRejected", "MonitorLagging")  # those that can fire with no model

_BUCKETS = [labels(le=bound) for bound in (*DELAY_BOUNDS, "+Inf")]


def render_metrics(view: DaemonView) -> bytes:
    return monitor_metrics(view) + generate_latest(_process_registry())


@cache
def _process_registry() -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    PlatformCollector(registry=registry)
    return registry


def monitor_metrics(view: DaemonView) -> bytes:
    """The `conformal_` metrics, which depend on the view alone."""
    out = Scrape(names.METRICS)
    out.add(names.BUILD_INFO, labels(version=view.version), 1)
    out.add(names.START_TIME, "", view.started)
    out.add(names.READY, "", view.ready)
    out.add(names.SETTINGS_OK, "", view.settings_ok)
    out.add(names.SHARDS, "", len(view.shards))
    out.add(names.GROUP_MEMBER, "", view.in_group)
    for name in view.group_shards:
        out.add(names.SHARD_OWNED, labels(shard=name), any(shard.name == name for shard in view.shards))
    models = owned_models(view.shards)
    for shard, model in models.values():
        _model(out, shard.name, model)
    for shard in view.shards:
        owned = [name for name, (owner, _) in models.items() if owner is shard]
        _shard(out, shard)
        _shard_alerts(out, shard, owned)
        _actions(out, shard, set(owned))
    return out.text()


def _shard(out: Scrape, shard: ShardView) -> None:
    snapshot, pairs = shard.snapshot, labels(shard=shard.name)
    out.add(names.COMMIT_TIME, pairs, shard.committed or None)
    out.add(names.STORE_OK, pairs, not shard.store_error)
    out.add(names.STORE_BYTES, pairs, shard.store_bytes)
    out.add(names.IGNORED_RECORDS, pairs, snapshot.ignored)
    out.add(names.RETIMED_RECORDS, pairs, snapshot.retimed)
    _intake(out, pairs, shard.intake)
    for outcome, count in from_zero(PREDICTION_OUTCOMES, snapshot.unowned).items():
        out.add(names.PREDICTIONS, f'model="",{_pair("outcome", outcome)},{pairs}', count)
    for source in snapshot.sources or (SourceView(name="default", labels={}, waiting=0),):
        name = labels(source=source.name)
        out.add(names.WAITING_LABELS, f"{name},{pairs}", source.waiting)
        for outcome, count in from_zero(LABEL_OUTCOMES, source.labels).items():
            out.add(names.LABELS, f"{name},{_pair('outcome', outcome)},{pairs}", count)
    for kind in KINDS:
        for reason in REASONS[IGNORED + 1 :]:
            count = snapshot.rejected.get((kind, reason), 0)
            out.add(names.REJECTED_RECORDS, f"{labels(kind=kind, reason=reason)},{pairs}", count)


def _intake(out: Scrape, pairs: str, intake: IntakeView) -> None:
    out.add(names.BROKER_UP, pairs, intake.broker_up)
    out.add(names.CATCHING_UP, pairs, intake.catching_up)
    out.add(names.CAUGHT_UP_TIME, pairs, intake.caught_up)
    for topic in intake.missing_topics:
        out.add(names.MISSING_TOPIC, f"{pairs},{labels(topic=topic)}", 1)
    for each in intake.partitions:
        partition = f"{pairs},{labels(topic=each.topic, partition=each.partition)}"
        out.add(names.PARTITION_OFFSET, partition, each.offset)
        out.add(names.LAG_RECORDS, partition, each.lag)
        out.add(names.LOST_RECORDS, partition, each.lost)


def _shard_alerts(out: Scrape, shard: ShardView, models: list[str]) -> None:
    firing = {(each.model, each.alert): each for each in sorted(shard.firing, key=urgency)}
    for model in ("", *models):
        owner = labels(model=model) if model else labels(model="", shard=shard.name)
        for alert in MODEL_ALERTS if model else SHARD_ALERTS:
            episode = firing.get((model, alert))
            segment = labels(segment=episode.segment) if episode else 'segment=""'
            _alert(out, f"{_pair('alert', alert)},{owner},{segment}", episode)


def _alert(out: Scrape, pairs: str, firing: Episode | None) -> None:
    out.add(names.ALERT, pairs, firing is not None)
    if firing is not None:
        out.add(names.ALERT_PAGING, pairs, firing.severity == "page")
        out.add(names.ALERT_VALUE, pairs, firing.value)
        out.add(names.ALERT_INFO, f"{pairs},{labels(kind=firing.kind)}", 1)
        out.add(names.ALERT_ESCALATIONS, pairs, len(firing.escalations))
        out.add(names.ALERT_START_TIME, pairs, firing.start)
        out.add(names.ALERT_CHANGE_TIME, pairs, firing.changed)


def _actions(out: Scrape, shard: ShardView, models: set[str]) -> None:
    latest = {(note.model, note.action): note.time for note in shard.snapshot.notes if note.model in models}
    for (model, action), time in latest.items():
        out.add(names.ACTION_TIME, labels(model=model, action=action), time)


def _model(out: Scrape, shard: str, model: ModelView) -> None:
    pairs, whole = labels(model=model.name), model.streams[0].calibration
    about = labels(shard=shard, source=model.source, score=whole.score, method=whole.method)
    out.add(names.MODEL_INFO, f"{pairs},{about}", 1)
    out.add(names.PENDING_PREDICTIONS, pairs, model.pending)
    out.add(names.POOLED_PREDICTIONS, pairs, model.pooled)
    out.add(names.EVENT_TIME, pairs, model.time)
    out.add(names.LAST_PREDICTION_TIME, pairs, model.prediction_received or None)
    out.add(names.LAST_LABEL_TIME, pairs, model.label_received or None)
    for outcome, count in from_zero(PREDICTION_OUTCOMES, model.predictions).items():
        out.add(names.PREDICTIONS, f"{pairs},{_pair('outcome', outcome)}", count)
    _delays(out, pairs, model)
    _versions(out, pairs, model)
    _streams(out, pairs, model)


def _delays(out: Scrape, pairs: str, model: ModelView) -> None:
    counts = list(accumulate(model.delay_counts or [0] * len(_BUCKETS)))
    for bucket, count in zip(_BUCKETS, counts, strict=True):
        out.add(names.LABEL_DELAY, f"{pairs},{bucket}", count, "_bucket")
    out.add(names.LABEL_DELAY, pairs, model.delay_sum, "_sum")
    out.add(names.LABEL_DELAY, pairs, counts[-1], "_count")


def _versions(out: Scrape, model_pairs: str, model: ModelView) -> None:
    if not any(version.name for version in model.versions):
        return
    for version in model.versions:
        pairs = f"{model_pairs},{labels(version=version.name)}"
        out.add(names.VERSION_PREDICTIONS, pairs, version.predictions)
        out.add(names.VERSION_SCORED, pairs, version.scored)
        out.add(names.VERSION_COVERED, pairs, version.covered)
        out.add(
            names.VERSION_MEAN_SCORE, pairs, version.score_sum / version.scored if version.scored else None
        )
        out.add(names.VERSION_START_TIME, pairs, version.first_seen)


def _streams(out: Scrape, model_pairs: str, model: ModelView) -> None:
    for stream in model.streams:
        pairs, calibration = f"{model_pairs},{labels(segment=stream.segment)}", stream.calibration
        out.add(names.WARMING, pairs, calibration.warming)
        out.add(names.WINDOW_SCORES, pairs, calibration.window_size)
        if calibration.sets:
            out.add(names.UNKNOWN_CLASS_LABELS, pairs, calibration.unknown_class_labels)
        _tests(out, pairs, stream.alerts)
        for position, target in enumerate(calibration.targets):
            target_pairs = f"{pairs},{_target_pairs(target.target, position == 0)}"
            _counts(out, target_pairs, target)
            if not calibration.warming:
                _gauges(out, target_pairs, calibration, target)
            for each in target.classes:
                _class(out, target_pairs, each, calibration.warming)


def _tests(out: Scrape, pairs: str, alerts: AlertsView) -> None:
    out.add(names.EXCHANGEABILITY_EVIDENCE, pairs, alerts.evidence)
    out.add(names.EXCHANGEABILITY_ALARMS, pairs, alerts.alarms)
    out.add(names.PREDICTION_SHIFT_EVIDENCE, pairs, alerts.prediction_evidence)
    out.add(names.PREDICTION_SHIFT_ALARMS, pairs, alerts.prediction_alarms)
    out.add(names.HOLD_BACK, pairs, alerts.hold_back)
    out.add(names.HELD_LABELS, pairs, alerts.held)
    for detector, count in alerts.detector_alarms.items():
        out.add(names.DETECTOR_ALARMS, f"{pairs},{_pair('detector', detector)}", count)


def _counts(out: Scrape, pairs: str, target: TargetView) -> None:
    out.add(names.TARGET_COVERAGE, pairs, target.target)
    for interval, coverage in target.intervals.items():
        interval_pairs = f"{pairs},{_pair('interval', interval)}"
        out.add(names.SCORED, interval_pairs, coverage.scored)
        out.add(names.COVERED, interval_pairs, coverage.covered)
    out.add(names.WIDTH_SUM, pairs, target.width_sum)
    out.add(names.FINITE_INTERVALS, pairs, target.width_count)
    out.add(names.INFINITE_INTERVALS, pairs, target.infinite)
    out.add(names.EMPTY_INTERVALS, pairs, target.empty)
    out.add(names.EXTRAPOLATED_INTERVALS, pairs, target.extrapolated)
    if target.risk is not None or target.risk_sum:
        out.add(names.RISK_SUM, pairs, target.risk_sum)


def _gauges(out: Scrape, pairs: str, calibration: CalibrationView, target: TargetView) -> None:
    for interval, coverage in target.intervals.items():
        out.add(names.COVERAGE, f"{pairs},{_pair('interval', interval)}", coverage.recent)
    out.add(names.ALPHA, pairs, target.alpha)
    out.add(names.THRESHOLD, pairs, target.threshold)
    out.add(names.LOWER_THRESHOLD, pairs, target.lower_threshold)
    out.add(names.FROZEN_THRESHOLD, pairs, target.frozen_threshold)
    out.add(names.SET_SIZE if calibration.sets else names.INTERVAL_WIDTH, pairs, target.width)
    out.add(
        names.FROZEN_SET_SIZE if calibration.sets else names.FROZEN_INTERVAL_WIDTH, pairs, target.frozen_width
    )
    out.add(names.RISK, pairs, target.risk)


def _class(out: Scrape, target_pairs: str, view: ClassView, warming: bool) -> None:
    pairs = f"{target_pairs},{labels(**{'class': view.name})}"
    out.add(names.CLASS_SCORED, pairs, view.coverage.scored)
    out.add(names.CLASS_COVERED, pairs, view.coverage.covered)
    if not warming:
        out.add(names.CLASS_COVERAGE, pairs, view.coverage.recent)
        out.add(names.CLASS_THRESHOLD, pairs, view.threshold)


@cache
def _pair(name: str, value: str) -> str:
    """For values from a small fixed set only: the cache is never emptied."""
    return labels(**{name: value})


@cache
def _target_pairs(target: float, primary: bool) -> str:
    return labels(target=target, primary=str(primary).lower())
