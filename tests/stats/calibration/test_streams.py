"""Stamps, baselines, segments, classes and changes of settings."""

import math

import numpy as np
import pytest

from monitor.config.inputs import Limits
from monitor.stats.steps import COVERED, MISSED, NOT_JUDGED
from tests.support.calibration import Rig, interleave, label, learn, predict, residuals

ONE_TO_NINETEEN = [learn(key, float(key), prediction=0.0) for key in range(1, 20)]  # q̂ is 18


def test_a_label_is_judged_against_its_stamp_not_the_present_threshold():
    rig = Rig(method="rolling", window=19)
    rig.run([*ONE_TO_NINETEEN, predict(100, prediction=5.0)])
    rig.run(residuals([1000.0] * 19))
    (outcome,), _ = rig.run([label(100, 25.0)])
    assert (outcome.threshold, outcome.lower, outcome.upper, outcome.width) == (18, -13, 23, 36)
    assert (outcome.score, outcome.residual, outcome.adaptive) == (20, 20, MISSED)


def test_a_default_ticket_is_ten_words():
    rig = Rig()
    rig.run([predict(0, prediction=1.0)])
    assert len(rig.pending[0][2]) == 10


def test_eight_labels_with_two_misses_is_warming_but_served_is_judged():
    rig = Rig()
    served = [{"prediction": 0.0, "served_lower": -math.inf, "served_upper": 1.0}] * 8
    outcomes, _ = rig.run(interleave(served, [0.0] * 6 + [5.0] * 2))
    assert rig.view().warming
    assert np.isnan(outcomes["width"]).all()
    assert not outcomes["adaptive"].any()
    target = rig.target()
    assert (target.threshold, target.width, target.intervals["adaptive"].recent) == (None, None, None)
    assert (target.intervals["served"].scored, target.intervals["served"].covered) == (8, 6)
    rig.run([predict(9, prediction=0.0), label(9, 0.0)])
    assert not rig.view().warming


def test_gauges_span_the_last_scored_and_counters_all():
    rig = Rig(method="split", gauge_span=40, coverage=(0.9, 0.5))
    rig.run([*ONE_TO_NINETEEN, *residuals([99.0] * 70 + [12.0] * 30)])
    first, second = rig.view().targets
    assert first.intervals["adaptive"] == first.intervals["frozen"]
    assert (first.intervals["adaptive"].covered, first.intervals["adaptive"].recent) == (30, 0.75)
    assert (first.width, first.width_sum, first.width_count) == (36, 3600, 100)
    assert (second.threshold, second.intervals["adaptive"].covered, second.width) == (10, 0, 20)


def test_the_baseline_is_the_earliest_predicted_labels_not_the_first_to_arrive():
    rig = Rig(window=19)
    rig.run([predict(key, prediction=0.0) for key in range(100)])
    rig.run([label(key, 1.0) for key in range(50, 100)])
    assert rig.target().frozen_threshold == 1
    rig.run([label(key, 100.0 + key) for key in range(48, -1, -2)])  # the odd ones never get a label
    assert rig.target().frozen_threshold == 134


def test_adaptation_does_not_hide_drift_from_the_frozen_threshold():
    random, rig = np.random.default_rng(0), Rig(window=300)
    rig.run(residuals([*random.normal(size=600), *random.normal(scale=3, size=2500)], delay=20))
    target = rig.target()
    assert target.intervals["adaptive"].recent == pytest.approx(0.9, abs=0.03)
    assert target.intervals["frozen"].recent == pytest.approx(0.42, abs=0.08)
    assert target.width > 2 * target.frozen_width


def test_rebaseline_takes_only_later_predictions():
    rig = Rig(method="rolling", window=19)
    rig.run([*ONE_TO_NINETEEN, predict(100, prediction=0.0)])
    rig.calibration.rebaseline(rig.slot())
    assert (rig.target().threshold, rig.target().frozen_threshold) == (18, None)
    (outcome,), _ = rig.run([label(100, 1e6)])
    assert (outcome.adaptive, outcome.frozen) == (MISSED, NOT_JUDGED)
    rig.run(residuals([7.0] * 19))
    assert rig.target().frozen_threshold == 7


def test_all_of_a_calibration_file_is_the_baseline_and_none_of_it_is_judged():
    rig = Rig(method="rolling", window=9)
    rig.run([*reversed(ONE_TO_NINETEEN), predict(100, prediction=0.0)])
    target = rig.target()
    assert (target.threshold, target.frozen_threshold, target.intervals["adaptive"].scored) == (9, 18, 0)


def test_an_unseen_segment_borrows_until_it_has_its_own_labels():
    rig = Rig(method="rolling", segment_labels=10, coverage=0.5)
    rig.run([learn(key, 5.0, prediction=0.0) for key in range(100)])
    model, segment = rig.run(interleave([{"prediction": 0.0, "segment": "new"}] * 12, [50.0] * 12))
    assert model["threshold"][::2].tolist() == [5] * 12
    assert segment["threshold"][::2].tolist() == [5] * 10 + [50] * 2
    assert (model[-1].adaptive, segment[-1].adaptive) == (MISSED, COVERED)
    assert rig.view(segment="other").warming
    assert rig.target(segment="other").threshold == 5


@pytest.mark.parametrize(
    ("change", "threshold", "judged"),
    [
        ({"window": 9}, 19, True),
        ({"score": "absolute", "gauge_span": 7}, 18, True),
        ({"window_age": 1e6}, 18, True),
        ({"method": "aci"}, 18, False),
        ({"coverage": (0.5, 0.9)}, 10, False),
        ({"score": "normalised"}, None, False),
    ],
)
def test_changed_settings_keep_what_applies(change, threshold, judged):
    rig = Rig(method="rolling")
    rig.run([*ONE_TO_NINETEEN, predict(100, prediction=0.0, spread=2.0)])
    reset = rig.configure(**{"method": "rolling"} | change)
    assert any("pending" in phrase for phrase in reset) != judged
    assert rig.target().threshold == threshold
    before = rig.view().window_size
    (outcome,), _ = rig.run([label(100, 8.0)])
    assert outcome.adaptive == (COVERED if judged else NOT_JUDGED)
    assert outcome.score == (8 if threshold else 4)
    assert rig.view().window_size == min(before + 1, rig.defaults.window)


def test_a_stamp_stays_void_when_the_settings_change_back():
    rig = Rig()
    rig.run([*ONE_TO_NINETEEN, predict(100, prediction=0.0)])
    rig.configure(score="cqr")
    rig.configure()
    rig.run([predict(101, prediction=0.0)])
    assert rig.run([label(100, 1.0)])[0][0].adaptive == NOT_JUDGED


def test_a_ticket_that_lacks_what_the_new_score_needs_teaches_nothing():
    rig = Rig()
    rig.run([predict(0, prediction=0.0)])
    rig.configure(score="cqr")
    assert math.isnan(rig.run([label(0, 1.0)])[0][0].score)
    assert rig.view().window_size == 0


@pytest.mark.parametrize(
    ("first", "score"),
    [
        ({"prediction": 1.0, "lower": 0.0, "upper": 2.0}, "absolute"),
        ({"prediction": 1.0, "probabilities": {"a": 1.0}}, "lac"),
        ({"lower": 0.0, "upper": 2.0}, "cqr"),
        ({}, "ready"),
    ],
)
def test_the_first_prediction_settles_the_score(first, score):
    rig = Rig()
    assert rig.view().score == ""
    rig.run([predict(0, **first), predict(1)])
    assert rig.view().score == score
    assert [f"`{score}`, which needs" in fault for fault in rig.faults] == [True] * (score != "ready")


def test_the_class_limit_refuses_only_the_prediction_that_passes_it():
    rig = Rig(Limits(classes=3))
    lists = ["ab", "bcd", "ca", "d", ("1", "1.0"), "cb"]
    rig.run([predict(key, probabilities=dict.fromkeys(names, 0.3)) for key, names in enumerate(lists)])
    assert sorted(rig.pending) == [0, 2, 5]
    assert ["limits.classes" in fault for fault in rig.faults] == [True, True, False]
    assert [each.name for each in rig.target().classes] == ["a", "b", "c"]


def test_classes_match_by_value_in_any_order_and_an_unknown_one_is_a_counted_miss():
    rig = Rig(method="split")
    rig.run([learn(key, "cat", probabilities={"0": 0.5, "1": 0.5}) for key in range(9)])  # q̂ is 1
    listed = [{"probabilities": {"1.0": 0.75, "0": 0.25}}] * 3 + [{"probabilities": {"0": 1.0}}]
    outcomes, _ = rig.run(interleave(listed, ["true", 0.0, "dog", 1]))
    assert outcomes["score"][1::2].tolist() == [0.25, 0.75, 1, 1]
    assert outcomes["adaptive"][1::2].tolist() == [COVERED, COVERED, MISSED, MISSED]
    assert rig.view().unknown_class_labels == 1
    counts = {each.name: (each.coverage.scored, each.coverage.covered) for each in rig.target().classes}
    assert counts == {"0": (1, 1), "1": (2, 1)}


def test_the_series_cap_shows_the_commonest_classes_but_every_threshold():
    rig, names = Rig(per_class=True, class_series=2), list("abcde")
    truths = names * 10 + ["d"] * 30 + ["b"] * 20
    rig.run(interleave([{"probabilities": dict.fromkeys(names, 0.2)}] * len(truths), truths))
    assert [each.name for each in rig.target().classes] == ["b", "d"]
    assert list(rig.target().class_thresholds) == names


def test_a_class_with_too_few_labels_is_in_every_set():
    rig, listed = Rig(per_class=True, method="rolling"), {"common": 0.999, "rare": 0.001}
    rig.run(interleave([{"probabilities": listed}] * 20, ["common"] * 19 + ["rare"]))
    assert rig.sets[-2] == ("common", "rare")
    assert rig.target().classes[1].coverage.covered == 1


def test_a_classifiers_summary_moves_with_class_and_confidence_but_not_order():
    lists = [{"a": 0.7, "b": 0.3}, {"b": 0.3, "a": 0.7}, {"a": 0.9, "b": 0.1}, {"a": 0.3, "b": 0.7}]
    outcomes, _ = Rig().run([predict(key, probabilities=each) for key, each in enumerate(lists)])
    assert outcomes["summary"][0] == outcomes["summary"][1]
    assert len(set(outcomes["summary"])) == 3


def test_textbook_aci_counts_its_infinite_and_empty_intervals_and_sums_neither():
    rig = Rig(method="aci", step=0.05)
    outcomes, _ = rig.run(residuals(np.random.default_rng(0).normal(size=4000), delay=300))
    target = rig.target()
    assert 2 * target.infinite == np.count_nonzero(outcomes["width"] == math.inf) > 0
    assert 2 * target.empty == np.count_nonzero(outcomes["width"] == 0) > 0
    assert math.isfinite(target.width_sum)
    assert target.width is None or math.isfinite(target.width)


def test_adaptive_extrapolates_where_the_window_is_too_small():
    rig = Rig(window=5, coverage=0.99)
    rig.run(residuals(np.random.default_rng(0).normal(size=100)))
    assert (rig.target().infinite, rig.target().extrapolated) == (0, 95)


@pytest.mark.parametrize("size", [1, None])
@pytest.mark.parametrize(
    ("score", "fields", "truth"),
    [("absolute", {"prediction": 0.0}, 1.0), ("lac", {"probabilities": {"a": 0.7, "b": 0.3}}, "a")],
)
def test_a_first_prediction_with_no_value_does_not_settle_the_score(score, fields, truth, size):
    rig, sound = Rig(), interleave([fields | {"segment": "s"}] * 30, [truth] * 30)
    rig.run([predict(100, segment="s"), *sound, label(100, truth, score=5.0)], size)
    assert (rig.view().score, rig.view().window_size, rig.view(segment="s").window_size) == (score, 30, 30)
    assert rig.target().intervals["adaptive"].covered == 21


@pytest.mark.parametrize("given", ["ready", None])
def test_ready_stays_once_it_is_set_or_has_learned(given):
    rig = Rig(score=given)
    rig.run([predict(0)] if given else [predict(0), label(0, None, score=1.0)])
    rig.restart()
    rig.run([predict(1, prediction=1.0)])
    assert rig.view().score == "ready"


@pytest.mark.parametrize("score", ["absolute", "signed"])
def test_thresholds_by_weight_are_those_that_a_heavier_prediction_is_given(score):
    random, rig = np.random.default_rng(0), Rig(score=score, method="rolling")
    rig.run(residuals(random.normal(size=30)))
    assert rig.target().by_weight == ()
    rig.run(interleave([{"prediction": 0.0, "weight": 1.0}] * 300, random.normal(size=300)))
    rungs = rig.target().by_weight
    assert (rungs[0][1], rungs[-1][:2]) == (rig.target().threshold, (2.0**24, math.inf))
    assert len({rung[1:] for rung in rungs}) == len(rungs) > 3
    for key, (weight, upper, lower) in enumerate(rungs):
        (issued,), _ = rig.run([predict(1000 + key, prediction=0.0, weight=weight)])
        assert (issued.upper, -issued.lower) == (upper, lower if score == "signed" else upper)
