"""Give each record its one outcome, and say what the statistics must do about it."""

import math

from monitor.events.batch import ACCEPTED, IGNORED, NO_LABEL, PREDICTION, REASONS, Event
from monitor.join.chains import add_step, append_row, describe_label, describe_prediction, has_room, is_live
from monitor.join.clocks import tick_other, tick_own
from monitor.join.rows import (
    ANY_MODEL,
    COUNTED,
    END,
    KEPT,
    LABEL_MEMBERS,
    LABEL_SCORE,
    LABEL_TOKEN,
    LABEL_VALUE,
    LABEL_WORDS,
    PENDING,
    SCORED,
    UNRIPE,
    WAITING,
    Entry,
    Memory,
    Route,
    Row,
)
from monitor.records import Ints, Records
from monitor.stats.compiled import compiled, inner
from monitor.stats.draws import mixed
from monitor.stats.steps import (
    ISSUE,
    NEEDS_CLASS,
    NEEDS_NUMBER,
    NEEDS_SCORE,
    NEEDS_SET,
    REJECTED,
    SCORE,
    UNMATCHED,
)

UNFIT = REASONS.index("unfit_for_model")


@compiled
def match(
    memory: Memory, events: Records[Event], routes: Records[Route], tokens: Ints, places: Ints, start: int
) -> int:
    """Take events from `start` on, and return where it stopped: at the end, a ripe cohort or a full array."""
    for index in range(start, len(events)):
        event, route = events[index], routes[index]
        entry = memory.entries[places[index]]
        if memory.used[0].ripe or not has_room(memory, entry):
            return index
        if route.reason == IGNORED:
            continue
        if event.kind == PREDICTION and route.model != END:
            memory.parties[route.model].seen = True
        if route.reason != ACCEPTED:
            _reject(memory, route, event.kind == PREDICTION, index, event.time)
        elif event.kind == PREDICTION:
            _take_prediction(memory, entry, event, route, index)
        else:
            _take_label(memory, entry, event, route, index, _write_label(memory, event, tokens))
    return len(events)


@inner
def _take_prediction(memory: Memory, entry: Entry, event: Event, route: Route, index: int) -> None:
    model = memory.parties[route.model]
    scope = mixed(route.scope, event.variant)
    at = entry.first
    while at != END:
        row = memory.rows[at]
        if row.state <= SCORED and row.owner == route.model and row.scope == scope and is_live(memory, row):
            model.duplicate += 1
            return
        at = row.following

    new = append_row(memory, entry, PENDING, route.model, event.time, max(event.time, model.own))
    new.scope, new.segment, new.version, new.needs = scope, route.segment, route.version, route.needs
    new.words_at, new.word_count = memory.used[0].words, route.ticket_size
    memory.used[0].words += route.ticket_size
    model.open_rows += 1
    _set_timer(memory, entry, new)
    describe_prediction(memory, add_step(memory, ISSUE, index, event.time), entry, new)
    _find_early_label(memory, entry, new, route, index)
    memory.used[0].ripe |= tick_own(model, event.time)
    tick_other(memory.parties[route.source], event.time)


@inner
def _find_early_label(memory: Memory, entry: Entry, prediction: Row, route: Route, index: int) -> None:
    source = memory.parties[route.source]
    at = entry.first
    while at != END and prediction.state == PENDING:
        label = memory.rows[at]
        at = label.following
        if not (_is_label(memory, label) and _addresses(memory, label.scope, prediction)):
            continue
        fits = _fits(memory, label.words_at, prediction)
        if label.state == WAITING:
            label.state = COUNTED
            source.open_rows -= 1
            if fits:
                source.matched += 1
            else:
                _reject(memory, route, False, END, prediction.time)
        if fits:
            _pair(memory, entry, prediction, label.words_at, label.time, index, prediction.time)


@inner
def _take_label(memory: Memory, entry: Entry, event: Event, route: Route, index: int, words: int) -> None:
    source = memory.parties[route.source]
    latest = earlier = END  # the last prediction that it scores; a label that came before it
    unfit = False
    at = entry.first
    while at != END:
        row = memory.rows[at]
        if row.state == PENDING and is_live(memory, row) and _addresses(memory, route.scope, row):
            if _fits(memory, words, row):
                _pair(memory, entry, row, words, event.time, index, event.time)
                latest = at
            else:
                unfit = True
        elif _is_label(memory, row) and _overlap(row.scope, route.scope):
            earlier = at if earlier == END or row.scope == route.scope else earlier
        at = row.following

    if latest != END:
        source.matched += 1
        partner = memory.rows[latest]
        if route.scope != ANY_MODEL or memory.parties[partner.owner].deadline >= source.deadline:
            # It shares its prediction's deadline, which spares a timer and a later look-up.
            new = append_row(memory, entry, COUNTED, partner.owner, event.time, partner.since)
        else:
            new = _keep_for_source(memory, entry, COUNTED, route, event.time)  # for a more patient model
    elif earlier != END:
        first = memory.rows[earlier]
        if _same_label(memory, first.words_at, words):
            source.duplicate += 1
        else:
            source.conflict += 1
        fits_more = _offers(memory, words) & ~_offers(memory, first.words_at)
        if first.scope in (route.scope, ANY_MODEL) and not fits_more:
            return
        # It is still the answer for a prediction that the first label does not name, or does not fit.
        new = append_row(memory, entry, COUNTED, first.owner, event.time, first.since)
    elif unfit:
        route.reason = UNFIT
        _reject(memory, route, False, index, event.time)
        return
    else:
        source.open_rows += 1
        new = _keep_for_source(memory, entry, WAITING, route, event.time)
        _report(memory, UNMATCHED, route, index, event.time)
    new.scope, new.words_at, new.word_count = route.scope, words, _label_size(memory, words)
    tick_own(source, event.time)


@inner
def _keep_for_source(memory: Memory, entry: Entry, state: int, route: Route, time: float) -> Row:
    row = append_row(memory, entry, state, route.source, time, max(time, memory.parties[route.source].own))
    _set_timer(memory, entry, row)
    return row


@inner
def _pair(
    memory: Memory, entry: Entry, prediction: Row, words: int, label_time: float, index: int, now: float
) -> None:
    model = memory.parties[prediction.owner]
    model.open_rows -= 1
    model.matched += 1
    model.longest_delay = max(model.longest_delay, min(label_time - prediction.time, model.deadline))
    model.delays += 1
    entry.changed = True
    if model.cohort > 0:
        # Labels that come before the deadline are a biased sample of their cohort.
        prediction.state = UNRIPE
        kept = append_row(memory, entry, KEPT, prediction.owner, label_time, prediction.since)
        kept.scope, kept.words_at, kept.word_count = prediction.scope, words, _label_size(memory, words)
    else:
        step = add_step(memory, SCORE, index, now)
        describe_prediction(memory, step, entry, prediction)
        describe_label(memory, step, words, label_time)
        prediction.state, prediction.word_count = SCORED, 0
    memory.used[0].ripe |= tick_other(model, label_time)


@inner
def _reject(memory: Memory, route: Route, is_prediction: bool, index: int, time: float) -> None:
    party = route.model if is_prediction else route.source
    if party != END:
        memory.parties[party].rejected += 1
    _report(memory, REJECTED, route, index, time)


@inner
def _report(memory: Memory, action: int, route: Route, index: int, time: float) -> None:
    step = add_step(memory, action, index, time)
    step.source = route.source
    if route.model != END and memory.parties[route.model].seen:
        step.stream = memory.parties[route.model].stream


@inner
def _set_timer(memory: Memory, entry: Entry, row: Row) -> None:
    timer = memory.timers[memory.used[0].timers]
    memory.used[0].timers += 1
    timer.time, timer.owner, timer.key, timer.key_high = row.since, row.owner, entry.key, entry.key_high


@inner
def _write_label(memory: Memory, event: Event, tokens: Ints) -> int:
    at = memory.used[0].words
    memory.words[at + LABEL_VALUE], memory.words[at + LABEL_SCORE] = event.prediction, event.score
    memory.integers[at + LABEL_TOKEN], memory.integers[at + LABEL_MEMBERS] = event.token, event.token_count
    for member in range(event.token_count):
        memory.integers[at + LABEL_WORDS + member] = tokens[event.tokens_at + member]
    memory.used[0].words += _label_size(memory, at)
    return at


@inner
def _label_size(memory: Memory, at: int) -> int:
    return LABEL_WORDS + max(int(memory.integers[at + LABEL_MEMBERS]), 0)


@inner
def _is_label(memory: Memory, row: Row) -> bool:
    return WAITING <= row.state <= COUNTED and is_live(memory, row)


@inner
def _addresses(memory: Memory, scope: int, prediction: Row) -> bool:
    return scope in (ANY_MODEL, memory.parties[prediction.owner].seed)


@inner
def _overlap(scope: int, other: int) -> bool:
    return scope in (other, ANY_MODEL) or other == ANY_MODEL


@inner
def _fits(memory: Memory, at: int, prediction: Row) -> bool:
    return prediction.needs & _offers(memory, at) == prediction.needs


@inner
def _offers(memory: Memory, at: int) -> int:
    offers = NEEDS_NUMBER * math.isfinite(memory.words[at + LABEL_VALUE])
    offers |= NEEDS_SCORE * math.isfinite(memory.words[at + LABEL_SCORE])
    if memory.integers[at + LABEL_MEMBERS] >= 0:
        offers |= NEEDS_SET
    elif memory.integers[at + LABEL_TOKEN] != NO_LABEL:
        offers |= NEEDS_CLASS | NEEDS_SET
    return offers


@inner
def _same_label(memory: Memory, at: int, other: int) -> bool:
    score, other_score = memory.words[at + LABEL_SCORE], memory.words[other + LABEL_SCORE]
    same_score = score == other_score or (math.isnan(score) and math.isnan(other_score))
    return bool(same_score and memory.integers[at + LABEL_TOKEN] == memory.integers[other + LABEL_TOKEN])
