"""Steps for one stream straight from arrays, for `Calibrator`, which needs no join."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.events.batch import Event
from monitor.records import Floats, Ints, Records
from monitor.stats.calibration.kernel import Inputs, run_steps
from monitor.stats.calibration.layout import FIRST, State
from monitor.stats.compiled import borrowing, compiled, inner
from monitor.stats.steps import ISSUE, NO_STREAM, NOT_JUDGED, SCORE, Outcome, Step


class Columns(NamedTuple):
    """A number for each example. A column that was not given is empty."""

    prediction: Floats
    spread: Floats
    lower: Floats
    upper: Floats
    weight: Floats
    time: Floats
    label: Floats
    label_time: Floats
    token: Ints
    members_at: Ints  # where each example's true classes start among the words, and one more for the end


class Layout(NamedTuple):
    action: int  # what an example's first step does: ISSUE or LEARN
    first_key: int
    classes: int
    ticket_size: int
    tickets: int  # example i has the ticket i % tickets


THRESHOLD, LOWER, UPPER, WIDTH, COVERED, FROZEN_COVERED = range(6)  # the rows of the results


@inner
def _cell(column: Floats, example: int, absent: float) -> float:
    return column[example] if len(column) else absent


@compiled
def lay_out(
    order: Ints, columns: Columns, layout: Layout, rows: Records[Event], steps: Records[Step]
) -> None:
    """`order` has i for example i's prediction, and -1 - i for its label."""
    for index in range(len(order)):
        step, row, labelled = steps[index], rows[index], order[index] < 0
        example = -1 - order[index] if labelled else order[index]
        step.action, step.segment, step.event = SCORE if labelled else layout.action, NO_STREAM, index
        step.key = layout.first_key + example
        step.ticket_at = (example & (layout.tickets - 1)) * layout.ticket_size
        step.now = _cell(columns.label_time if labelled else columns.time, example, 0.0)
        if step.action != ISSUE:
            step.label = step.score = _cell(columns.label, example, math.nan)
            step.token = columns.token[example] if len(columns.token) else 0
            step.token_count = -1
            if len(columns.members_at):
                step.tokens_at = columns.members_at[example]
                step.token_count = columns.members_at[example + 1] - step.tokens_at
        if not labelled:
            row.prediction = _cell(columns.prediction, example, math.nan)
            row.spread = _cell(columns.spread, example, math.nan)
            row.lower = _cell(columns.lower, example, math.nan)
            row.upper = _cell(columns.upper, example, math.nan)
            row.weight = _cell(columns.weight, example, math.nan)
            row.probabilities_at = example * layout.classes


@compiled
def collect(order: Ints, outcomes: Records[Outcome], results: Floats) -> None:
    for index in range(len(order)):
        outcome, example = outcomes[index], order[index]
        if example >= 0:
            results[THRESHOLD, example] = outcome.threshold
            results[LOWER, example], results[UPPER, example] = outcome.lower, outcome.upper
            results[WIDTH, example] = outcome.width
            results[COVERED, example] = results[FROZEN_COVERED, example] = math.nan
        else:
            results[COVERED, -1 - example] = (
                math.nan if outcome.adaptive == NOT_JUDGED else outcome.adaptive - 1
            )
            results[FROZEN_COVERED, -1 - example] = (
                math.nan if outcome.frozen == NOT_JUDGED else outcome.frozen - 1
            )


@compiled
def delayed_order(count: int, delay: int) -> Ints:
    """Each label after `delay` further predictions."""
    order, at = np.empty(2 * count, np.int64), 0
    for example in range(count + delay):
        if example < count:
            order[at] = example
            at += 1
        if example >= delay:
            order[at] = -1 - (example - delay)
            at += 1
    return order


@borrowing
def stepper(
    state: State,
    inputs: Inputs,
    steps: Records[Step],
    words: Floats,
    tokens: Ints,
    outcomes: Records[Outcome],
) -> Iterator[int]:
    """Run the one step anew at each `next`, and give 1 if it is done.

    A call would spend microseconds handing some twenty arrays to compiled code. A generator keeps them.
    """
    while True:
        yield run_steps(state, inputs, steps, FIRST, words, tokens, outcomes[:1], outcomes[1:])[0]
