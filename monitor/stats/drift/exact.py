"""The exchangeability test: a Shiryaev-Roberts mixture of bets on conformal ranks, with a budget in time.

Each label stakes some of the time that has passed, and every bet is fair on exchangeable data, so the
expected wealth is at most the time staked. An alarm takes a whole budget of wealth away. Hence at most
T / budget alarms are expected in time T. docs/exchangeability.md has the argument in full.
"""

import math
from typing import Annotated, Protocol

import numpy as np

from monitor.records import Floats, record_dtype
from monitor.stats.compiled import inner
from monitor.stats.draws import TIE_DRAW, mixed, uniform
from monitor.stats.drift.bets import BETS, PAYOFFS, SIZE_BETS, STAKES, cell
from monitor.stats.drift.ranks import RANKS, Ranks, forget, rank

# The draws of one prediction, each for one use.
LABEL_DRAW, PREDICTION_DRAW, LATENESS_DRAW = TIE_DRAW, TIE_DRAW + 1, TIE_DRAW + 2

LATENESS_SHARE = 0.02  # of the false-alarm rate; the scores have the rest
# The top share of ranks that a bet is on, and the part of its wealth that it wagers. The later bets suit
# streams in which many labels never come.
_LATE_BETS = np.array([(0.01, 0.04), (0.03, 0.08), (0.12, 0.08), (0.4, 0.1)])
_SPREAD = 256.0  # banked time is staked over about this many labels
_LEAST_BANK = 1e-9 * _SPREAD  # so that a stream whose times all tie is still tested
_LONGEST_GAP = 1e-3  # in budgets: time past this is never staked, or a gap alone could raise an alarm


class Bank(Protocol):
    time: float
    unspent: float


class Exact(Protocol):
    bank: Annotated[Bank, record_dtype(Bank)]
    total: float  # the wealth of all bets, in budgets: the test alarms at 1
    alarms: int
    wealth: Annotated[Floats, (np.float64, BETS)]
    sizes: Annotated[Ranks, RANKS]
    signs: Annotated[Ranks, RANKS]


class Lateness(Protocol):
    """The same test on one bit a prediction: whether its label missed the hold-back."""

    bank: Annotated[Bank, record_dtype(Bank)]
    seen: float
    late: float
    wealth: Annotated[Floats, (np.float64, len(_LATE_BETS))]


EXACT, LATENESS = record_dtype(Exact), record_dtype(Lateness)


@inner
def redraw(draw: float, number: int) -> float:
    """A further uniform draw from the bits of one, at a quarter of the cost of a fresh one."""
    return ((mixed(int(draw * 2.0**53), number) & 0xFFFFFFFFFFFFF) + 0.5) / 2.0**52


@inner
def restart(test: Exact) -> None:
    """Zero the bets and empty the reference. A kept reference would alarm again and again on one change."""
    forget(test.sizes)
    forget(test.signs)
    test.total = 0.0
    for bet in range(BETS):
        test.wealth[bet] = 0.0


@inner
def bet_on_label(test: Exact, score: float, residual: float, time: float, draw: float, budget: float) -> bool:
    """Take the next label in prediction order, and say whether the test alarms."""
    size = cell(rank(test.sizes, score, redraw(draw, 1), redraw(draw, 2)))
    sign = -1 if math.isnan(residual) else cell(rank(test.signs, residual, redraw(draw, 3), redraw(draw, 4)))
    return _settle(test, size, sign, _stake(test.bank, time, budget) * (1.0 - LATENESS_SHARE))


@inner
def bet_on_prediction(test: Exact, value: float, time: float, draw: float, budget: float) -> bool:
    """The same for a prediction, whose size is its distance from the middle of the reference."""
    share = rank(test.signs, value, redraw(draw, 1), redraw(draw, 2))
    return _settle(test, cell(abs(2.0 * share - 1.0)), cell(share), _stake(test.bank, time, budget))


@inner
def bet_on_lateness(test: Lateness, late: bool, time: float, seed: int, key: int, budget: float) -> bool:
    """Bet that labels miss the hold-back more often than they did."""
    stake = _stake(test.bank, time, budget) * LATENESS_SHARE / len(_LATE_BETS)
    draw = uniform(LATENESS_DRAW, seed, key, time)
    test.seen += 1.0
    test.late += late
    above = (draw * test.late if late else test.late + draw * (test.seen - test.late)) / test.seen
    total = 0.0
    for bet in range(len(_LATE_BETS)):
        cut, wager = _LATE_BETS[bet, 0], _LATE_BETS[bet, 1]
        test.wealth[bet] = (test.wealth[bet] + stake) * (1.0 - wager + wager / cut * (above < cut))
        total += test.wealth[bet]
    if total < 1.0:
        return False
    restart_lateness(test)
    return True


@inner
def restart_lateness(test: Lateness) -> None:
    test.seen = test.late = 0.0
    for bet in range(len(_LATE_BETS)):
        test.wealth[bet] = 0.0


@inner
def _stake(bank: Bank, time: float, budget: float) -> float:
    """This label's part of the time that has passed, in budgets."""
    if bank.unspent == 0.0:
        bank.time = time
    passed = min(max(time - bank.time, 0.0), _LONGEST_GAP * budget)
    bank.time = max(bank.time, time)
    unspent = max(bank.unspent + passed, _LEAST_BANK)
    bank.unspent = unspent * (1.0 - 1.0 / _SPREAD)
    return unspent / (_SPREAD * budget)


@inner
def _settle(test: Exact, size: int, sign: int, stake: float) -> bool:
    wealth = test.wealth
    total = 0.0
    for bet in range(SIZE_BETS):
        wealth[bet] = (wealth[bet] + stake * STAKES[bet]) * PAYOFFS[size, bet]
        total += wealth[bet]
    if sign >= 0:
        for bet in range(SIZE_BETS, BETS):
            wealth[bet] = (wealth[bet] + stake * STAKES[bet]) * PAYOFFS[sign, bet]
            total += wealth[bet]
    test.total = total
    if total < 1.0:
        return False
    test.alarms += 1
    restart(test)
    return True
