"""How long a series of records may fall silent, learned from its own gaps."""

from typing import Protocol

from monitor.records import record_dtype
from monitor.stats.compiled import inner
from monitor.stats.drift.incident import DAY, MEMORY, YOUNG

_WEEKEND = 3.5 * DAY
_NIGHTLY = 1.1 * DAY
_FEW, _ENOUGH = 3, 50  # gaps


class Rhythm(Protocol):
    shortest: float  # the least patience
    trusted_after: float  # records that came in less time than this may be one batch
    gaps: int
    first: float
    last: float
    longest: float  # of the gaps since `period`
    longest_before: float
    period: float
    odd: float  # a gap that ran out of patience, which is learned only if it comes again
    odd_at: float
    patience: float


RHYTHM = record_dtype(Rhythm)


@inner
def start(rhythm: Rhythm, now: float, waited: float) -> None:
    rhythm.first = rhythm.last = rhythm.period = now
    rhythm.trusted_after = min(waited, _NIGHTLY)
    rhythm.patience = max(YOUNG, rhythm.shortest)


@inner
def beat(rhythm: Rhythm, now: float) -> None:
    gap = now - rhythm.last
    if gap <= 0.0:
        return
    rhythm.last = now
    rhythm.gaps += 1
    age = now - rhythm.first
    if now - rhythm.period > MEMORY:
        rhythm.longest_before, rhythm.longest, rhythm.period = rhythm.longest, 0.0, now
    if gap <= rhythm.patience or (age < YOUNG and gap < _WEEKEND):
        rhythm.longest = max(rhythm.longest, gap)
    else:
        if now - rhythm.odd_at < MEMORY:
            rhythm.longest = max(rhythm.longest, min(gap, rhythm.odd))
        rhythm.odd, rhythm.odd_at = gap, now
    # A young stream has yet to show its weekend.
    patience = max(rhythm.longest, rhythm.longest_before) * (4.0 if age < YOUNG else 2.0)
    if rhythm.gaps < _FEW:
        patience = max(patience, YOUNG)
    elif rhythm.gaps < _ENOUGH or age < rhythm.trusted_after:
        patience = max(patience, _NIGHTLY)
    rhythm.patience = max(patience, rhythm.shortest)
