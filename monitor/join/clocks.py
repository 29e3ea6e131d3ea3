"""Event-time clocks that no single record can move, and the cutoff that follows from them."""

import math

from monitor.join.rows import Party
from monitor.stats.compiled import inner

# The other side is out if it stands still while this share of a deadline passes.
_OUTAGE = 1 / 30


@inner
def tick_own(party: Party, time: float) -> bool:
    """Note a record of the party's own. True if a cohort matured."""
    attested = min(time, party.own_last, party.own_before)
    party.own_last, party.own_before = time, party.own_last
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
    party.other, party.unanswered = attested, min(party.unanswered, max(party.own - attested, 0.0))
    return _move_cutoff(party)


@inner
def had_its_chance(party: Party, since: float) -> bool:
    """Whether labels flowed for a whole deadline after `since`, so that having none means something."""
    return since <= party.trusted - party.deadline


@inner
def _move_cutoff(party: Party) -> bool:
    cutoff = max(min(party.own, party.trusted), party.own - party.deadline) - party.deadline
    if party.cohort > 0 and math.isfinite(cutoff):
        cutoff -= cutoff % party.cohort
    if cutoff <= party.cutoff:
        return False
    party.cutoff = cutoff
    return party.cohort > 0
