"""The incremental threshold against the sorted window."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import Calibrator
from monitor.stats.calibration.pages import pages_in_use
from tests.support.calibration import Rig, label, predict, residuals


def order_statistic(scores, coverage):
    rank = math.ceil((len(scores) + 1) * Fraction(str(coverage)))
    return np.partition(scores, rank - 1)[rank - 1] if rank <= len(scores) else math.inf


def weighted_quantile(scores, weights, own, coverage):
    needed, total = Fraction(str(coverage)) * sum(map(Fraction, [*weights, own])), 0
    for score, weight in sorted(zip(scores, weights, strict=True)):
        total += Fraction(weight)
        if total >= needed and total:
            return score
    return math.inf


def rolling(scores, **options):
    given = {name: options.pop(name) for name in ("weight", "delay") if name in options}
    calibrator = Calibrator(**{"method": "rolling"} | options)
    return calibrator.run(np.zeros(len(scores)), scores, **given).threshold


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from([0.0, 1.0, 2.0]) | st.floats(0, 1e100), min_size=1, max_size=150),
    st.integers(1, 60),
    st.sampled_from([0.1, 0.5, 0.7, 0.8, 0.9, 0.95, 0.975]),
    st.integers(0, 5),
)
def test_threshold_is_the_naive_order_statistic(scores, window, coverage, delay):
    for index, threshold in enumerate(rolling(scores, window=window, coverage=coverage, delay=delay)):
        held = scores[: max(0, index - delay)][-window:]
        expected = order_statistic(held, coverage)
        if expected == math.inf and len(held) < window:
            assert math.isnan(threshold)
        else:
            assert threshold == expected


SHAPES = {
    "random": lambda random, count: random.random(count),
    "rising": lambda random, count: np.arange(count, dtype=float),
    "falling": lambda random, count: np.arange(count, 0, -1, dtype=float),
    "tied": lambda random, count: random.integers(0, 4, count).astype(float),
    "waves": lambda random, count: np.round(
        100 + 90 * np.sin(np.arange(count) / 900) + random.random(count), 1
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("window", [130, 5000, 70_000])
@pytest.mark.parametrize("weight", [None, 0.1])
def test_deep_trees_stay_exact(shape, window, weight):
    random = np.random.default_rng(window)
    scores, coverage = SHAPES[shape](random, 2 * window + 5000), float(random.choice([0.2, 0.5, 0.9]))
    weights = weight and np.full(len(scores), weight)
    thresholds = rolling(scores, window=window, coverage=coverage, weight=weights)
    for index in random.integers(20, len(scores), 60):
        assert thresholds[index] == order_statistic(scores[:index][-window:], coverage)


@pytest.mark.parametrize(
    ("coverage", "count", "rank"),
    [
        (0.9, 9, 9),
        (0.9, 99, 90),
        (0.975, 39, 39),
        (0.975, 999, 975),
        (0.995, 199, 199),
        (0.995, 999, 995),
        (0.7, 9, 7),
    ],
)
def test_rank_is_not_moved_by_rounding(coverage, count, rank):
    calibrator = Calibrator(coverage, method="rolling").fit(np.zeros(count), np.arange(1, count + 1))
    assert calibrator.threshold == rank
    assert calibrator.view().targets[0].target == coverage


def test_weighted_threshold_counts_the_test_point_and_survives_huge_weights():
    random = np.random.default_rng(1)
    scores = random.integers(0, 30, 3000).astype(float)
    weights = random.choice([0.0, 1.0, 2.0, 3.0, 0.5, 2.0**70], 3000, p=[0.1, 0.3, 0.3, 0.2, 0.099, 0.001])
    thresholds = rolling(scores, window=200, weight=weights)
    assert np.isinf(thresholds).any()
    for index in range(9, 3000, 7):
        held = slice(max(0, index - 200), index)
        if (weights[held] > 3).sum() < 9:  # more could tie within rounding
            assert thresholds[index] == weighted_quantile(scores[held], weights[held], weights[index], 0.9)


@pytest.mark.parametrize("decay", [0.99, 0.93])
def test_decayed_weights_fall_with_age_through_rescaling(decay):
    scores = np.random.default_rng(2).random(45_000)
    thresholds = rolling(scores, method="decayed", decay=decay, window=300)
    for index in range(300, len(scores), 997):
        weights = decay ** np.arange(300, 0, -1)
        assert thresholds[index] == weighted_quantile(scores[index - 300 : index], weights, 1.0, 0.9)


def test_the_first_weight_turns_earlier_scores_into_weights_of_one():
    rig = Rig(method="rolling")
    rig.run(residuals(range(1, 40)))
    outcomes, _ = rig.run([predict(50, prediction=0.0, weight=3.0), predict(51, prediction=0.0)])
    assert outcomes["threshold"].tolist() == [38, 36]


def test_scores_leave_by_age():
    rig = Rig(method="rolling", coverage=0.5, window_age=100.0)
    for key in range(10):
        rig.run([predict(key, prediction=0.0, time=10 * key), label(key, 10.0 - key, time=10 * key)])
    outcomes, _ = rig.run(
        [predict(20 + at, prediction=0.0, time=time) for at, time in enumerate([100, 165, 999])]
    )
    np.testing.assert_array_equal(outcomes["threshold"], [6, 2, np.nan])
    assert rig.view().warming


@pytest.mark.parametrize("shape", SHAPES)
def test_memory_is_bounded_by_the_window(shape):
    calibrator = Calibrator(window=2000)
    calibrator.run(np.zeros(100_000), SHAPES[shape](np.random.default_rng(3), 100_000), delay=50)
    calibration = calibrator._core.calibration
    assert pages_in_use(calibration.memory.state.pages) < 2 * 2000 // 31 + 2000 // 124 + 16
    calibration.close(0)
    assert pages_in_use(calibration.memory.state.pages) == 1
