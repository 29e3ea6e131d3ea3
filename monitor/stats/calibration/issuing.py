"""Stamping a prediction with the thresholds in force."""

import math

from monitor.records import Floats
from monitor.stats.calibration import controllers, lanes, tickets, window
from monitor.stats.calibration.controllers import FROZEN, THRESHOLD
from monitor.stats.calibration.layout import (
    FIRST,
    FIRST_SET_SCORE,
    MULTILABEL,
    READING_FILE,
    READY,
    SIGNED,
    SPLIT,
    State,
    Stream,
)
from monitor.stats.calibration.scores import SetRule, interval, score_classes
from monitor.stats.calibration.tickets import BORROWED, Ticket, lane_offset, track_offset
from monitor.stats.compiled import inner
from monitor.stats.draws import mixed
from monitor.stats.steps import Outcome

_INFINITE, _EXTRAPOLATED = 1, 2
_RUN = 64  # classes


@inner
def set_rule(stream: Stream, ticket: Ticket) -> SetRule:
    return SetRule(stream.score, stream.penalty, stream.free_ranks, ticket.prediction.draw)


@inner
def probabilities_of(ticket: Ticket) -> slice:
    return slice(ticket.probabilities_at, ticket.probabilities_at + ticket.prediction.classes)


@inner
def issue(
    state: State, stream: Stream, ticket: Ticket, words: Floats, at: int, now: float, outcome: Outcome
) -> None:
    """Write the stream's stamp at `at`. A segment's comes after the model's, from which it may borrow."""
    if stream.baseline == READING_FILE:
        lanes.end_file(state, stream, now)
    stream.started = min(stream.started, now)
    words[at] = stream.issued
    stream.issued += 1
    flags = 0
    for slot in range(tickets.stamped_lanes(stream, ticket.prediction.classes)):
        flags |= _stamp_lane(state, stream, ticket, words, at, slot, now)
    if stream.score >= FIRST_SET_SCORE:
        _stamp_set_sizes(state, stream, ticket, words, at)
    for target in range(stream.targets - 1, -1, -1):  # the first target comes last, and stays in the outcome
        describe(stream, ticket, words[at:], target, outcome)
        tally = state.tallies[stream.tallies_at + target]
        if math.isfinite(outcome.width):
            tally.width_sum += outcome.width
            tally.width_count += 1
        tally.infinite += (flags >> 2 * target) & _INFINITE
        if stream.score >= FIRST_SET_SCORE:
            tally.empty += outcome.width == 0.0
        elif stream.score == READY:
            tally.empty += outcome.threshold == -math.inf
        else:
            tally.empty += outcome.width == 0.0 and math.isnan(outcome.lower)
        tally.extrapolated += ((flags >> 2 * target) & _EXTRAPOLATED) != 0


@inner
def describe(stream: Stream, ticket: Ticket, stamp: Floats, target: int, outcome: Outcome) -> None:
    """What a stamp issued at one target. Thresholds for each class have no one number to show."""
    at = track_offset(stream, FIRST, target)
    outcome.threshold = math.nan if tickets.has_class_lanes(stream) else stamp[at + THRESHOLD]
    if stream.score >= FIRST_SET_SCORE:
        outcome.width = stamp[1 + 2 * target + THRESHOLD]
        outcome.frozen_width = stamp[1 + 2 * target + FROZEN]
        return
    point, other = ticket.prediction.point, track_offset(stream, int(stream.score == SIGNED), target)
    outcome.lower, outcome.upper, outcome.width = interval(
        stream.score, point, stamp[at + THRESHOLD], stamp[other + THRESHOLD]
    )
    outcome.frozen_width = interval(stream.score, point, stamp[at + FROZEN], stamp[other + FROZEN])[2]


@inner
def summary(state: State, model: Stream, ticket: Ticket, words: Floats) -> float:
    """The prediction as one number.

    For a classifier it is the top probability plus a fixed offset for that class, which moves with the
    class mix and with confidence. For multi-label sets it is the expected number of true classes.
    """
    point = ticket.prediction.point
    if model.score < FIRST_SET_SCORE:
        return point.lower / 2 + point.upper / 2 if math.isnan(point.value) else point.value
    probabilities = words[probabilities_of(ticket)]
    if model.score == MULTILABEL:
        total = 0.0
        for position in range(len(probabilities)):
            total += probabilities[position]
        return total
    top = _likeliest(probabilities)
    token = state.classes[model.classes_at + tickets.class_number(ticket, words, top) * model.targets].token
    return float(probabilities[top]) + (mixed(token, token >> 32) & 0xFFFF) / 2.0**16


@inner
def _likeliest(probabilities: Floats) -> int:
    """The first position of the largest probability."""
    top, most = 0, probabilities[0]
    for start in range(0, len(probabilities), _RUN):
        # Counting runs in vector registers, so most runs are passed over at once.
        run, above = probabilities[start : start + _RUN], 0
        for position in range(len(run)):
            above += run[position] > most
        for position in range(len(run) if above else 0):
            if run[position] > most:
                top, most = start + position, run[position]
    return top


@inner
def _stamp_lane(
    state: State, stream: Stream, ticket: Ticket, words: Floats, at: int, slot: int, now: float
) -> int:
    """Gives two flags for each target: whether its threshold is infinite, and whether extrapolated."""
    index = tickets.class_number(ticket, words, slot) if tickets.has_class_lanes(stream) else slot
    lane = state.lanes[stream.lanes_at + index]
    if stream.max_age < math.inf and window.trim(state.pages, stream, lane, now):
        lanes.refresh(state, stream, index)
    labels = lane.baseline_labels if stream.method == SPLIT else lane.labels
    borrows = at != ticket.stamps_at and labels < stream.borrow_below
    words[at + lane_offset(stream, slot)] = BORROWED if borrows else lane.learned
    bits = 0
    for target in range(stream.targets):
        track, offset = (
            lanes.track_of(state.tracks, stream, index, target),
            track_offset(stream, slot, target),
        )
        threshold, frozen, extrapolated = track.threshold, track.frozen, track.extrapolated
        if not math.isnan(ticket.prediction.weight):
            weight = lanes.weight_or_usual(lane, ticket.prediction.weight)
            threshold, extrapolated = controllers.threshold_for(state.pages, stream, lane, track, weight)
            frozen = lanes.frozen_threshold(state.pages, stream, lane, track, weight)
        stamp = words[at + offset :]
        stamp[THRESHOLD] = words[ticket.stamps_at + offset + THRESHOLD] if borrows else threshold
        stamp[FROZEN] = frozen
        controllers.write_notes(stream, state.experts[lanes.experts_of(stream, index, target)], stamp)
        infinite = stamp[THRESHOLD] == math.inf
        bits |= (_INFINITE * infinite + _EXTRAPOLATED * (extrapolated and not borrows)) << 2 * target
    return bits


@inner
def _stamp_set_sizes(state: State, stream: Stream, ticket: Ticket, words: Floats, at: int) -> None:
    classes, stamp = ticket.prediction.classes, words[at:]
    limit = -math.inf
    for slot in range(tickets.stamped_lanes(stream, classes)):
        for column in range(2 * stream.targets):
            threshold = stamp[track_offset(stream, slot, column // 2) + column % 2]
            limit = threshold if threshold > limit else limit
    probabilities, scores = words[probabilities_of(ticket)], state.class_scores[:classes]
    score_classes(set_rule(stream, ticket), probabilities, limit, classes, state.class_scores, state.heap)
    stride = lane_offset(stream, classes) - lane_offset(stream, classes - 1)
    for column in range(2 * stream.targets):
        first = track_offset(stream, FIRST, column // 2) + column % 2
        stamp[1 + column] = set_size(scores, stamp[first:], stride if stream.per_class else 0)


@inner
def set_size(scores: Floats, thresholds: Floats, stride: int) -> float:
    """A class that is still warming is in every set. NaN if all of them are."""
    size, warm = 0, False
    if stride:
        for position in range(len(scores)):
            size += not scores[position] > thresholds[position * stride]
            warm |= not math.isnan(thresholds[position * stride])
    else:
        threshold = thresholds[0]
        warm = not math.isnan(threshold)
        for position in range(len(scores)):
            size += scores[position] <= threshold
    return size if warm else math.nan
