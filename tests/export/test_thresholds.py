import json
import math

import msgspec

from monitor.export.thresholds import ModelThresholds, thresholds
from monitor.views.alerts import AlertsView
from monitor.views.calibration import CalibrationView, TargetView
from monitor.views.snapshot import ModelView, Snapshot, StreamView


def stream(segment, threshold, **more):
    target = TargetView(target=0.9, alpha=0.1, threshold=threshold, intervals={}, width=None, **more)
    calibration = CalibrationView(
        score="lac", method="aci", sets=True, warming=threshold is None, window_size=40, targets=(target,)
    )
    return StreamView(segment=segment, calibration=calibration, alerts=AlertsView(evidence=-9, alarms=0))


def published(*streams):
    model = ModelView(name="m", source="default", streams=streams, predictions={}, pending=0, time=5.0)
    document = thresholds(Snapshot(models=(model,)))["m"]
    text = msgspec.json.encode(document)
    assert msgspec.json.decode(text, type=ModelThresholds) == document
    return json.loads(text)


def test_a_warming_model_has_no_number():
    document = published(stream("", None))
    assert (document["format"], document["status"]) == (1, "warming")
    assert document["targets"] == [{"coverage": 0.9, "threshold": None}]


def test_infinite_thresholds_are_strict_json_and_differ_from_warming():
    (target,) = published(stream("", math.inf, lower_threshold=-math.inf))["targets"]
    assert (target["threshold"], target["lower_threshold"]) == ("Infinity", "-Infinity")


def test_classes_and_segments_have_their_own_and_a_warming_segment_has_none():
    whole = stream("", 0.5, class_thresholds={"fraud": math.inf, "fine": 0.2})
    document = published(whole, stream("JFK", 0.7), stream("LGA", None))
    assert document["targets"][0]["classes"] == {"fraud": "Infinity", "fine": 0.2}
    assert document["segments"]["JFK"]["targets"] == [{"coverage": 0.9, "threshold": 0.7}]
    assert document["segments"]["LGA"]["targets"] == []
