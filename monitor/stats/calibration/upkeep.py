"""Compiled entry points that work on one stream between batches."""

import math

import numpy as np

from monitor.records import Floats, Records
from monitor.stats.calibration import controllers, lanes, window
from monitor.stats.calibration.layout import RISK_SHIFT, RISK_UNIT, Judged, State
from monitor.stats.compiled import compiled
from monitor.stats.steps import COVERED, NOT_JUDGED


@compiled
def fill_lane(state: State, slot: int, index: int, queue: Floats, baseline: Floats) -> None:
    """Put saved entries into an empty lane: full queue entries, and rows of (number, weight, score)."""
    stream, pages = state.streams[slot], state.pages
    lane = state.lanes[stream.lanes_at + index]
    for entry in range(len(queue)):
        score, weight, time, ends_label = queue[entry, 0], queue[entry, 1], queue[entry, 2], queue[entry, 3]
        window.push(pages, stream, lane, score, weight, time, ends_label != 0.0)
    window.trim(pages, stream, lane, -math.inf)
    for entry in range(len(baseline)):
        window.enter_baseline(pages, stream, lane, baseline[entry, 2], baseline[entry, 1], baseline[entry, 0])
    lanes.refresh(state, stream, index)


@compiled
def weigh_thresholds(state: State, slot: int, index: int, target: int, weights: Floats, out: Floats) -> None:
    """The threshold that one of a stream's lanes would issue to a prediction of each weight."""
    stream = state.streams[slot]
    lane, track = state.lanes[stream.lanes_at + index], lanes.track_of(state.tracks, stream, index, target)
    for rung in range(len(weights)):
        weight = lanes.weight_or_usual(lane, weights[rung])
        out[rung] = controllers.threshold_for(state.pages, stream, lane, track, weight)[0]


@compiled
def recent_sums(history: Records[Judged], start: int, count: int) -> tuple[float, ...]:
    """Scored and covered for each kind of interval, the sum and count of each finite width, and the risk."""
    adaptive = adaptive_covered = frozen = frozen_covered = served = served_covered = 0
    widths = frozen_widths = risk = 0
    width = frozen_width = 0.0
    recent = history[start : start + count]
    for index in range(count):
        judged = recent[index]
        marks = judged.marks
        adaptive += marks & 3 != NOT_JUDGED
        adaptive_covered += marks & 3 == COVERED
        frozen += marks >> 2 & 3 != NOT_JUDGED
        frozen_covered += marks >> 2 & 3 == COVERED
        served += marks >> 4 & 3 != NOT_JUDGED
        served_covered += marks >> 4 & 3 == COVERED
        risk += marks >> RISK_SHIFT
        if judged.width < math.inf:
            width += np.float64(judged.width)
            widths += 1
        if judged.frozen_width < math.inf:
            frozen_width += np.float64(judged.frozen_width)
            frozen_widths += 1
    counts = adaptive, adaptive_covered, frozen, frozen_covered, served, served_covered
    return (*counts, width, widths, frozen_width, frozen_widths, risk / RISK_UNIT)
