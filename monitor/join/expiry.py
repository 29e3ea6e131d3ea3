"""Remove the rows whose deadline has passed, and score the cohorts that have matured."""

from monitor.join.chains import add_step, describe_label, describe_prediction, has_room
from monitor.join.clocks import had_its_chance
from monitor.join.rows import END, KEPT, PENDING, UNRIPE, WAITING, Entry, Memory, Row, Timer
from monitor.records import Ints, Records
from monitor.stats.compiled import compiled, inner
from monitor.stats.steps import NEEDS_NUMBER, NEEDS_SCORE, SCORE


@compiled
def expire(memory: Memory, timers: Records[Timer], places: Ints, start: int) -> int:
    """Take timers from `start` on, and return where it stopped: at the end or a full array."""
    for index in range(start, len(timers)):
        entry = memory.entries[places[index]]
        if not has_room(memory, entry):
            return index
        previous, at = END, entry.first
        while at != END:
            row = memory.rows[at]
            if row.owner == timers[index].owner and row.since <= timers[index].time:
                _lapse(memory, entry, row)
                if previous == END:
                    entry.first = row.following
                else:
                    memory.rows[previous].following = row.following
                entry.length -= 1
                entry.changed = True
            else:
                previous = at
            at = row.following
    return len(timers)


@inner
def _lapse(memory: Memory, entry: Entry, row: Row) -> None:
    party = memory.parties[row.owner]
    if party.retired:
        return  # counted when it was retired
    # After an outage a cohort has some of its early labels and none of its defaults: it teaches nothing.
    mature = had_its_chance(party, row.since)
    if row.state == PENDING or row.state == WAITING:
        party.open_rows -= 1
        if party.cohort > 0 and mature and _default_fits(party.default_value, row):
            party.defaulted += 1
            _score(memory, entry, row, END)
        else:
            party.lapsed += 1
    elif row.state == UNRIPE and mature:
        at = row.following
        while memory.rows[at].state != KEPT or memory.rows[at].scope != row.scope:
            at = memory.rows[at].following
        _score(memory, entry, row, at)


@inner
def _default_fits(value: float, row: Row) -> bool:
    return not row.needs & NEEDS_SCORE and (value == value or not row.needs & NEEDS_NUMBER)


@inner
def _score(memory: Memory, entry: Entry, row: Row, kept: int) -> None:
    model = memory.parties[row.owner]
    step = add_step(memory, SCORE, END, model.own)
    step.deferred = True
    describe_prediction(memory, step, entry, row)
    if kept == END:
        step.label_time = row.since + model.deadline
        step.label, step.token = model.default_value, model.default_token
    else:
        describe_label(memory, step, memory.rows[kept].words_at, memory.rows[kept].time)
