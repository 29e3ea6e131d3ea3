"""Each score against its definition, at its edges, and as the serving side rebuilds it."""

import math

import numpy as np
import pytest

from monitor import Calibrator
from monitor.errors import MonitorError
from monitor.stats.calibration.serving import build_interval, build_set
from monitor.stats.steps import COVERED, MISSED
from tests.support.calibration import Rig, interleave, label, learn, predict


@pytest.mark.parametrize(
    ("score", "truth", "expected", "residual"),
    [
        ("absolute", 4.0, 6, -6),
        ("signed", 4.0, 6, -6),
        ("normalised", 4.0, 3, -3),
        ("cqr", 4.0, 4, -8),
        ("cqr", 9.0, -1, -3),
        ("ready", 4.0, 0.25, math.nan),
    ],
)
def test_numeric_scores(score, truth, expected, residual):
    events = [predict(0, prediction=10.0, spread=2.0, lower=8.0, upper=16.0), label(0, truth, score=0.25)]
    outcome = Rig(score=score).run(events)[0][1]
    np.testing.assert_array_equal([outcome.score, outcome.residual], [expected, residual])


@pytest.mark.parametrize("prediction", [0.0, 1e-300, 5.0, -1e100])
def test_a_std_of_zero_gives_a_finite_score(prediction):
    given = [{"prediction": prediction, "spread": 0.0}] * 40
    outcomes, _ = Rig(score="normalised").run(interleave(given, [prediction, 1e100] * 20))
    assert np.isfinite(outcomes["score"][1::2]).all()
    assert outcomes[-1].lower <= prediction <= outcomes[-1].upper < math.inf


def test_crossed_quantiles_and_a_negative_threshold_never_swap_the_ends():
    rig = Rig(score="cqr", method="split")
    rig.run([learn(key, 0.0, lower=3.0, upper=-3.0) for key in range(9)])
    assert rig.target().threshold == -3
    outcomes, _ = rig.run(
        interleave([{"lower": 5.0, "upper": -5.0}, {"lower": -1.0, "upper": 1.0}], [0.0, 0.0])
    )
    wide, narrow = outcomes[1], outcomes[3]
    assert (wide.lower, wide.upper, wide.adaptive) == (-2, 2, COVERED)
    assert np.isnan([narrow.lower, narrow.upper]).all()
    assert (narrow.width, narrow.adaptive, rig.target().empty) == (0, MISSED, 1)


def test_signed_has_a_threshold_for_each_side():
    rig = Rig(score="signed", method="split")
    rig.run([learn(key, float(key), prediction=0.0) for key in range(-9, 90)])
    assert (rig.target().lower_threshold, rig.target().threshold) == (5, 85)
    outcomes, _ = rig.run(interleave([{"prediction": 0.0}] * 2, [-6.0, 6.0]))
    assert outcomes["threshold"][1::2].tolist() == [5, 85]
    assert outcomes["adaptive"][1::2].tolist() == [MISSED, COVERED]


@pytest.mark.parametrize("score", ["lac", "aps", "raps"])
@pytest.mark.parametrize("row", [[1.0, 0.0, 0.0], [0.3333] * 3, [0.7, 0.2, 0.0999]])
def test_certain_tied_and_short_rows_give_sound_sets(score, row):
    labels = np.random.default_rng(0).choice(3, 8000, p=np.divide(row, sum(row)))
    results = Calibrator(score=score).run(probabilities=np.tile(row, (8000, 1)), label=labels, delay=10)
    warm = ~np.isnan(results.covered)
    np.testing.assert_array_equal(results.sets[np.arange(8000), labels][warm], results.covered[warm])
    np.testing.assert_array_equal(results.sets.sum(axis=1)[warm], results.width[warm])
    assert results.covered[warm].mean() > 0.893
    assert not results.sets[200:, np.equal(row, 0)].any()


def test_a_long_run_of_ties_does_not_slow_the_response_to_a_change():
    labels = np.concatenate([np.ones(100_000), 1 + np.random.default_rng(0).random(6000)])
    covered = Calibrator().run(np.zeros(len(labels)), labels, delay=100).covered
    assert np.nanmean(covered[:100_000]) == 1
    assert covered[-5000:].mean() > 0.88


@pytest.mark.parametrize("score", ["aps", "raps"])
def test_ranked_sets_match_a_full_sort(score):
    random = np.random.default_rng(0)
    for _ in range(200):
        values = random.dirichlet(np.full(random.integers(1, 60), 0.3)).round(2)
        draw, threshold, order = random.random(), 1.2 * random.random(), np.argsort(-values, kind="stable")
        scores = np.minimum(1, np.cumsum(values[order]) - (1 - draw) * values[order])
        scores += (score == "raps") * 0.02 * np.maximum(0, np.arange(1, len(values) + 1) - 3)
        listed = {str(number): value for number, value in enumerate(values)}
        built = build_set(score, threshold, listed, raps_penalty=0.02, raps_free_ranks=3, draw=draw)
        assert built == tuple(map(str, sorted(order[scores <= threshold])))


@pytest.mark.parametrize("score", ["absolute", "signed", "normalised", "cqr"])
def test_the_published_thresholds_rebuild_the_monitors_interval(score):
    calibrator, given = Calibrator(score=score), {"prediction": 0.3, "std": 1.7, "lower": -0.4, "upper": 0.9}
    labels = np.random.default_rng(0).gamma(2, size=500)
    calibrator.run(label=labels, **{name: np.full(500, value) for name, value in given.items()})
    target, issued = calibrator.view().targets[0], calibrator.predict_one(**given)
    assert build_interval(score, target.threshold, target.lower_threshold, **given) == (
        issued.lower,
        issued.upper,
    )


@pytest.mark.parametrize("per_class", [False, True])
def test_the_published_thresholds_rebuild_the_monitors_set(per_class):
    random, names = np.random.default_rng(0), ["a", "b", "c", "never"]
    calibrator, rows = Calibrator(classes=names, per_class=per_class), random.dirichlet([1] * 4, 300)
    calibrator.run(probabilities=rows, label=np.array(names)[rows[:, :3].argmax(axis=1)])
    target = calibrator.view().targets[0]
    for row in rows[:50]:
        built = build_set(
            "lac", target.class_thresholds or target.threshold, dict(zip(names, row, strict=True))
        )
        assert built == calibrator.predict_one(probabilities=row).classes


def test_the_builders_say_what_is_lacking():
    assert build_interval("cqr", -2.0, lower=0, upper=1) is None
    assert build_interval("absolute", math.inf, prediction=0) == (-math.inf, math.inf)
    with pytest.raises(MonitorError, match="`std`"):
        build_interval("normalised", 1.0, prediction=0)
    with pytest.raises(MonitorError, match="lower_threshold"):
        build_interval("signed", 1.0, prediction=0)
    with pytest.raises(MonitorError, match="a set cannot"):
        build_set("absolute", 1.0, {"a": 1.0})


def test_multilabel_risk_is_the_share_of_true_classes_left_out():
    rig, listed = Rig(score="multilabel", method="split", gauge_span=4), {"a": 0.9, "b": 0.8, "c": 0.1}
    rig.run([learn(key, ["a", "b"], probabilities=listed) for key in range(9)])
    rig.run(interleave([{"probabilities": listed}] * 4, [["a", "c"], [], ["a", "b", "c", "d"], "c"]))
    assert rig.sets[-2] == ("a", "b")
    assert (rig.target().risk_sum, rig.target().risk) == (2, 0.5)
