import copy
import doctest
import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import monitor.calibrator.calibrator
from monitor import Calibrator
from monitor.errors import MonitorError
from tests.benchmarks import calibrator_speed
from tests.support.calibration import Rig, residuals

COUNT = 400


def inputs(score):
    random = np.random.default_rng(0)
    if score in ("absolute", "normalised"):
        given = {"prediction": random.normal(size=COUNT)}
        if score == "normalised":
            given |= {"std": random.random(COUNT), "weight": random.random(COUNT)}
        return given, random.normal(size=COUNT)
    rows = random.dirichlet([1] * 4, COUNT)
    return {"probabilities": rows}, random.random(
        (COUNT, 4)
    ) < rows if score == "multilabel" else random.integers(4, size=COUNT)


@pytest.mark.parametrize("score", ["absolute", "normalised", "aps", "multilabel"])
def test_single_events_and_arrays_agree_through_a_dump(score):
    given, labels = inputs(score)
    whole, single = Calibrator(score=score, window=150), Calibrator(score=score, window=150)
    expected, issued, covered = whole.run(label=labels, delay=3, **given), [], []
    for index in range(COUNT + 3):
        if index < COUNT:
            issued.append(single.predict_one(**{name: values[index] for name, values in given.items()}))
        if index % 97 == 0:
            single = copy.deepcopy(single)
        if index >= 3:
            truth = labels[index - 3]
            covered.append(
                single.update_one(issued[index - 3], np.flatnonzero(truth) if truth.ndim else truth)
            )
    for name in ("threshold", "lower", "upper", "width"):
        np.testing.assert_array_equal([getattr(each, name) for each in issued], getattr(expected, name))
    np.testing.assert_array_equal(np.array(covered, float), expected.covered)
    if expected.sets is not None:
        assert [each.classes or () for each in issued] == [
            tuple(np.flatnonzero(row)) for row in expected.sets
        ]
    assert single.view() == whole.view()


def test_it_gives_what_the_engines_calibration_gives():
    labels, rig, calibrator = np.random.default_rng(0).normal(size=5000), Rig(), Calibrator()
    rig.run(residuals(labels, delay=2500))
    calibrator.run(np.zeros(5000), labels, delay=2500)
    assert calibrator.view() == rig.view()


def test_labels_may_come_for_some_rows_in_any_order():
    calibrator = Calibrator(method="split").fit([0] * 9, range(1, 10))
    issued = calibrator.predict([0, 100, 200])
    calibrator.update_one(calibrator.predict_one(1), 2)
    assert calibrator.update(issued[[2, 0]], [205, 50]).tolist() == [1, 0]
    assert Calibrator.load(calibrator.dump()).update(issued[1:2], [100]).tolist() == [1]


def test_times_order_the_events_and_age_the_window():
    calibrator = Calibrator(0.5, method="rolling", window_age="1m")
    results = calibrator.run([0] * 4, [5, 7, 1, 1], time=[0, 10, 20, 200], label_time=[10, 15, 30, 300])
    np.testing.assert_array_equal(results.threshold, [np.nan, np.nan, 7, np.nan])


def test_inputs_of_any_layout_are_read_and_left_alone():
    table = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    table.flags.writeable = False
    expected = Calibrator().run(table[:, 0].tolist(), table[:, 1].tolist()).upper
    np.testing.assert_array_equal(Calibrator().run(table[:, 0], table[:, 1]).upper, expected)
    assert len(Calibrator().run([], [])) == len(Calibrator().predict([])) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Calibrator(90), "between 0 and 1"),
        (lambda: Calibrator([0.9, 0.9]), "different"),
        (lambda: Calibrator(windw=5), "windw.*`window`"),
        (lambda: Calibrator(method="best"), "best"),
        (lambda: Calibrator(score="cqr", per_class=True), "per_class"),
        (lambda: Calibrator().run([1, 2], [1]), "one length"),
        (lambda: Calibrator().run([1, np.nan], [1, 2]), "`prediction`.* nan at 1"),
        (lambda: Calibrator().run([1], ["x"]), "`label` must be numbers"),
        (lambda: Calibrator().run([1]), "`label` is missing"),
        (lambda: Calibrator().run([1], [1], time=[5], label_time=[4]), "before"),
        (lambda: Calibrator().predict(1.0), "predict_one"),
        (lambda: Calibrator().predict_one([1.0]), "take arrays"),
        (lambda: Calibrator().predict_one(1.0, std=-1.0), "`std`"),
        (lambda: Calibrator().predict(probabilities=[[1.7, 0]]), "`probabilities`"),
        (lambda: Calibrator(classes=["a", "b"]).predict(probabilities=[[1]]), "2 classes"),
        (lambda: Calibrator().run(probabilities=[[1]], label=[None]), "text or a number"),
        (lambda: Calibrator(score="normalised").predict([1.0]), "`std`"),
        (lambda: Calibrator(window_age=5).predict_one(1.0), "time"),
        (lambda: Calibrator.load(b"junk"), "dump"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(MonitorError, match=message):
        call()


def test_a_refused_event_changes_nothing():
    calibrator = Calibrator().fit([0] * 9, range(9))
    issued, before = calibrator.predict_one(0.0), calibrator.dump()
    for call in (
        lambda: calibrator.update_one(issued, float("inf")),
        lambda: calibrator.predict_one(float("nan")),
    ):
        with pytest.raises(MonitorError):
            call()
    assert calibrator.dump() == before


def test_the_example_in_its_docstring():
    assert doctest.testmod(monitor.calibrator.calibrator) == (0, 4)


def test_importing_the_package_does_not_load_the_compiler():
    subprocess.run(
        [sys.executable, "-c", "import sys, monitor; assert 'numba' not in sys.modules"], check=True
    )


def test_the_speed_benchmark_times_both_sides():
    assert calibrator_speed.arrays(100, 2000) > 0 < calibrator_speed.one_at_a_time(2000)
    assert calibrator_speed.river(100, 2000) > 0 < calibrator_speed.mapie(5)


def test_a_dropped_calibrator_frees_its_memory():
    calibrator, pools = Calibrator(window=50_000), []
    for label in range(20_000):
        calibrator.update_one(calibrator.predict_one(0.0), float(label))
        if label % 5000 == 10:
            pools.append(weakref.ref(calibrator._core.calibration.memory.state.pages))
    del calibrator
    gc.collect()
    assert [pool() is None for pool in pools] == [True] * 4


def test_ready_scores_are_learned_when_they_come_after_a_load():
    first = Calibrator()
    one, many = first.predict_one(), first.predict(time=np.zeros(20))
    second, third = Calibrator.load(first.dump()), Calibrator.load(first.dump())
    second.update_one(one, 1.0)
    third.update(many, np.ones(20))
    assert [(each.view().score, each.view().window_size) for each in (second, third)] == [
        ("ready", 1),
        ("ready", 20),
    ]
