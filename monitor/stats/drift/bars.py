"""How large a move must be to count, for each kind of series, feature and window.

A move counts when it is unusual for its stream and large enough to matter. Features of labels and of
predictions are in standard deviations of a single value; the feature of widths is a logarithm.
"""

import math

import numpy as np

from monitor.stats.compiled import inner
from monitor.stats.drift.swings import FEATURES, RAMP, RING, SPANS, WINDOWS, Swings, spread

LABELS, SEGMENT_LABELS, PREDICTIONS, WIDTHS = range(4)  # kinds of series
SIZE, BIAS, TAIL, MISSES = range(FEATURES)
TAIL_UNIT = 0.1  # the standard deviation of an event that happens once in a hundred

_SIGMAS = np.array([4.5, 4.5, 10.0, 8.0])  # counts of rare events come in bursts
_RAMP_DISCOUNT = 0.8  # the anchor is steadier than the level against which the spread was learned
_NOISE_SIGMAS = 4.0
_TAIL_GROWTH = 4.0
# Errors that stay about half as large again for the whole ring matter however restless the stream is.
_ALWAYS = 0.5 * RING

_LEAST = np.full((4, FEATURES, WINDOWS), np.inf)
_LEAST[LABELS] = 0.25
_LEAST[LABELS, TAIL] = 0.012 / TAIL_UNIT * np.sqrt(RING / SPANS)
_LEAST[SEGMENT_LABELS, :, 1:] = _LEAST[LABELS, :, 1:]  # so that the whole model hears of a wide fault first
_LEAST[PREDICTIONS, BIAS, 1:], _LEAST[PREDICTIONS, SIZE, 1:] = 0.35, 0.45
_LEAST[WIDTHS, SIZE, 2:] = math.log(1.4)


@inner
def least(series: int, feature: int, window: int) -> float:
    """The smallest move that matters."""
    return float(_LEAST[series, feature, window])


@inner
def bar(swings: Swings, series: int, feature: int, window: int) -> float:
    """What the present move must exceed, in size."""
    upward = swings.moves[feature, window] > 0.0
    if not upward and (feature >= TAIL or series == WIDTHS):
        return np.inf
    unusual = _SIGMAS[feature] * spread(swings, feature, window) * (_RAMP_DISCOUNT if window == RAMP else 1.0)
    if feature == SIZE and upward and series <= SEGMENT_LABELS and window != RAMP:
        unusual = min(unusual, _ALWAYS / SPANS[window])
    if feature == TAIL:
        unusual = max(unusual, _TAIL_GROWTH * swings.bases[feature, window])
    return float(max(unusual, least(series, feature, window), _NOISE_SIGMAS * swings.noise[window]))
