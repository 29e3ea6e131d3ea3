"""Healthy models whose traffic looks like trouble."""

import numpy as np
import pytest

from tests.benchmarks import alerts as benchmark
from tests.benchmarks import alerts_streams
from tests.support import traffic
from tests.support.shared import shared_file
from tests.support.traffic import DAY, HOUR, START, play, scaled, steady

AWKWARD = dict(benchmark.awkward(np.random.default_rng(21), daily=8000))


@pytest.fixture
def random():
    return np.random.default_rng(22)


@pytest.mark.parametrize("name", AWKWARD)
def test_the_way_labels_arrive_is_not_drift(name):
    played = play(AWKWARD[name])
    assert {each.alert for each in played.episodes()} <= ({"LabelsStopped"} if "outage" in name else set())
    assert played.view.alarms == 0
    assert played.view.held < 9000  # the test has not just looked away


@pytest.mark.parametrize("true_times", [True, False])
def test_a_break_still_shows_through_nightly_batches_sorted_by_error(random, true_times):
    broken = scaled(steady(random, 15_000), 3, 9000)
    played = play(traffic.nightly(random, broken, true_times=true_times, order="size"))
    (episode,) = played.episodes("ExchangeabilityBroken")
    assert 0 < episode.start - broken.time[9000] < 2.1 * DAY


def test_a_fixed_delay_is_never_late_through_rounding(random):
    fast = steady(random, 60_000, every=0.01, delay=100.1)
    played = play(fast)
    assert played.view.hold_back > (fast.label_time - fast.time).max()
    assert (played.episodes(), played.view.alarms) == ([], 0)


def test_scores_that_all_tie(random):
    played = play(steady(random, 50_000).but(residual=np.zeros(50_000), prediction=1.0))
    assert (played.episodes(), played.view.alarms, played.view.prediction_alarms) == ([], 0, 0)


def test_eight_labels_with_two_misses(random):
    played = play(steady(random, 8).but(residual=np.array([0, 0, 9, 0, 0, 9, 0, 0.0]), served=1.0))
    assert played.snapshot.models[0].streams[0].calibration.warming
    assert not played.episodes()


def test_a_million_labels_just_under_the_target(random):
    played = play(benchmark.just_under(random))
    served = played.snapshot.models[0].streams[0].calibration.targets[0].intervals["served"]
    assert served.covered / served.scored == pytest.approx(0.898, abs=0.001)
    assert not played.episodes()


def test_runs_of_predictions_that_never_get_a_label(random):
    healthy = steady(random, 30_000)
    cancelled = np.arange(30_000) % 3000 > 2960
    played = play(healthy.but(label_time=np.where(cancelled, np.nan, healthy.label_time)))
    assert (played.episodes(), played.view.alarms) == ([], 0)


def test_labels_that_come_before_their_predictions(random):
    healthy = steady(random, 10_000)
    assert not play(healthy.but(arrival=healthy.time - 10 * HOUR)).episodes()


def test_a_default_label_with_cohorts_a_month_late(random):
    rare = random.random(40_000) < 0.01
    time = START + 200.0 * np.arange(40_000)
    label_time = np.where(rare, time + random.uniform(0, 29 * DAY, 40_000), np.nan)
    prediction = random.uniform(0, 0.1, 40_000)
    played = play(traffic.Traffic(time, 1 - prediction, label_time, prediction), default_label=0)
    assert played.snapshot.models[0].predictions["defaulted"] > 20_000
    assert (played.episodes(), played.view.alarms) == ([], 0)


@pytest.mark.parametrize("year", [1970, 2286])
@pytest.mark.parametrize("kind", [0, 1])
def test_one_wild_time_moves_no_clock(random, year, kind):
    batch = scaled(steady(random, 9000), 3, 6000).batch()
    batch.rows["time"][8000 + kind] = (year - 1970) * 365.25 * DAY
    played = play(batch)
    assert [each.alert for each in played.episodes()] == ["ExchangeabilityBroken", "IntervalsWidened"]
    assert 0 < played.episodes()[0].start - (START + 6000 * 60) < 4 * HOUR
    assert played.view.hold_back == pytest.approx(30, abs=0.01)


def test_a_clock_that_was_wrong_for_a_while_does_not_blind_it(random):
    batch = scaled(steady(random, 9000), 3, 6000).batch()
    batch.rows["time"][4000:4100] += 3000 * DAY
    assert play(batch, deadline="20y").episodes("ExchangeabilityBroken")


def test_real_streams_are_quiet_and_the_lockdown_is_heard():
    shared_file("streams")
    streams = alerts_streams.streams()
    assert not play(streams["covid_tests"]).episodes()
    flights = play(streams["flights_delay"])
    assert flights.view.alarms > 100
    assert len(flights.episodes()) <= 10
    assert not {"LabelsStopped", "JoinFailing"} & {each.alert for each in flights.episodes()}
    first = play(streams["taxi_duration"]).episodes("ExchangeabilityBroken")[0]
    assert 1_583_971_200 < first.start < 1_585_699_200  # 12 to 31 March 2020


def test_large_errors_that_take_half_a_second_longer_are_not_drift(random):
    """Predictions come in bursts, so in order of arrival the largest errors end each one."""
    healthy = steady(random, 60_000)
    time = START + np.sort(600 * (np.arange(60_000) // 2000) + 0.2 * random.random(60_000))
    delay = np.where(abs(healthy.residual) > 2.65, 0.5, 0.02)
    played = play(healthy.but(time=time, label_time=time + delay))
    assert (played.view.alarms, played.episodes()) == (0, [])
