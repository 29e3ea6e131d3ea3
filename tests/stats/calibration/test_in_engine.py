"""Settings and events reach calibration through the real decoder and join."""

import numpy as np
import pytest

from monitor import Calibrator
from monitor.engine.scratch import scratch_engine
from monitor.stats.calibration.layout import METHODS
from monitor.stats.steps import ISSUE
from tests.support.events import START, batch_of, settings_with

COUNT, DELAY, CLASSES = 300, 7, ["a", "b", "c"]
CASES = [
    *({"score": score} for score in ("signed", "normalised", "cqr", "ready", "lac", "multilabel")),
    *({"method": method, "coverage": [0.8, 0.975]} for method in METHODS),
    {"score": "lac", "per_class": True},
    {"window_age": "50s"},
]


def examples(score):
    """The arguments of `Calibrator.run`, and the same as predictions and labels."""
    random = np.random.default_rng(0)
    if score in ("lac", "multilabel"):
        rows, truths = random.dirichlet([1] * 3, COUNT), random.random((COUNT, 3)) < 0.4
        labels = random.choice(CLASSES, COUNT).tolist()
        given = {"probabilities": rows, "label": labels if score == "lac" else truths}
        labels = labels if score == "lac" else [np.array(CLASSES)[each].tolist() for each in truths]
        return given, [{"probabilities": dict(zip(CLASSES, row, strict=True))} for row in rows], labels
    value, labels = random.normal(size=(2, COUNT))
    given = {"prediction": value, "std": random.random(COUNT), "lower": value - 1, "upper": value + 1}
    given["weight"] = 1 + random.random(COUNT)
    predictions = [{name: values[index] for name, values in given.items()} for index in range(COUNT)]
    return given | {"label": labels}, predictions, labels


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))
def test_the_engine_issues_what_a_calibrator_does(case):
    given, predictions, labels = examples(case.get("score"))
    time, field = START + np.arange(COUNT, dtype=float), "score" if case.get("score") == "ready" else "label"
    events = [{"id": index, "time": time[index], **predictions[index]} for index in range(COUNT)]
    events += [
        {"id": index, "time": time[index] + DELAY + 0.5, field: labels[index]} for index in range(COUNT)
    ]
    settings = settings_with(window=100, **case)
    with scratch_engine(settings) as engine:
        result = engine.process(batch_of(sorted(events, key=lambda event: event["time"]), settings))
    expected = Calibrator(classes=CLASSES, window=100, **case).run(
        **given, time=time, label_time=time + DELAY + 0.5
    )
    assert not result.faults
    assert np.isfinite(expected.width).any()
    np.testing.assert_array_equal(result.outcomes["width"][result.steps["action"] == ISSUE], expected.width)


@pytest.mark.parametrize("size", [7, 400])
def test_a_stray_value_does_not_displace_ready_scores_however_batches_are_cut(size):
    settings, events = settings_with(), []
    for number in range(200):
        value = {"prediction": 1.0} if number == 50 else {}
        events += [{"id": number, "time": START + number, **value}, {"id": number, "score": number / 200}]
    batch = batch_of(events, settings)
    with scratch_engine(settings) as engine:
        for start in range(0, len(batch), size):
            assert not engine.process(batch.take(slice(start, start + size))).faults
        (stream,) = engine.snapshot().models[0].streams
    assert (stream.calibration.score, stream.calibration.window_size) == ("ready", 200)
