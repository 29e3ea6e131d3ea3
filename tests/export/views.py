"""Views written out by hand, with every field set somewhere."""

from msgspec.structs import replace

from monitor.export.history import History
from monitor.views.alerts import AlertsView, Episode
from monitor.views.calibration import CalibrationView, ClassView, Coverage, TargetView
from monitor.views.snapshot import (
    DaemonView,
    IntakeView,
    ModelView,
    Note,
    PartitionView,
    Rejection,
    ShardView,
    Snapshot,
    SourceView,
    StreamView,
    VersionView,
)

NOW = 1_700_000_000.0
MARKUP = '</script><img src=x onerror="window.injected=1"><!-- \\ & é'


def target(coverage=0.9, scored=5000, **changes):
    intervals = {
        "adaptive": Coverage(scored, round(scored * coverage), coverage),
        "frozen": Coverage(scored, round(scored * 0.85), 0.85),
    }
    view = TargetView(
        target=0.9,
        alpha=0.1,
        threshold=4.5,
        frozen_threshold=4.0,
        intervals=intervals,
        width=9.0,
        frozen_width=8.0,
        width_sum=9.0 * scored,
        width_count=scored,
    )
    return replace(view, **changes)


def stream(segment="", targets=None, alerts=None, **changes):
    calibration = CalibrationView(
        score="absolute",
        method="adaptive",
        sets=False,
        warming=False,
        window_size=1000,
        targets=targets or (target(),),
    )
    alerts = alerts or AlertsView(evidence=-3.5, alarms=2, prediction_evidence=-4.0, hold_back=600.0, held=12)
    return StreamView(segment=segment, calibration=replace(calibration, **changes), alerts=alerts)


def warming_stream(segment=""):
    intervals = {"adaptive": Coverage(0, 0, None), "frozen": Coverage(0, 0, None)}
    unset = dict.fromkeys(("threshold", "frozen_threshold", "width", "frozen_width"))
    targets = (target(scored=0, intervals=intervals, **unset),)
    return stream(segment, targets, AlertsView(evidence=-9.0, alarms=0), warming=True, window_size=4)


def model(name, *streams, **changes):
    view = ModelView(
        name=name,
        source="default",
        streams=streams or (stream(),),
        predictions={"matched": 5000},
        pending=40,
        time=NOW,
        prediction_received=NOW,
        label_received=NOW - 1,
    )
    return replace(view, **changes)


def shard(*models, name="default", firing=(), **changes):
    snapshot = replace(Snapshot(time=NOW, models=models, episodes=firing), **changes)
    return ShardView(name=name, snapshot=snapshot, firing=firing, committed=NOW, store_bytes=2**20)


def daemon(*shards):
    return DaemonView(version="1.2.3", started=NOW - 3600, ready=True, shards=shards)


def broken(name, **changes):
    episode = Episode(
        alert="ExchangeabilityBroken",
        model=name,
        start=NOW - 600,
        severity="page",
        paged=NOW - 300,
        escalations=(NOW - 300,),
        summary="Errors are larger: the old threshold now covers 61%.",
        changed=NOW - 900,
        kind="errors larger",
        value=0.61,
    )
    return replace(episode, **changes)


def delivery_model():
    served = target().intervals | {"served": Coverage(4000, 3200, 0.8)}
    first = target(intervals=served, lower_threshold=-2.0, infinite=3, empty=1, extrapolated=7)
    tests = AlertsView(evidence=-0.5, alarms=4, detector_alarms={"adwin": 9})
    return model(
        "delivery",
        stream("", (first, target(0.99, target=0.995, alpha=0.005)), tests, score="signed"),
        stream("north"),
        warming_stream("south"),
        predictions={"matched": 5000, "expired": 12, "duplicate": 3, "rejected": 2},
        pooled=5,
        delay_counts=(0, 0, 10, 490, 3000, 1500, 0, 0, 0, 0, 0, 0, 0),
        delay_sum=4.2e6,
        versions=tuple(
            VersionView(
                name=name,
                first_seen=NOW - age,
                last_seen=NOW,
                predictions=2520,
                scored=2500,
                covered=covered,
                score_sum=score,
            )
            for name, age, covered, score in (("v1", 9000, 2400, 5000.0), ("v2", 900, 2100, 7500.0))
        ),
        sample_ids=("order-17",),
    )


def everything():
    """Two shards, one with Kafka and in trouble, that between them give every metric a sample."""
    classes = (
        ClassView("cat", Coverage(4900, 4500, 0.92), 0.6),
        ClassView("dog", Coverage(100, 8, 0.08), 0.9),
    )
    sets = target(width=1.4, frozen_width=1.2, threshold=0.7, classes=classes, risk=0.09, risk_sum=450.0)
    rejection = Rejection(
        time=NOW,
        kind="prediction",
        model="delivery",
        reason="bad_number",
        message="`prediction` is NaN",
        excerpt='{"id": "order-9", "prediction": NaN}',
        origin="predictions[0] at 77",
    )
    first = shard(
        delivery_model(),
        firing=(broken("delivery"),),
        sources=(SourceView(name="default", labels={"matched": 5000}, waiting=3, sample_ids=("ORDER_17",)),),
        unowned={"rejected": 1},
        rejected={("prediction", "bad_number"): 2, ("prediction", "malformed"): 1},
        ignored=4,
        retimed=1,
        rejections=(rejection,),
        notes=(Note(time=NOW - 900, model="delivery", action="version", text="Version v2 appeared."),),
    )
    intake = IntakeView(
        broker_up=False,
        partitions=(PartitionView(topic="predictions", partition=0, offset=5057, lag=120, lost=30),),
        missing_topics=("labels",),
        unread_partitions=(("predictions", 3),),
        undelivered=2,
        caught_up=NOW - 60,
    )
    second = shard(
        model("pets", stream("", (sets,), score="lac", sets=True, unknown_class_labels=2)),
        name="vision",
        sources=(SourceView(name="default", labels={"matched": 5000, "orphaned": 6}, waiting=0),),
    )
    view = daemon(replace(first, intake=intake, store_error="No space left on device"), second)
    return replace(view, in_group=True, group_shards=("default", "vision", "elsewhere"))


def history_of(snapshot, samples=60, step=60.0):
    """A history in which each of the snapshot's models has looked as it does now."""
    history = History()
    for age in reversed(range(samples)):
        models = tuple(replace(each, time=each.time - age * step) for each in snapshot.models)
        history.add(replace(snapshot, models=models))
    return history
