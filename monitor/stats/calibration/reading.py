"""Reading the sets that were issued back out of their tickets."""

import math

from monitor.records import Floats, Ints
from monitor.stats.calibration import tickets
from monitor.stats.calibration.controllers import THRESHOLD
from monitor.stats.calibration.issuing import probabilities_of, set_rule
from monitor.stats.calibration.layout import FIRST, State
from monitor.stats.calibration.scores import score_classes
from monitor.stats.compiled import compiled


@compiled
def issued_classes(
    state: State, words: Floats, tickets_at: Ints, models: Ints, counts: Ints, numbers: Ints
) -> int:
    """Each set's size, or -1 while warming, and its classes' numbers end to end. Gives their total."""
    total = 0
    for index in range(len(tickets_at)):
        model, ticket = state.streams[models[index]], tickets.read(words, tickets_at[index])
        classes = ticket.prediction.classes
        stamp = words[
            ticket.stamps_at + tickets.stamp_size(model, classes) * (ticket.segment_signature != 0) :
        ]
        if math.isnan(stamp[1 + THRESHOLD]):
            counts[index] = -1
            continue
        counts[index] = int(stamp[1 + THRESHOLD])
        limit = math.inf if model.per_class else stamp[tickets.track_offset(model, FIRST, FIRST)]
        rule, probabilities = set_rule(model, ticket), words[probabilities_of(ticket)]
        score_classes(rule, probabilities, limit, classes, state.class_scores, state.heap)
        for position in range(classes):
            threshold = stamp[tickets.track_offset(model, position * model.per_class, FIRST)]
            if not state.class_scores[position] > threshold:
                numbers[total] = tickets.class_number(ticket, words, position)
                total += 1
    return total
