"""Small moves on the join's memory that matching and expiry share."""

import math

from monitor.events.batch import NO_LABEL
from monitor.join.rows import (
    COUNTED,
    END,
    LABEL_MEMBERS,
    LABEL_SCORE,
    LABEL_TOKEN,
    LABEL_VALUE,
    LABEL_WORDS,
    Entry,
    Memory,
    Row,
)
from monitor.stats.compiled import inner
from monitor.stats.draws import mixed
from monitor.stats.steps import NO_STREAM, Step


@inner
def has_room(memory: Memory, entry: Entry) -> bool:
    """One event adds at most a row and a step for each row of its id, and two more."""
    used, most = memory.used[0], entry.length + 2
    return used.rows + most <= len(memory.rows) and used.steps + most <= len(memory.steps)


@inner
def is_live(memory: Memory, row: Row) -> bool:
    # Lapsed rows are swept later, in bulk. Ignoring them now keeps results apart from that timing.
    owner = memory.parties[row.owner]
    if owner.retired:  # only the labels that it shared outlive a model, on their source's clock
        shared = row.state == COUNTED and row.scope != owner.seed
        return shared and row.since > max(owner.cutoff, memory.parties[owner.source].cutoff)
    return row.since > owner.cutoff


@inner
def append_row(memory: Memory, entry: Entry, state: int, owner: int, time: float, since: float) -> Row:
    at = memory.used[0].rows
    memory.used[0].rows += 1
    if entry.first == END:
        entry.first = at
    else:
        last = memory.rows[entry.first]
        while last.following != END:
            last = memory.rows[last.following]
        last.following = at
    entry.length += 1
    entry.changed = True
    row = memory.rows[at]
    row.state, row.owner, row.time, row.since, row.following = state, owner, time, since, END
    row.scope = row.segment = row.version = row.word_count = row.words_at = row.needs = 0
    return row


@inner
def add_step(memory: Memory, action: int, event: int, now: float) -> Step:
    step = memory.steps[memory.used[0].steps]
    memory.used[0].steps += 1
    step.action, step.event, step.now, step.time = action, event, now, now
    step.stream = step.segment = NO_STREAM
    step.key = step.ticket_at = step.tokens_at = step.version = step.source = 0
    step.label_time = step.label = step.score = math.nan
    step.token, step.token_count, step.deferred = NO_LABEL, -1, False
    return step


@inner
def describe_prediction(memory: Memory, step: Step, entry: Entry, row: Row) -> None:
    model = memory.parties[row.owner]
    step.time, step.key, step.ticket_at = row.time, mixed(entry.key, row.scope), row.words_at
    step.stream, step.segment = model.stream, memory.segments[row.segment]
    step.version, step.source = row.version, model.source


@inner
def describe_label(memory: Memory, step: Step, at: int, time: float) -> None:
    step.label_time = time
    step.label, step.score = memory.words[at + LABEL_VALUE], memory.words[at + LABEL_SCORE]
    step.token, step.token_count = memory.integers[at + LABEL_TOKEN], memory.integers[at + LABEL_MEMBERS]
    step.tokens_at = at + LABEL_WORDS
