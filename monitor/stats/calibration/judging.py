"""Judging a label against its prediction's stamp, and then learning from it."""

import math
from typing import NamedTuple

from monitor.records import Floats, Ints
from monitor.stats.calibration import lanes, tickets
from monitor.stats.calibration.controllers import FROZEN, THRESHOLD, missed
from monitor.stats.calibration.issuing import describe, probabilities_of, set_rule
from monitor.stats.calibration.layout import (
    FIRST_SET_SCORE,
    MULTILABEL,
    READING_FILE,
    READY,
    RISK_SHIFT,
    RISK_UNIT,
    SETTLED,
    SIGNED,
    UNSETTLED,
    State,
    Stream,
)
from monitor.stats.calibration.scores import bounded, number_score, score_class
from monitor.stats.calibration.tickets import UNLISTED, Ticket, lane_offset, track_offset
from monitor.stats.compiled import inner
from monitor.stats.steps import COVERED, MISSED, NOT_JUDGED, Outcome

_NOTHING_TO_FIND = -2  # the position of a multi-label example with no true class


class Label(NamedTuple):
    number: float
    token: int
    score: float
    members_at: int  # a set's tokens, among the words
    members: int  # -1 unless it is a set


class Measure(NamedTuple):
    """A label's fit to its prediction, which is the same for the model and for its segment."""

    score: float  # NaN if the ticket lacks what the present score needs
    residual: float
    scores: int  # how many of `State.label_scores` are to be learned
    position: int  # of the class in the prediction's list
    class_number: int
    risk: float  # the share of true classes that the prediction did not list
    served: int


@inner
def measure(
    state: State, model: Stream, ticket: Ticket, words: Floats, tokens: Ints, label: Label
) -> Measure:
    """`tokens` is `words` read as integers."""
    prediction, token = ticket.prediction, label.token
    score = residual = math.nan
    count, position, number, unlisted = 1, UNLISTED, UNLISTED, 0.0
    if model.score == READY:
        score = bounded(label.score)
    elif model.score < FIRST_SET_SCORE:
        if model.score != UNSETTLED:
            score, residual = number_score(model.score, prediction.point, label.number)
    elif label.members == 0 and model.score == MULTILABEL:
        score, position = 0.0, _NOTHING_TO_FIND
    elif 0 < prediction.classes < len(state.class_scores) and (
        label.members < 0 or model.score == MULTILABEL
    ):
        # One true class, drawn at random, stands for a set: its miss rate is the false-negative rate.
        count = max(1, label.members)
        drawn = int(prediction.draw * count)
        probabilities, rule = words[probabilities_of(ticket)], set_rule(model, ticket)
        for turn in range(count):
            member = (drawn + 1 + turn) % count
            token = tokens[label.members_at + member] if label.members > 0 else label.token
            position, number = _locate(state, model, ticket, words, token)
            score = score_class(rule, probabilities, position, state.class_scores, state.heap)
            state.label_scores[member] = score
            unlisted += (position == UNLISTED) / count
    if count == 1:
        state.label_scores[0] = score
    served = COVERED if position == _NOTHING_TO_FIND else _served(ticket, tokens, label.number, token)
    if position == _NOTHING_TO_FIND and prediction.served_count < 0:
        served = NOT_JUDGED
    return Measure(score, residual, count, position, number, unlisted, served)


@inner
def _locate(state: State, model: Stream, ticket: Ticket, words: Floats, token: int) -> tuple[int, int]:
    """A class's position in the prediction's list, and its number in the model's."""
    classes, step = state.classes[model.classes_at :], model.targets
    for number in range(model.classes_seen):
        if classes[number * step].token == token:
            return tickets.class_position(ticket, words, number), number
    return UNLISTED, UNLISTED


@inner
def _served(ticket: Ticket, tokens: Ints, number: float, token: int) -> int:
    prediction = ticket.prediction
    if not (math.isnan(prediction.served_lower) or math.isnan(prediction.served_upper) or math.isnan(number)):
        return COVERED if prediction.served_lower <= number <= prediction.served_upper else MISSED
    for member in range(prediction.served_count):
        if tokens[tickets.served_at(ticket) + member] == token:
            return COVERED
    return MISSED if prediction.served_count >= 0 else NOT_JUDGED


@inner
def judge(
    state: State, stream: Stream, ticket: Ticket, stamp: Floats, fit: Measure, outcome: Outcome
) -> None:
    """Count a label at every target. `stamp` is empty if the ticket has none that still means the same."""
    sets = stream.score >= FIRST_SET_SCORE and not math.isnan(fit.score)
    stream.unknown_labels += sets and fit.position == UNLISTED and fit.class_number == UNLISTED
    for target in range(stream.targets - 1, -1, -1):  # the first target comes last, and stays in the outcome
        risk = 0.0
        outcome.served = fit.served if target == 0 else NOT_JUDGED
        if len(stamp) and not math.isnan(fit.score):
            describe(stream, ticket, stamp, target, outcome)
            slot = int(fit.residual < 0.0) if stream.score == SIGNED else _slot(stream, fit)
            outcome.threshold = stamp[track_offset(stream, max(0, slot), target) + THRESHOLD]
            if math.isnan(outcome.threshold) and not math.isnan(outcome.width):
                outcome.threshold = math.inf  # a class that was still warming
            outcome.adaptive = _verdict(stream, stamp, target, THRESHOLD, fit, outcome.width)
            if stamp[0] < stream.baseline_from:  # stamped before a rebaseline
                outcome.frozen_width = math.nan
            outcome.frozen = _verdict(stream, stamp, target, FROZEN, fit, outcome.frozen_width)
            if stream.score == MULTILABEL and outcome.adaptive and fit.position != _NOTHING_TO_FIND:
                # An unlisted class is missed even by a threshold that its score is under.
                risk = max(fit.risk, missed(state.label_scores[: fit.scores], outcome.threshold))
        _count(state, stream, target, fit.class_number, risk, outcome)
    stream.judged += 1


@inner
def _slot(stream: Stream, fit: Measure) -> int:
    return fit.position if tickets.has_class_lanes(stream) else 0


@inner
def _verdict(stream: Stream, stamp: Floats, target: int, column: int, fit: Measure, width: float) -> int:
    if math.isnan(width):
        return NOT_JUDGED
    if stream.score >= FIRST_SET_SCORE and fit.position < 0:
        return MISSED if fit.position == UNLISTED else COVERED
    slot = _slot(stream, fit)
    threshold = stamp[track_offset(stream, slot, target) + column]
    if stream.score == SIGNED:
        lower = stamp[track_offset(stream, slot + 1, target) + column]
        return COVERED if -lower <= fit.residual <= threshold else MISSED
    return MISSED if fit.score > threshold else COVERED


@inner
def _count(
    state: State, stream: Stream, target: int, class_number: int, risk: float, outcome: Outcome
) -> None:
    tally = state.tallies[stream.tallies_at + target]
    tally.adaptive_scored += outcome.adaptive != NOT_JUDGED
    tally.adaptive_covered += outcome.adaptive == COVERED
    tally.frozen_scored += outcome.frozen != NOT_JUDGED
    tally.frozen_covered += outcome.frozen == COVERED
    tally.served_scored += outcome.served != NOT_JUDGED
    tally.served_covered += outcome.served == COVERED
    tally.risk_sum += risk
    judged = state.history[stream.history_at + target * stream.span + stream.judged % stream.span]
    judged.width, judged.frozen_width = outcome.width, outcome.frozen_width
    verdicts = int(outcome.adaptive) + 4 * int(outcome.frozen) + 16 * int(outcome.served)
    judged.marks = verdicts + (int(risk * RISK_UNIT) << RISK_SHIFT)
    if class_number >= 0 and outcome.adaptive != NOT_JUDGED:
        each = state.classes[stream.classes_at + class_number * stream.targets + target]
        each.scored += 1
        each.covered += outcome.adaptive == COVERED
        each.recent += (int(outcome.adaptive == COVERED) - each.recent) / min(each.scored, stream.span)


@inner
def learn(state: State, stream: Stream, weight: float, stamp: Floats, fit: Measure, now: float) -> None:
    """`now` is minus infinity for a row of a calibration file."""
    by_class, from_file = tickets.has_class_lanes(stream), now == -math.inf
    if math.isnan(fit.score) or (by_class and fit.class_number < 0):
        return
    if from_file and stream.baseline != READING_FILE:
        lanes.restart_baseline(state, stream, READING_FILE)
    elif stream.baseline == READING_FILE and not from_file:
        lanes.end_file(state, stream, now)
    scores, number = state.label_scores[: fit.scores], stamp[0] if len(stamp) else math.nan
    first, sides = fit.class_number if by_class else 0, 2 if stream.score == SIGNED else 1
    for side in range(sides):
        if stream.score == SIGNED:
            scores[0] = -fit.residual if side else fit.residual
        if not from_file:
            slot = _slot(stream, fit) + side
            part = stamp[lane_offset(stream, slot) if slot >= 0 else len(stamp) :]
            lanes.feed_back(state, stream, first + side, scores, part)
        lane = state.lanes[stream.lanes_at + first + side]
        lanes.remember(state.pages, stream, lane, scores, weight, now, number)
    stream.learned += 1
    if stream.baseline != SETTLED:
        lanes.advance_baseline(state, stream, number, now)
    for side in range(sides):
        lanes.refresh(state, stream, first + side)
