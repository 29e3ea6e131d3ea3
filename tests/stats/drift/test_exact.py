import itertools
import math

import numba
import numpy as np
import pytest
from scipy import stats

from monitor.records import zeros
from monitor.stats.drift import bets
from monitor.stats.drift.ranks import EDGES, RANKS, rank
from tests.support.exact import KINDS, alarms_of, exchangeable


@numba.njit
def ranked(tables, values, ties, draws):
    shares = np.empty(len(values))
    for index in range(len(values)):
        shares[index] = rank(tables[0], values[index], ties[index], draws[index])
    return shares


def ranks_of(random, values):
    tables, ties = zeros(RANKS, 1), random.random(len(values), np.float32).astype(float)
    return ranked(tables, values, ties, random.random(len(values))), tables[0], ties


@pytest.mark.parametrize("kind", KINDS)
def test_ranks_are_uniform_and_independent(kind):
    random = np.random.default_rng(1)
    shares, _, _ = ranks_of(random, exchangeable(random, kind, 100_000)[0])
    assert stats.kstest(shares, "uniform").pvalue > 0.001
    assert 60 <= (shares > 0.999).sum() <= 140  # four standard deviations
    assert abs(np.corrcoef(shares[1:], shares[:-1])[0, 1]) < 0.013


def test_every_order_of_a_few_values_gives_another_sequence_of_ranks():
    random = np.random.default_rng(2)
    orders = itertools.permutations([1.0, 2.0, 3.0, 4.0, 5.0])
    places = {tuple(np.ceil(ranks_of(random, np.array(order))[0] * np.arange(1, 6))) for order in orders}
    assert len(places) == math.factorial(5)


@pytest.mark.parametrize("seed", range(5))
def test_kept_edges_have_their_true_ranks(seed):
    random = np.random.default_rng(seed)
    values = np.round(random.normal(size=3000) * np.linspace(1, 3, 3000), seed)
    _, sketch, ties = ranks_of(random, values)
    truth = sorted(zip(values, ties, strict=True))
    assert sketch.kept == EDGES - 1
    for value, tie, place in list(zip(sketch.values, sketch.ties, sketch.places, strict=True))[: sketch.kept]:
        assert truth[int(place) - 1] == (value, tie)


def test_every_bet_is_fair_on_the_cells_that_ranks_fall_in():
    assert np.diff(bets.BOUNDS) @ bets.PAYOFFS == pytest.approx(1.0, abs=1e-9)
    assert bets.STAKES.sum() == pytest.approx(1.0)
    cell = numba.njit(lambda share: bets.cell(share))
    for index, (lower, upper) in enumerate(itertools.pairwise(bets.BOUNDS)):
        assert {cell(lower + (upper - lower) * part) for part in (1e-6, 0.5, 1 - 1e-6)} == {index}


@pytest.mark.parametrize("kind", KINDS)
def test_the_budget_holds_and_the_scale_makes_no_difference(kind):
    scores, residuals = exchangeable(np.random.default_rng(3), kind, 200_000)
    small, large = (
        alarms_of(np.random.default_rng(4), scores * scale, residuals * scale, 1000) for scale in (1e-6, 1e6)
    )
    assert 20 < len(small) <= 200
    assert small.tolist() == large.tolist()


@pytest.mark.parametrize("rate", [0.1, 100.0])
def test_the_budget_is_in_time_whatever_the_traffic(rate):
    random = np.random.default_rng(5)
    times = np.cumsum(random.exponential(1 / rate, 300_000))
    assert len(alarms_of(random, *exchangeable(random, "normal", len(times)), times[-1] / 30, times)) <= 30


def test_gaps_alone_raise_no_alarm():
    random = np.random.default_rng(6)
    times = np.arange(20_000.0) + 1e9 * (np.arange(20_000) // 5000)
    assert not len(alarms_of(random, *exchangeable(random, "normal", 20_000), 1e8, times))


def test_each_step_alarms_once_and_soon_however_large():
    random = np.random.default_rng(7)
    residuals = random.normal(size=20_000) * np.repeat([1, 2, 1e90, 1], 5000)
    alarms = alarms_of(random, np.abs(residuals), residuals, 1e8)
    assert (alarms // 5000).tolist() == [1, 2, 3]
    assert (alarms % 5000).max() < 80


def test_times_that_all_tie_are_still_tested():
    random = np.random.default_rng(8)
    residuals = random.normal(size=6000) * np.repeat([1, 3], 3000)
    assert len(alarms_of(random, np.abs(residuals), residuals, 3e8, np.zeros(6000))) == 1
