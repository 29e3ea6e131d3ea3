"""The compiled entry points of the engine: sizing a batch's tickets, and running its steps."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.events.batch import Event
from monitor.records import Floats, Ints, Records, record_dtype
from monitor.stats.calibration import issuing, judging, tickets
from monitor.stats.calibration.judging import Label
from monitor.stats.calibration.layout import (
    FIRST_SET_SCORE,
    MULTILABEL,
    READY,
    UNSETTLED,
    State,
    Stream,
)
from monitor.stats.calibration.pages import spare_pages
from monitor.stats.calibration.scores import Point, fits, natural_score
from monitor.stats.calibration.tickets import Prediction, Ticket
from monitor.stats.compiled import compiled, inner
from monitor.stats.draws import SET_DRAW, uniform
from monitor.stats.steps import (
    ISSUE,
    LEARN,
    NEEDS_CLASS,
    NEEDS_NUMBER,
    NEEDS_SCORE,
    NEEDS_SET,
    NO_STREAM,
    NOT_JUDGED,
    SCORE,
    Outcome,
    Step,
)

STEP_PAGES = 128  # more than one label can need, in every tree of two lanes of two streams
MEMBER_PAGES = 4  # and for each member of a label that is a set
MOST_GROWTH = 200.0  # the log of a decayed weight at which a window is rescaled


class Listing(Protocol):
    """What one context of a batch says of its predictions."""

    classes: int
    numbers_at: int  # in `Inputs.numbers`; -1 if its classes are the model's first ones, in order
    reach: int  # its largest class number, plus one
    segmented: bool


LISTING = record_dtype(Listing)


class Inputs(NamedTuple):
    rows: Records[Event]
    listings: Records[Listing]
    numbers: Ints
    probabilities: Floats
    tokens: Ints


@inner
def _prediction(model: Stream, row: Event, listing: Listing, draw: float) -> Prediction:
    classes = listing.classes if model.score >= FIRST_SET_SCORE else 0
    served_count = row.token_count + 0  # widened, so that every prediction has one type
    return Prediction(
        Point(row.prediction, row.spread, row.lower, row.upper),
        row.weight,
        row.served_lower,
        row.served_upper,
        classes,
        classes > 0 and listing.numbers_at >= 0,
        served_count,
        draw,
    )


@compiled
def admit_rows(
    streams: Records[Stream],
    rows: Records[Event],
    listings: Records[Listing],
    slots: NDArray[np.int32],
    sizes: NDArray[np.int32],
    needs: NDArray[np.int8],
) -> int:
    """Size each ticket, or leave 0 for a prediction that its model cannot score. Gives the count of those."""
    unfit, doubt = 0, True
    for index in range(len(rows)):
        if slots[index] == NO_STREAM:
            # Not left until it is learned, which is after the whole batch is admitted.
            if doubt and not math.isnan(rows[index].score):
                doubt = False
                for slot in range(len(streams)):
                    streams[slot].borne_out |= streams[slot].score == READY
            continue
        model, row = streams[slots[index]], rows[index]
        listing, point = listings[row.context], Point(row.prediction, row.spread, row.lower, row.upper)
        # A prediction that has lost its value looks like one for `ready`, until a label bears that out.
        guessed = model.score == READY and model.inferred and not (model.borne_out or model.learned)
        if model.score == UNSETTLED or guessed:
            model.score, doubt = natural_score(point, listing.classes), True
        if not fits(model.score, point, listing.classes):
            unfit += 1
            continue
        prediction = _prediction(model, row, listing, 0.0)
        stamps = (1 + listing.segmented) * tickets.stamp_size(model, prediction.classes)
        sizes[index] = tickets.size_before_stamps(prediction) + stamps
        if model.score >= FIRST_SET_SCORE:
            needs[index] = NEEDS_SET if model.score == MULTILABEL else NEEDS_CLASS
        else:
            needs[index] = NEEDS_SCORE if model.score == READY else NEEDS_NUMBER
    return unfit


@inner
def _blank(outcome: Outcome) -> None:
    outcome.score = outcome.residual = outcome.summary = outcome.threshold = math.nan
    outcome.lower = outcome.upper = outcome.width = outcome.frozen_width = math.nan
    outcome.adaptive = outcome.frozen = outcome.served = NOT_JUDGED


@inner
def _must_rebuild(stream: Stream, weight: float) -> bool:
    """Whether the stream's trees have to be made anew: for its first weight, or to rescale decayed ones."""
    if not stream.weighted:
        return not math.isnan(weight)
    return stream.growth * (stream.learned - stream.rescaled) > MOST_GROWTH


@inner
def _write_ticket(state: State, inputs: Inputs, step: Step, words: Floats, tokens: Ints) -> Ticket:
    model, row = state.streams[step.stream], inputs.rows[step.event]
    listing = inputs.listings[row.context]
    draw = uniform(SET_DRAW, model.seed, step.key, step.time) if listing.classes else 0.0
    prediction = _prediction(model, row, listing, draw)
    stamped = step.action == ISSUE
    segmented = stamped and listing.segmented and step.segment != NO_STREAM
    segment_signature = state.streams[step.segment].signature if segmented else 0
    ticket = tickets.write(words, step.ticket_at, prediction, model.signature * stamped, segment_signature)
    at, classes = ticket.probabilities_at, prediction.classes
    source, target = inputs.probabilities[row.probabilities_at :], words[at:]
    for position in range(classes):
        target[position] = source[position]
    for position in range(classes * prediction.numbered):
        target[classes + position] = inputs.numbers[listing.numbers_at + position]
    for member in range(prediction.served_count):
        tokens[tickets.served_at(ticket) + member] = inputs.tokens[row.tokens_at + member]
    model.classes_seen = max(model.classes_seen, listing.reach)
    return ticket


@compiled
def run_steps(
    state: State,
    inputs: Inputs,
    steps: Records[Step],
    start: int,
    words: Floats,
    tokens: Ints,
    outcomes: Records[Outcome],
    segment_outcomes: Records[Outcome],
) -> tuple[int, int]:
    """Run steps until one needs something of the caller. Gives its index, and a stream to rebuild, if any.

    With no stream named, the step lacks memory. Either way it can be run again from its start.
    """
    return _run_steps(state, inputs, steps, start, words, tokens, outcomes, segment_outcomes)


@inner
def _run_steps(
    state: State,
    inputs: Inputs,
    steps: Records[Step],
    start: int,
    words: Floats,
    tokens: Ints,
    outcomes: Records[Outcome],
    segment_outcomes: Records[Outcome],
) -> tuple[int, int]:
    for index in range(start, len(steps)):
        step, outcome, segment_outcome = steps[index], outcomes[index], segment_outcomes[index]
        _blank(outcome)
        _blank(segment_outcome)
        if step.action > LEARN or step.stream == NO_STREAM:
            continue
        members = max(0, step.token_count) if step.action != ISSUE else 0
        if spare_pages(state.pages) < STEP_PAGES + MEMBER_PAGES * members or members > len(
            state.label_scores
        ):
            return index, NO_STREAM
        if step.action == SCORE:
            ticket = tickets.read(words, step.ticket_at)
        else:
            ticket = _write_ticket(state, inputs, step, words, tokens)
        for slot in (step.stream, step.segment):
            if slot != NO_STREAM and _must_rebuild(state.streams[slot], ticket.prediction.weight):
                return index, slot
        if step.action == ISSUE:
            _issue(state, step, ticket, words, outcome, segment_outcome)
        else:
            _score(state, step, ticket, words, tokens, outcome, segment_outcome)
    return len(steps), NO_STREAM


@inner
def _issue(
    state: State, step: Step, ticket: Ticket, words: Floats, outcome: Outcome, segment_outcome: Outcome
) -> None:
    model = state.streams[step.stream]
    if not fits(model.score, ticket.prediction.point, ticket.prediction.classes):
        return  # it was sized for `ready`, and a later prediction of its batch has settled another score
    outcome.summary = issuing.summary(state, model, ticket, words)
    if step.segment != NO_STREAM:
        segment_outcome.summary = outcome.summary
    at = ticket.stamps_at
    for turn in range(2 if ticket.segment_signature else 1):
        stream = state.streams[step.segment if turn else step.stream]
        stream.score = model.score
        issuing.issue(state, stream, ticket, words, at, step.now, segment_outcome if turn else outcome)
        at += tickets.stamp_size(model, ticket.prediction.classes)


@inner
def _score(
    state: State,
    step: Step,
    ticket: Ticket,
    words: Floats,
    tokens: Ints,
    outcome: Outcome,
    segment_outcome: Outcome,
) -> None:
    model = state.streams[step.stream]
    label = Label(step.label, step.token, step.score, step.tokens_at, step.token_count)
    fit = judging.measure(state, model, ticket, words, tokens, label)
    size, now = (
        tickets.stamp_size(model, ticket.prediction.classes),
        step.now if step.action == SCORE else -math.inf,
    )
    for turn in range(1 if step.segment == NO_STREAM else 2):
        stream, result = (
            state.streams[step.segment if turn else step.stream],
            segment_outcome if turn else outcome,
        )
        stream.score, result.score, result.residual = model.score, fit.score, fit.residual
        stamped = stream.signature == (ticket.segment_signature if turn else ticket.signature)
        stamp = words[ticket.stamps_at + turn * size :][: size * stamped]
        if step.action == SCORE:
            judging.judge(state, stream, ticket, stamp, fit, result)
        judging.learn(state, stream, ticket.prediction.weight, stamp, fit, now)
