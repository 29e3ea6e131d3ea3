"""The exchangeability test alone, on scores that are already in prediction order."""

import numba
import numpy as np

from monitor.records import zeros
from monitor.stats.drift.exact import EXACT, bet_on_label

KINDS = ("normal", "heavy-tailed", "tied", "aps")


@numba.njit
def _feed(tests, scores, residuals, times, draws, budget, alarms):
    for index in range(len(scores)):
        alarms[index] = bet_on_label(
            tests[0], scores[index], residuals[index], times[index], draws[index], budget
        )


def alarms_of(random, scores, residuals, budget, times=None):
    """The positions of the alarms. Without `times`, labels are a second apart and the budget is in labels."""
    times = np.arange(len(scores), dtype=float) if times is None else times
    alarms = np.zeros(len(scores), bool)
    _feed(zeros(EXACT, 1), scores, residuals, times, random.random(len(scores)), float(budget), alarms)
    return np.flatnonzero(alarms)


def exchangeable(random, kind, count):
    """Scores and signed residuals."""
    if kind == "aps":
        # The randomised APS score of a three-class model that is too sure of itself.
        true = random.choice(3, count, p=(0.6, 0.3, 0.1))
        scores = np.array([0.0, 0.9, 0.99])[true] + random.random(count) * np.array([0.9, 0.09, 0.01])[true]
        return scores, np.full(count, np.nan)
    residuals = random.standard_cauchy(count) if kind == "heavy-tailed" else random.normal(size=count)
    residuals = np.round(residuals / 2) if kind == "tied" else residuals
    return np.abs(residuals), residuals
