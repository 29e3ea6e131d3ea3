"""Labels that find no prediction, and records that are refused, each against what is usual for the stream."""

from typing import Protocol

from monitor.records import record_dtype
from monitor.stats.compiled import inner
from monitor.stats.drift.incident import DAY
from monitor.stats.drift.signals import CLOSED, NOTHING, OPENED, PAGED, UPDATED

_ROUND = 20  # matches that end a round of the join
_LEAST_PREDICTIONS, _LEAST_UNMATCHED = 50.0, 50.0
_PAGE_AFTER, _FIRST_PAGE_AFTER = 600.0, DAY
_FIRST_LABEL_GAPS = 20.0  # labels that are already flowing show within this many of their usual gaps

_EXCESS = 20.0  # rejected records beyond the allowance
_LEAST_ALLOWANCE, _MOST_ALLOWANCE = 0.01, 0.15  # for each accepted record
_USUAL_MEMORY = 10_000.0
_UPDATE_EVERY = 256


class Joining(Protocol):
    """Counts of the present round, and their usual values at the end of one."""

    predictions: int
    matched: int
    unmatched: int
    rounds: int
    usual_predictions: float
    usual_unmatched: float
    burst: float  # the most unmatched labels that turned out to be a passing run
    since: float
    active: bool
    paging: bool
    # Until the first match.
    began: float
    wait: float  # how long labels of earlier predictions are taken to go on
    deadline: float  # and how long they could
    lead: int  # predictions before the first label
    outnumbered: bool  # there have been more labels than predictions
    worked: bool  # before a rebaseline, so that this is no first start


class Rejecting(Protocol):
    usual: float  # a share of all records
    accepted_odds: float  # what a rebaseline declared normal
    excess: float
    records: int  # since the excess was last zero
    rejected: int
    active: bool


JOINING, REJECTIONS = record_dtype(Joining), record_dtype(Rejecting)


@inner
def count_prediction(joining: Joining, now: float, delay: float, deadline: float) -> None:
    """`delay` is how long the model's labels are known to take, or 0."""
    joining.predictions += 1
    if joining.rounds or (joining.predictions > 1 and not joining.wait):  # 0.1.0 did not store its start
        return
    if joining.predictions <= 3:  # the clock that gives `now` is attested by then
        joining.began = now
    joining.wait = max(joining.wait, min(max(delay, DAY), deadline))
    joining.deadline = max(joining.deadline, deadline)
    if not joining.unmatched:
        joining.lead = joining.predictions


@inner
def count_unmatched(joining: Joining) -> None:
    joining.unmatched += 1
    joining.outnumbered |= joining.unmatched > joining.predictions


@inner
def _joined_late(joining: Joining) -> bool:
    """Whether labels were flowing before the first prediction, so that none can match until a delay is over.

    Labels of the predictions that were read could not outnumber them, and would begin after a pause.
    """
    if joining.rounds or joining.worked or not joining.wait:
        return False
    skipped = (joining.predictions - joining.lead) / max(joining.unmatched, 1) - 1.0  # between two labels
    return joining.outnumbered or joining.lead <= _FIRST_LABEL_GAPS * skipped


@inner
def _is_worth_a_page(joining: Joining, now: float) -> bool:
    if _joined_late(joining):
        return now - joining.since >= _PAGE_AFTER and now - joining.began >= joining.deadline
    return now - joining.since >= (_PAGE_AFTER if joining.rounds else _FIRST_PAGE_AFTER)


@inner
def check_join(joining: Joining, now: float) -> int:
    """Give the event to signal, after one of the counts has grown."""
    if joining.matched < _ROUND and joining.unmatched < _LEAST_UNMATCHED:
        return NOTHING
    needed = max(
        _LEAST_UNMATCHED * (2.0 if joining.rounds else 1.0),
        5.0 * joining.usual_unmatched,
        2.0 * joining.burst,
    )
    if joining.matched >= _ROUND:
        return _end_round(joining, now, needed)
    if joining.active:
        if joining.paging or not _is_worth_a_page(joining, now):
            return NOTHING
        joining.paging = True
        return PAGED
    # Unknown ids on top of the usual matches take nothing away, and a label may just be early.
    starved = joining.predictions >= max(_LEAST_PREDICTIONS, 3.0 * joining.usual_predictions)
    if not starved or joining.unmatched < needed or (joining.matched and not joining.rounds):
        return NOTHING
    if _joined_late(joining) and now - joining.began < joining.wait:
        return NOTHING
    joining.active, joining.since = True, now
    return OPENED


@inner
def _end_round(joining: Joining, now: float, needed: float) -> int:
    event = NOTHING
    if joining.active:
        if joining.rounds and not joining.paging:
            joining.burst = max(joining.burst, joining.unmatched * (now - joining.since < 1.0))
        if joining.rounds == 0 or joining.unmatched < needed / 2.0:
            joining.active = joining.paging = False
            event = CLOSED
    if not joining.active:
        joining.rounds += 1
        rate = 1.0 / min(joining.rounds, 16)
        joining.usual_predictions += (joining.predictions - joining.usual_predictions) * rate
        joining.usual_unmatched += (joining.unmatched - joining.usual_unmatched) * rate
    joining.predictions = joining.matched = joining.unmatched = 0
    return event


@inner
def check_record(rejecting: Rejecting, rejected: bool) -> int:
    """Take a record, and give the event to signal."""
    rejecting.usual += (rejected - rejecting.usual) / _USUAL_MEMORY
    if rejecting.excess == 0.0:
        if not rejected:
            return NOTHING
        rejecting.records = rejecting.rejected = 0
    rejecting.records += 1
    rejecting.rejected += rejected
    allowance = min(max(3.0 * rejecting.usual, _LEAST_ALLOWANCE), _MOST_ALLOWANCE)
    change = 1.0 if rejected else -max(allowance, 2.0 * rejecting.accepted_odds)
    limit = _EXCESS * (1.0 + 2.0 * rejecting.accepted_odds)
    rejecting.excess = min(max(rejecting.excess + change, 0.0), limit)
    if rejecting.excess == (0.0 if rejecting.active else limit):
        rejecting.active = not rejecting.active
        return OPENED if rejecting.active else CLOSED
    return UPDATED if rejecting.active and rejected and rejecting.rejected % _UPDATE_EVERY == 0 else NOTHING
