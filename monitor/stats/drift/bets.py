"""The bets of the exchangeability test: densities on (0, 1), constant on cells that are fine in the tails.

Each is the law that a rank would have after one kind of change to normal errors. That choice decides only
how fast the test is: any density is a fair bet on a uniform rank.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from monitor.records import Floats
from monitor.stats.compiled import inner

_OCTAVES, _SPLITS = 12, 4  # finer tails would stake on ranks that a reference is too small to tell apart
_HALF = _OCTAVES * _SPLITS
_NORMAL = NormalDist()


@inner
def cell(share: float) -> int:
    """The row of the tables for a rank."""
    fraction, exponent = math.frexp(min(max(min(share, 1.0 - share), 1e-30), 0.499))
    index = max((exponent + _OCTAVES) * _SPLITS + int((fraction - 0.5) * 2 * _SPLITS), 0)
    return index if share < 0.5 else 2 * _HALF - 1 - index


def _bounds() -> Floats:
    lower = [
        2.0 ** (index // _SPLITS - _OCTAVES - 1) * (1 + index % _SPLITS / _SPLITS) for index in range(_HALF)
    ]
    half = np.array([0.0, *lower[1:]])
    return np.concatenate([half, [0.5], 1.0 - half[::-1]])


def _density(below: Callable[[float], float]) -> Floats:
    """The mean density on each cell of the law with this distribution function."""
    masses: Floats = np.diff([0.0, *map(below, BOUNDS[1:-1].tolist()), 1.0])
    return masses / np.diff(BOUNDS)


def _scaled(factor: float) -> Floats:
    return _density(lambda share: 2 * _NORMAL.cdf(_NORMAL.inv_cdf((1 + share) / 2) / factor) - 1)


def _shifted(sigmas: float) -> Floats:
    return _density(lambda share: _NORMAL.cdf(_NORMAL.inv_cdf(share) - sigmas))


def _outliers(share: float, factor: float) -> Floats:
    return 1 - share + share * _scaled(factor)


BOUNDS = _bounds()
# Each bet with its share of the stake. Errors that grow matter more than errors that shrink.
_ON_SIZE = [
    (_scaled(1.1), 2.0),
    (_scaled(1.25), 1.75),
    (_scaled(1.55), 1.75),
    (_scaled(2.2), 1.75),
    (_scaled(1 / 1.12), 0.25),
    (_scaled(1 / 1.4), 1.5),
    (_scaled(1 / 2.2), 0.25),
    (_outliers(0.005, 6.0), 0.5),
    (_outliers(0.04, 6.0), 2.0),
    (_outliers(0.2, 6.0), 0.25),
]
_ON_SIGN = [
    (_shifted(sign * sigmas), stake)
    for sigmas, stake in ((0.2, 0.25), (0.5, 2.75), (1.1, 1.0))
    for sign in (1, -1)
]

SIZE_BETS, BETS = len(_ON_SIZE), len(_ON_SIZE) + len(_ON_SIGN)
PAYOFFS = np.stack([density for density, _ in _ON_SIZE + _ON_SIGN], axis=1)  # by cell and bet
STAKES = np.array([stake for _, stake in _ON_SIZE + _ON_SIGN])
STAKES /= STAKES.sum()
