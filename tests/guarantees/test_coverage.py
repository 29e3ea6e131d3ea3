"""Seeded simulations of what each score and method promises."""

import numpy as np
import pytest

from monitor import Calibrator
from monitor.stats.calibration.layout import METHODS
from tests.benchmarks import calibration as benchmark
from tests.support.shared import shared_file


def examples(score, count, random):
    """Exchangeable examples that suit a score, from a model that is not quite right."""
    if score in ("lac", "aps", "raps", "multilabel"):
        truth = random.dirichlet([0.4] * 12, count)
        reported = truth**1.5 / (truth**1.5).sum(axis=1, keepdims=True)
        if score == "multilabel":
            return {"probabilities": np.sqrt(reported), "label": random.random(truth.shape) < 3 * truth}
        return {
            "probabilities": reported,
            "label": (truth.cumsum(axis=1) < random.random((count, 1))).sum(axis=1),
        }
    spread, centre = random.lognormal(size=count), random.normal(size=count)
    labels = centre + spread * (random.gamma(2, size=count) - 1.5)
    return {
        "prediction": centre,
        "std": spread,
        "lower": centre - spread,
        "upper": centre + spread,
        "label": labels,
    }


def false_negative_rate(sets, truths):
    return np.mean((truths & ~sets).sum(axis=1) / np.maximum(1, truths.sum(axis=1)))


@pytest.mark.parametrize("score", ["absolute", "signed", "normalised", "cqr", "ready", "lac", "aps", "raps"])
def test_each_score_covers_exactly_in_a_finite_sample(score):
    # With 39 scores the guarantee is exactly 36/40, and a rank out by one is 0.025 away.
    results = Calibrator(score=score, method="rolling", window=39).run(
        **examples(score, 40_000, np.random.default_rng(0))
    )
    assert np.mean(results.covered[39:]) == pytest.approx(0.9, abs=0.004)


@pytest.mark.parametrize("method", [each for each in METHODS if each != "decayed"])
@pytest.mark.parametrize("target", [0.8, 0.975])
def test_each_method_holds_its_target_on_exchangeable_data(method, target):
    labels = np.random.default_rng(1).standard_t(3, 60_000)
    calibrator = Calibrator(target, method=method, window=20_000 if method == "split" else 1000)
    covered = calibrator.run(np.zeros(len(labels)), labels, delay=5).covered
    assert np.nanmean(covered) == pytest.approx(target, abs=0.025 * np.sqrt(target * (1 - target)))


def test_decayed_is_valid_without_drift_and_loses_less_than_rolling_with_it():
    noise, zeros = np.random.default_rng(2).normal(size=40_000), np.zeros(40_000)
    assert 0.897 < np.nanmean(Calibrator(method="decayed").run(zeros, noise).covered) < 0.915
    growing = noise * np.exp(np.arange(40_000) / 2000)
    decayed, rolling = (
        np.nanmean(Calibrator(method=each).run(zeros, growing).covered) for each in ("decayed", "rolling")
    )
    assert rolling < 0.82 < 0.88 < decayed


@pytest.mark.parametrize(
    ("method", "delay"), [("aci", 0), ("dtaci", 0), ("pid", 0), ("adaptive", 0), ("adaptive", 1000)]
)
def test_controllers_hold_long_run_coverage_where_rolling_cannot(method, delay):
    at = np.arange(300_000)
    labels = np.random.default_rng(3).normal(size=len(at)) * np.exp(at % 6000 / 2000)
    assert benchmark.simulate(labels, delay, "rolling").coverage < 0.85
    # The guarantee is a bounded debt of misses: once that has built up, the target holds.
    assert benchmark.simulate(labels, delay, method, skip=150_000).coverage == pytest.approx(0.9, abs=0.003)


def test_adaptive_pays_back_its_misses_even_when_every_score_beats_the_window():
    figures = benchmark.simulate(1.0 + np.arange(300_000) % 30_000, 100, skip=150_000)
    assert figures.coverage == pytest.approx(0.9, abs=0.003)
    assert not figures.infinite


def test_one_break_does_not_send_adaptive_far_into_a_heavy_tail():
    labels = np.random.default_rng(8).standard_t(2, 30_000) * np.repeat([1, 8], 15_000)
    thresholds = Calibrator().run(np.zeros(len(labels)), labels, delay=400).threshold
    assert np.nanmax(thresholds) < 5 * np.quantile(np.abs(labels[15_000:]), 0.9)


def test_adaptive_holds_coverage_when_the_delay_moves_with_the_errors():
    random, time = np.random.default_rng(4), np.arange(400_000.0)
    busy = time % 10_000 < 3000
    labels, delays = random.normal(size=len(time)) * np.where(busy, 2, 1), np.where(busy, 2000, 10)
    results = Calibrator().run(np.zeros(len(time)), labels, time=time, label_time=time + delays)
    assert np.nanmean(results.covered) == pytest.approx(0.9, abs=0.003)


@pytest.mark.parametrize("delay", [0, 500, 5000, 50_000])
def test_adaptive_is_stable_at_any_delay(delay):
    figures = benchmark.simulate(
        np.random.default_rng(5).normal(size=delay + 200_000), delay, skip=delay + 1000
    )
    assert figures.coverage == pytest.approx(0.9, abs=0.003)
    assert figures.local_error < 0.02
    assert not figures.infinite


@pytest.mark.parametrize("method", ["rolling", "adaptive"])
def test_risk_control_holds_the_false_negative_rate(method):
    given, calibrator = (
        examples("multilabel", 30_000, np.random.default_rng(6)),
        Calibrator(score="multilabel", method=method),
    )
    results = calibrator.run(**given, delay=50)
    warm = ~np.isnan(results.width)
    rate, target = false_negative_rate(results.sets[warm], given["label"][warm]), calibrator.view().targets[0]
    assert rate == pytest.approx(0.1, abs=0.003)
    assert target.risk_sum / target.intervals["adaptive"].scored == pytest.approx(rate)
    assert np.nanmean(results.covered) == pytest.approx(1 - rate, abs=0.005)


def test_per_class_calibration_covers_a_class_of_one_in_a_hundred():
    assert not list(benchmark.rare(100_000, seed=7))


def test_adaptive_meets_its_bounds_on_the_real_streams():
    shared_file("streams")
    assert not list(benchmark.real())
