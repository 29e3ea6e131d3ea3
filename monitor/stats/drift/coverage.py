"""Whether coverage is under its target by more than a tolerance, and has stayed there.

Two CUSUMs weigh the tolerated miss rate against higher ones. Real misses come in runs, which a likelihood
ratio takes for overwhelming evidence, so several blocks in a row must each miss too often as well. Spells
that are too short for that count when they keep coming back.
"""

import math
from typing import Annotated, Protocol

import numpy as np

from monitor.records import Floats, record_dtype
from monitor.stats.compiled import inner
from monitor.stats.drift.signals import CLOSED, NOTHING, OPENED, UPDATED
from monitor.stats.steps import MISSED, NOT_JUDGED

_EVIDENCE = 14.0  # nats: under one false page in a million labels, right at the tolerance
_RECOVERY = 8.0
# An episode that opens within this many labels of the last stays until as many have been sound.
_PROBATION = 2000
_URGENT_BLOCK, _BLOCK = 50, 200
_HANDICAP = 0.08
_SERVED_MEMORY = 1000  # labels after a served interval during which only served ones count
_SHOWN = 1000.0  # labels behind the coverage that is reported
# Spells: the labels over which they add up, then in multiples of the target miss rate how far past the
# tolerated one they must take it, and the most that a block counts for, so that no one spell is enough.
_SPELL_MEMORY, _SPELL_MARGIN, _SPELL_MOST = 8000.0, 0.3, 3.0


class Shortfall(Protocol):
    target: float
    tolerated: float  # a miss rate
    page_after: float
    streak_needed: int
    weights: Annotated[Floats, (np.float64, (2, 2))]  # by CUSUM: the evidence in a cover and in a miss
    evidence: Annotated[Floats, (np.float64, 2)]
    served: int  # labels for which served intervals still take precedence
    handicap: float  # the recent miss rate over that of the monitor's own intervals
    labels: int
    misses: int
    block_began: float
    streak: int
    streak_began: float
    changed: float
    shown_labels: float
    shown_rate: float
    active: bool
    excess: float  # the long-run miss rate over the target's, apart from episodes
    probation: int  # labels of it that are left
    relapsed: bool


SHORTFALL = record_dtype(Shortfall)


def set_target(shortfall: Shortfall, target: float, tolerance: float) -> None:
    tolerated = min(1.0 - target + tolerance, 0.999)
    shortfall.target, shortfall.tolerated = target, tolerated
    for index, odds in enumerate((1.25, 2.3)):
        cover = -math.log(1.0 - tolerated + odds * tolerated)
        shortfall.weights[index] = cover, cover + math.log(odds)


@inner
def dismiss(shortfall: Shortfall) -> int:
    """Forget the evidence, and give the event to signal."""
    event = CLOSED if shortfall.active else NOTHING
    shortfall.active = False
    shortfall.evidence[0] = shortfall.evidence[1] = 0.0
    shortfall.streak = 0
    return event


@inner
def judge(shortfall: Shortfall, served: int, adaptive: int, broken: bool, time: float, grace: float) -> int:
    """Take a label's two verdicts, and give the event to signal.

    Intervals that adapt get time to do so, and at least `grace`. Served ones get none if they do clearly
    worse than the monitor's own, or if the stream is `broken`.
    """
    is_served = served != NOT_JUDGED
    shortfall.served = _SERVED_MEMORY if is_served else max(shortfall.served - 1, 0)
    if not is_served and (shortfall.served or adaptive == NOT_JUDGED):
        return NOTHING
    missed = (served if is_served else adaptive) == MISSED
    if adaptive != NOT_JUDGED:
        shortfall.handicap += (int(missed) - int(adaptive == MISSED) - shortfall.handicap) / _URGENT_BLOCK
    urgent = is_served and (broken or shortfall.handicap > min(0.8 * (1.0 - shortfall.target), _HANDICAP))
    evidence = shortfall.evidence
    most = _RECOVERY if shortfall.active else 1.5 * _EVIDENCE
    for index in range(2):
        evidence[index] = min(max(evidence[index] + shortfall.weights[index, int(missed)], 0.0), most)
    if _has_recovered(shortfall):
        return dismiss(shortfall)
    if shortfall.labels == 0:
        shortfall.block_began = time
    shortfall.labels += 1
    shortfall.misses += missed
    if shortfall.labels < (_URGENT_BLOCK if urgent else _BLOCK):
        return NOTHING
    return _close_block(shortfall, time, 0.0 if urgent else grace)


@inner
def _has_recovered(shortfall: Shortfall) -> bool:
    shortfall.probation = max(shortfall.probation - 1, 0)
    if not shortfall.active:
        shortfall.relapsed = shortfall.probation > 0
        return False
    recovered = bool(shortfall.evidence[0] == 0.0) and not shortfall.probation
    if recovered or (shortfall.relapsed and shortfall.evidence[0] == _RECOVERY):
        shortfall.probation = _PROBATION
    return recovered


@inner
def _close_block(shortfall: Shortfall, time: float, grace: float) -> int:
    labels, rate = shortfall.labels, shortfall.misses / shortfall.labels
    shortfall.labels = shortfall.misses = 0
    if not shortfall.active and max(shortfall.evidence[0], shortfall.evidence[1]) < _EVIDENCE / 4.0:
        shortfall.shown_labels, shortfall.changed = 0.0, shortfall.block_began
    shortfall.shown_labels = min(shortfall.shown_labels + labels, _SHOWN)
    shortfall.shown_rate += (rate - shortfall.shown_rate) * labels / shortfall.shown_labels
    if not shortfall.streak:
        shortfall.streak_began = shortfall.block_began
    shortfall.streak = shortfall.streak + 1 if rate > shortfall.tolerated else 0
    if shortfall.active:
        # On probation the figures may be sound, and would not say why the episode is open.
        return NOTHING if shortfall.relapsed and shortfall.shown_rate <= shortfall.tolerated else UPDATED
    alpha = 1.0 - shortfall.target
    excess = min(rate, shortfall.tolerated + _SPELL_MOST * alpha) - alpha
    shortfall.excess += (excess - shortfall.excess) * labels / _SPELL_MEMORY
    steady = shortfall.streak >= shortfall.streak_needed and time - shortfall.streak_began >= grace
    recurring = (
        shortfall.streak > 0
        and alpha + shortfall.excess > shortfall.tolerated + _SPELL_MARGIN * alpha
        and time - shortfall.changed >= grace
    )
    shortfall.active = (
        (steady or recurring)
        and max(shortfall.evidence[0], shortfall.evidence[1]) >= _EVIDENCE
        and time - shortfall.changed >= shortfall.page_after
    )
    return OPENED if shortfall.active else NOTHING
