"""Event-time clocks that no single record can move, and the cutoff that follows from them."""

import math

from monitor.join.rows import Party
from monitor.stats.compiled import inner

# The other side is out if it stands still while this share of a deadline passes.
_OUTAGE = 1 / 30
# Sparse labels pause by chance and batches by habit. To cast doubt on default labels, a pause must be three
# times as long as the longest before, which counts up to this share of a deadline.
_USUAL_AT_MOST = 1 / 8
# It must also be this share of the time that labels take, or it costs each cohort too few of them to give
# up all the cohorts that waited through it.
_BLIND = 1 / 10
# A pause under that share of the deadline is brief. It takes this many labels to show that one is unusual.
_LABELS_FOR_BRIEF = 30
# With many predictions pending, cohorts have about this many rows, and a backlog of them ripens this many
# times as fast as predictions come. That bounds the memory of a batch.
_COHORT_ROWS, _PACE = 20_000, 6


@inner
def tick_own(party: Party, time: float) -> bool:
    """Note a record of the party's own. True if a cohort matured."""
    attested = min(time, party.own_last, party.own_before)
    party.own_last, party.own_before = time, party.own_last
    party.uncut += 1
    if attested <= party.own:
        return False
    # A leap counts for little: when both sides pause, neither is out.
    party.unanswered += min(attested - party.own, party.deadline * _OUTAGE / 4)
    party.own = attested
    return _move_cutoff(party)


@inner
def tick_other(party: Party, time: float) -> bool:
    """Note a record from the other side. True if a cohort matured."""
    attested = min(time, party.other_last, party.other_before)
    party.other_last, party.other_before = time, party.other_last
    if attested <= party.other:
        return False
    grace = party.deadline * _OUTAGE
    if party.unanswered > grace and attested - party.other > grace:
        # A backfill may be stamped with the present, so its first records must not expire the rest.
        party.trusted, party.resumed = party.other, attested
    elif attested - party.resumed > grace:
        party.trusted = attested
    _note_gap(party, attested)
    party.other, party.unanswered = attested, min(party.unanswered, max(party.own - attested, 0.0))
    return _move_cutoff(party)


@inner
def had_its_chance(party: Party, since: float) -> bool:
    """Whether labels flowed when one for `since` could have come, so that having none means something."""
    reach = party.longest_delay if party.brief_gap else party.deadline
    blind = party.blind_from - reach < since < party.blind_until
    if party.brief_gap and party.brief_gap <= reach * _BLIND:
        blind = False  # judged only now, when labels have had a whole deadline to show how long they take
    return since <= party.trusted - party.deadline and not blind


@inner
def _note_gap(party: Party, until: float) -> None:
    if not math.isfinite(party.other):
        return
    gap = min(until - party.other, party.unanswered)
    brief = gap <= party.deadline * _BLIND
    telling = not brief or (gap > party.cohort > 0 and party.delays >= _LABELS_FOR_BRIEF)
    if telling and gap > 3 * party.longest_gap:
        if party.blind_until <= party.cutoff:  # otherwise cohorts of the outage before are still to come
            party.blind_from = party.other
        party.blind_until, party.brief_gap = until, gap * brief
    party.longest_gap = max(party.longest_gap, min(gap, party.deadline * _USUAL_AT_MOST))


@inner
def _move_cutoff(party: Party) -> bool:
    cutoff = max(min(party.own, party.trusted), party.own - party.deadline) - party.deadline
    if party.cohort > 0 and math.isfinite(cutoff):
        cutoff = _cohort_end(party, cutoff)
    if cutoff <= party.cutoff:
        return False
    party.cutoff, party.uncut = cutoff, 0
    return party.cohort > 0


@inner
def _cohort_end(party: Party, cutoff: float) -> float:
    if party.open_rows < _PACE * _COHORT_ROWS or not math.isfinite(party.cutoff):
        return cutoff - cutoff % party.cohort
    row_time = party.deadline / party.open_rows
    span = min(party.cohort, _COHORT_ROWS * row_time)
    ripe = party.cutoff + span <= cutoff and party.uncut * _PACE * row_time >= span
    return party.cutoff + span * ripe
