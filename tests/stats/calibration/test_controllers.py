"""The textbook methods against direct transcriptions of their update rules, with late labels."""

import math

import numpy as np
import pytest

from monitor import Calibrator

ALPHA, WINDOW = 0.1, 100


def quantile(scores, level):
    rank = math.ceil((len(scores) + 1) * (1 - level) - 1e-11)
    return math.inf if rank > len(scores) else -math.inf if rank < 1 else sorted(scores)[rank - 1]


class Aci:
    level = ALPHA

    def issue(self, scores):
        return quantile(scores, self.level), None

    def update(self, scores, score, threshold, _):
        self.level += 0.005 * (ALPHA - (score > threshold))


class Dtaci:
    steps = 0.001 * 2.0 ** np.arange(8)
    rate = math.sqrt(3 / 500 * (math.log(8 * 500) + 2)) / (ALPHA * (1 - ALPHA))

    def __init__(self):
        self.levels, self.weights = np.full(8, ALPHA), np.full(8, 1 / 8)

    def issue(self, scores):
        each = np.array([quantile(scores, level) for level in self.levels])
        return quantile(scores, self.weights @ self.levels), (self.levels, each)

    def update(self, scores, score, _, notes):
        levels, thresholds = notes
        excess = (1 + sum(each >= score for each in scores)) / (len(scores) + 1) - levels
        weights = self.weights * np.exp(-self.rate * (ALPHA * excess - np.minimum(0, excess)))
        self.weights = 0.999 * weights / weights.sum() + 0.001 / 8
        self.levels = self.levels + self.steps * (ALPHA - (score > thresholds))


class Pid:
    tracked, surplus, rounds = None, 0.0, 0

    def issue(self, scores):
        if not self.rounds:
            return quantile(scores, ALPHA), None
        angle = self.surplus * math.log(self.rounds) / self.rounds
        if abs(angle) >= math.pi / 2:
            return math.copysign(math.inf, angle), None
        return self.tracked + np.ptp(scores) * math.tan(angle), None

    def update(self, scores, score, threshold, _):
        if not self.rounds:
            self.tracked = sorted(scores)[-1 - int(ALPHA * len(scores))]
        error = (score > threshold) - ALPHA
        self.tracked += 0.1 * np.ptp(scores) * error
        self.surplus, self.rounds = self.surplus + error, self.rounds + 1


@pytest.mark.parametrize("delay", [0, 40])
@pytest.mark.parametrize("reference", [Aci, Dtaci, Pid])
def test_method_follows_its_rule(reference, delay):
    scores = np.abs(np.random.default_rng(0).normal(size=1200)) * np.repeat([1, 3, 0.5], 400)
    rule, held, stamps = reference(), [], []
    for index in range(len(scores)):
        stamps.append(rule.issue(held) if len(held) >= 9 else (math.nan, None))
        if (due := index - delay) >= 0:
            if not math.isnan(stamps[due][0]):
                rule.update(held, scores[due], *stamps[due])
            held = [*held, scores[due]][-WINDOW:]
    calibrator = Calibrator(method=reference.__name__.lower(), window=WINDOW)
    thresholds = calibrator.run(np.zeros(len(scores)), scores, delay=delay).threshold
    np.testing.assert_allclose(thresholds, [threshold for threshold, _ in stamps], rtol=1e-9)
