"""/metrics, built at scrape time from a view. The names and their meanings are in `catalogue`."""

from collections.abc import Sequence
from functools import cache

from prometheus_client import CollectorRegistry, PlatformCollector, ProcessCollector, generate_latest

from monitor.events.batch import IGNORED, KINDS, REASONS
from monitor.export import catalogue as names
from monitor.export.exposition import Rows, Scrape, escaped, labels
from monitor.export.fleet import LABEL_OUTCOMES, PREDICTION_OUTCOMES, from_zero, owned_models, urgency
from monitor.views.alerts import MODEL_ALERTS, AlertsView, Episode
from monitor.views.calibration import CalibrationView, ClassView, Coverage, TargetView
from monitor.views.snapshot import DELAY_BOUNDS, DaemonView, IntakeView, ModelView, ShardView, SourceView

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SHARD_ALERTS = ("RecordsRejected", "MonitorLagging")  # those that can fire with no model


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
    _models(out, list(models.values()))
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
        out.add(names.PREDICTIONS, f'model="",outcome="{outcome}",{pairs}', count)
    for source in snapshot.sources or (SourceView(name="default", labels={}, waiting=0),):
        name = labels(source=source.name)
        out.add(names.WAITING_LABELS, f"{name},{pairs}", source.waiting)
        for outcome, count in from_zero(LABEL_OUTCOMES, source.labels).items():
            out.add(names.LABELS, f'{name},outcome="{outcome}",{pairs}', count)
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
    for topic, number in intake.unread_partitions:
        out.add(names.UNREAD_PARTITION, f"{pairs},{labels(topic=topic, partition=number)}", 1)
    out.add(names.UNDELIVERED_DEAD_LETTERS, pairs, intake.undelivered)
    for each in intake.partitions:
        partition = f"{pairs},{labels(topic=each.topic, partition=each.partition)}"
        out.add(names.PARTITION_OFFSET, partition, each.offset)
        out.add(names.LAG_RECORDS, partition, each.lag)
        out.add(names.LOST_RECORDS, partition, each.lost)


def _shard_alerts(out: Scrape, shard: ShardView, models: list[str]) -> None:
    firing = {(each.model, each.alert): each for each in sorted(shard.firing, key=urgency)}
    owners: list[tuple[str, str, Sequence[str]]] = [("", labels(model="", shard=shard.name), SHARD_ALERTS)]
    owners += [(model, f'model="{escaped(model)}"', MODEL_ALERTS) for model in models]
    alerts = [
        (f'alert="{alert}",{owner},segment="{escaped(episode.segment) if episode else ""}"', episode)
        for model, owner, possible in owners
        for alert in possible
        for episode in [firing.get((model, alert))]
    ]
    out.add_each(names.ALERT, alerts, bool)
    for pairs, episode in alerts:
        if episode:
            _episode(out, pairs, episode)


def _episode(out: Scrape, pairs: str, firing: Episode) -> None:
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


def _models(out: Scrape, owned: Sequence[tuple[ShardView, ModelView]]) -> None:
    models = [(f'model="{escaped(model.name)}"', model) for _, model in owned]
    for (shard, _), (pairs, model) in zip(owned, models, strict=True):
        whole = model.streams[0].calibration
        out.add(names.MODEL_INFO, f"{pairs},{_about(shard.name, model.source, whole.score, whole.method)}", 1)
    out.add_each(names.PENDING_PREDICTIONS, models, lambda model: model.pending)
    out.add_each(names.POOLED_PREDICTIONS, models, lambda model: model.pooled)
    out.add_each(names.EVENT_TIME, models, lambda model: model.time)
    out.add_each(names.LAST_PREDICTION_TIME, models, lambda model: model.prediction_received or None)
    out.add_each(names.LAST_LABEL_TIME, models, lambda model: model.label_received or None)
    outcomes = [
        (f'{pairs},outcome="{outcome}"', model.predictions.get(outcome, 0))
        for pairs, model in models
        for outcome in PREDICTION_OUTCOMES
    ]
    out.add_each(names.PREDICTIONS, outcomes, int)
    delays = [(pairs, (model.delay_counts, model.delay_sum)) for pairs, model in models]
    out.add_histograms(names.LABEL_DELAY, DELAY_BOUNDS, delays)
    _versions(out, models)
    streams = [
        (f'{pairs},segment="{escaped(stream.segment)}"', stream)
        for pairs, model in models
        for stream in model.streams
    ]
    _calibrations(out, [(pairs, stream.calibration) for pairs, stream in streams])
    _tests(out, [(pairs, stream.alerts) for pairs, stream in streams])


def _versions(out: Scrape, models: Rows[ModelView]) -> None:
    versions = [
        (f'{pairs},version="{escaped(version.name)}"', version)
        for pairs, model in models
        for version in model.versions
    ]
    out.add_each(names.VERSION_PREDICTIONS, versions, lambda version: version.predictions)
    out.add_each(names.VERSION_SCORED, versions, lambda version: version.scored)
    out.add_each(names.VERSION_COVERED, versions, lambda version: version.covered)
    judged = [(pairs, version) for pairs, version in versions if version.scored]
    out.add_each(names.VERSION_MEAN_SCORE, judged, lambda version: version.score_sum / version.scored)
    out.add_each(names.VERSION_START_TIME, versions, lambda version: version.first_seen)


def _tests(out: Scrape, streams: Rows[AlertsView]) -> None:
    out.add_each(names.EXCHANGEABILITY_EVIDENCE, streams, lambda tests: tests.evidence)
    out.add_each(names.EXCHANGEABILITY_ALARMS, streams, lambda tests: tests.alarms)
    out.add_each(names.PREDICTION_SHIFT_EVIDENCE, streams, lambda tests: tests.prediction_evidence)
    out.add_each(names.PREDICTION_SHIFT_ALARMS, streams, lambda tests: tests.prediction_alarms)
    out.add_each(names.HOLD_BACK, streams, lambda tests: tests.hold_back)
    out.add_each(names.HELD_LABELS, streams, lambda tests: tests.held)
    for pairs, tests in streams:
        for detector, count in tests.detector_alarms.items():
            out.add(names.DETECTOR_ALARMS, f'{pairs},detector="{detector}"', count)


def _calibrations(out: Scrape, streams: Rows[CalibrationView]) -> None:
    out.add_each(names.WARMING, streams, lambda stream: stream.warming)
    out.add_each(names.WINDOW_SCORES, streams, lambda stream: stream.window_size)
    classifiers = [(pairs, stream) for pairs, stream in streams if stream.sets]
    out.add_each(names.UNKNOWN_CLASS_LABELS, classifiers, lambda stream: stream.unknown_class_labels)
    _counts(out, _targets(streams))
    warm = [(pairs, stream) for pairs, stream in streams if not stream.warming]
    _gauges(out, _targets(warm))
    for sets, width, frozen_width in (
        (False, names.INTERVAL_WIDTH, names.FROZEN_INTERVAL_WIDTH),
        (True, names.SET_SIZE, names.FROZEN_SET_SIZE),
    ):
        targets = _targets([(pairs, stream) for pairs, stream in warm if stream.sets == sets])
        out.add_each(width, targets, lambda target: target.width)
        out.add_each(frozen_width, targets, lambda target: target.frozen_width)


def _counts(out: Scrape, targets: Rows[TargetView]) -> None:
    out.add_each(names.TARGET_COVERAGE, targets, lambda target: target.target)
    out.add_each(names.WIDTH_SUM, targets, lambda target: target.width_sum)
    out.add_each(names.FINITE_INTERVALS, targets, lambda target: target.width_count)
    out.add_each(names.INFINITE_INTERVALS, targets, lambda target: target.infinite)
    out.add_each(names.EMPTY_INTERVALS, targets, lambda target: target.empty)
    out.add_each(names.EXTRAPOLATED_INTERVALS, targets, lambda target: target.extrapolated)
    multilabel = [(pairs, target) for pairs, target in targets if target.risk is not None or target.risk_sum]
    out.add_each(names.RISK_SUM, multilabel, lambda target: target.risk_sum)
    intervals, classes = _intervals(targets), _classes(targets)
    out.add_each(names.SCORED, intervals, lambda coverage: coverage.scored)
    out.add_each(names.COVERED, intervals, lambda coverage: coverage.covered)
    out.add_each(names.CLASS_SCORED, classes, lambda each: each.coverage.scored)
    out.add_each(names.CLASS_COVERED, classes, lambda each: each.coverage.covered)


def _gauges(out: Scrape, targets: Rows[TargetView]) -> None:
    out.add_each(names.COVERAGE, _intervals(targets), lambda coverage: coverage.recent)
    out.add_each(names.ALPHA, targets, lambda target: target.alpha)
    out.add_each(names.THRESHOLD, targets, lambda target: target.threshold)
    out.add_each(names.LOWER_THRESHOLD, targets, lambda target: target.lower_threshold)
    out.add_each(names.FROZEN_THRESHOLD, targets, lambda target: target.frozen_threshold)
    out.add_each(names.RISK, targets, lambda target: target.risk)
    classes = _classes(targets)
    out.add_each(names.CLASS_COVERAGE, classes, lambda each: each.coverage.recent)
    out.add_each(names.CLASS_THRESHOLD, classes, lambda each: each.threshold)


def _targets(streams: Rows[CalibrationView]) -> Rows[TargetView]:
    return [
        (f"{pairs},{_target_pairs(target.target, position == 0)}", target)
        for pairs, stream in streams
        for position, target in enumerate(stream.targets)
    ]


def _intervals(targets: Rows[TargetView]) -> Rows[Coverage]:
    return [
        (f'{pairs},interval="{interval}"', coverage)
        for pairs, target in targets
        for interval, coverage in target.intervals.items()
    ]


def _classes(targets: Rows[TargetView]) -> Rows[ClassView]:
    return [
        (f'{pairs},class="{escaped(each.name)}"', each)
        for pairs, target in targets
        for each in target.classes
    ]


# These two take only what the settings name, so their caches stay small.


@cache
def _about(shard: str, source: str, score: str, method: str) -> str:
    return labels(shard=shard, source=source, score=score, method=method)


@cache
def _target_pairs(target: float, primary: bool) -> str:
    return labels(target=target, primary=str(primary).lower())
