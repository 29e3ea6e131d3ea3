"""How a threshold follows the scores: one rule for each method.

A *stamp* here is one track's part of a ticket: the threshold issued, the frozen one, then the method's notes.
"""

import math

import numpy as np

from monitor.records import Floats, Records
from monitor.stats.calibration import tree
from monitor.stats.calibration.layout import (
    ACI,
    ADAPTIVE,
    DTACI,
    PID,
    SPLIT,
    Expert,
    Lane,
    Stream,
    Track,
    fixed,
)
from monitor.stats.calibration.window import boost
from monitor.stats.compiled import inner

THRESHOLD, FROZEN, NOTES = fixed(0, 1, 2)

# `adaptive`. Steps are for a miss rate of 0.1 and shrink with a smaller one.
FAST_STEPS = (0.0, 0.003, 0.012, 0.048)
_LEAST_LEVEL, _MOST_LEVEL = 0.15, 6.0  # of an expert, in multiples of the miss rate
_PULL = 0.15  # an expert's level also drifts back to the miss rate, since what it has learned goes stale
_FAVOUR = 0.22  # log-odds for each faster expert: where losses are even, it holds coverage more evenly
_LEAST_MEMORY, _MEMORY_FLIGHTS = 2000.0, 20.0  # experts are compared over many delays, or they chase cycles
_SLOW_STEP, _SLOW_GAIN = 0.0003, 0.12  # the integrator's step, and its most times the labels in flight
_SMOOTHING_FLIGHTS = 2.0  # the integrator is blind to cycles this short, which it could only make worse
_PATIENCE = 4.0  # the offset, in multiples of the miss rate, that takes the level to zero
_MOST_OFFSET = 0.5  # tied scores cover too much at any level, which must not wind the integrator up

# `dtaci`, with the constants that Gibbs and Candès suggest.
DTACI_STEPS = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.128)
_DTACI_SPAN = 500.0

_PID_SATURATION = 1.0


@inner
def threshold_for(
    pages: Floats, stream: Stream, lane: Lane, track: Track, weight: float
) -> tuple[float, bool]:
    """The threshold for a prediction of this weight, NaN while warming, and whether it is extrapolated."""
    if (lane.baseline_labels if stream.method == SPLIT else lane.labels) < track.needs:
        return math.nan, False
    if stream.method == SPLIT:
        return tree.quantile(pages, lane.baseline, track.alpha, weight), False
    if stream.method == PID and track.rounds:
        angle = track.surplus * math.log(track.rounds) / (track.rounds * _PID_SATURATION)
        if abs(angle) >= math.pi / 2:
            return math.copysign(math.inf, angle), False
        return track.offset + _score_range(pages, lane) * math.tan(angle), False
    own = weight * boost(stream, lane, lane.learned)
    threshold = tree.quantile(pages, lane.ranked, track.level, own)
    if stream.method == ADAPTIVE and threshold == math.inf:
        return _extrapolated(pages, lane, track, own), True
    return threshold, False


@inner
def refresh(pages: Floats, stream: Stream, lane: Lane, track: Track, experts: Records[Expert]) -> None:
    """Bring the thresholds up to date with the window."""
    track.threshold, track.extrapolated = threshold_for(pages, stream, lane, track, lane.usual_weight)
    for index in range(len(experts)):
        expert = experts[index]
        expert.threshold = tree.quantile(pages, lane.ranked, expert.level, lane.usual_weight)
        if stream.method == ADAPTIVE and expert.threshold == math.inf and lane.ranked:
            expert.threshold = pages[tree.last_entry(pages, lane.ranked)]


@inner
def write_notes(stream: Stream, experts: Records[Expert], stamp: Floats) -> None:
    for index in range(len(experts)):
        stamp[NOTES + index] = experts[index].threshold
        if stream.method == DTACI:
            stamp[NOTES + len(experts) + index] = experts[index].level


@inner
def missed(scores: Floats, threshold: float) -> float:
    """The share of a label's scores above the threshold: 0 or 1, but for a multi-label example."""
    count = 0.0
    for index in range(len(scores)):
        count += scores[index] > threshold
    return count if len(scores) == 1 else count / len(scores)


@inner
def steer(
    pages: Floats,
    stream: Stream,
    lane: Lane,
    track: Track,
    experts: Records[Expert],
    scores: Floats,
    stamp: Floats,
) -> None:
    """Take a label's feedback, before it enters the window. `stamp` is empty unless this track made it."""
    if stream.method == ADAPTIVE:
        _steer_adaptive(lane, track, experts, scores, stamp)
    elif not len(stamp):
        return
    elif stream.method == ACI:
        track.level += stream.step * (track.alpha - missed(scores, stamp[THRESHOLD]))
    elif stream.method == DTACI:
        _steer_dtaci(pages, lane, track, experts, scores, stamp)
    elif stream.method == PID and lane.ranked:
        if not track.rounds:
            track.offset = tree.from_top(pages, lane.ranked, track.alpha * tree.mass(pages, lane.ranked))
        error = missed(scores, stamp[THRESHOLD]) - track.alpha
        track.offset += stream.step * _score_range(pages, lane) * error
        track.surplus += error
        track.rounds += 1


@inner
def _steer_adaptive(
    lane: Lane, track: Track, experts: Records[Expert], scores: Floats, stamp: Floats
) -> None:
    alpha = track.alpha
    pace = min(1.0, 10.0 * alpha)
    if len(stamp):
        _weigh_experts(lane, track, experts, scores, stamp)
        _integrate(lane, track, missed(scores, stamp[THRESHOLD]), pace)
    level, most = 0.0, min(_MOST_LEVEL * alpha, (1.0 + alpha) / 2)
    for index in range(len(experts)):
        expert = experts[index]
        if lane.labels >= track.needs:
            # Judged against its present threshold, not the stamped one: this loop has no delay.
            error = alpha - missed(scores, expert.threshold) + _PULL * (alpha - expert.level)
            expert.level = max(
                _LEAST_LEVEL * alpha, min(most, expert.level + FAST_STEPS[index] * pace * error)
            )
        level += expert.weight * expert.level
    # Close to the window's largest score, a little coverage costs a lot of width. Go there only for a
    # debt of misses that lasts, and not for the one burst that every break causes.
    least = _LEAST_LEVEL * (alpha + track.offset / _PATIENCE)
    track.level = max(least, min(level * (1.0 + track.offset / alpha), most))


@inner
def _integrate(lane: Lane, track: Track, miss: float, pace: float) -> None:
    """Pay back every miss beyond the target. Only this loop has the delay in it, so its step must shrink."""
    step = min(_SLOW_STEP * pace, _SLOW_GAIN / (lane.in_flight + 1.0))
    most = _MOST_OFFSET * min(track.alpha, 1.0 - track.alpha)
    track.surplus = max(track.surplus + miss - track.alpha, -most / step)
    track.offset += (-step * track.surplus - track.offset) / (1.0 + _SMOOTHING_FLIGHTS * lane.in_flight)


@inner
def _weigh_experts(lane: Lane, track: Track, experts: Records[Expert], scores: Floats, stamp: Floats) -> None:
    """Favour the experts whose thresholds, as they were at prediction time, have lost least."""
    kept = 1.0 - 1.0 / max(_LEAST_MEMORY, _MEMORY_FLIGHTS * lane.in_flight)
    steady, gap = _pinball(scores, stamp[NOTES], track.alpha), 0.0
    for index in range(1, len(experts)):
        gap = _pinball(scores, stamp[NOTES + index], track.alpha) - steady
        experts[index].loss = experts[index].loss * kept + gap
    track.noise = track.noise * kept + gap * gap
    track.rounds += 1
    if track.rounds % 8 or track.noise <= 0.0:  # weights move slowly, and exponentials are dear
        return
    least, sharpness = 0.0, 1.0 / math.sqrt(track.noise)
    for index in range(len(experts)):
        least = min(least, experts[index].loss)
    for index in range(len(experts)):
        experts[index].weight = math.exp(sharpness * (least - experts[index].loss) + _FAVOUR * index)
    _normalise(experts, 0.0)


@inner
def _pinball(scores: Floats, threshold: float, alpha: float) -> float:
    loss = 0.0
    for index in range(len(scores)):
        excess = scores[index] - threshold
        loss += max(excess, 0.0) - alpha * excess
    return loss if len(scores) == 1 else loss / len(scores)


@inner
def _normalise(experts: Records[Expert], shared: float) -> None:
    total = 0.0
    for index in range(len(experts)):
        total += experts[index].weight
    for index in range(len(experts)):
        experts[index].weight = (1.0 - shared) * experts[index].weight / total + shared / len(experts)


@inner
def _steer_dtaci(
    pages: Floats, lane: Lane, track: Track, experts: Records[Expert], scores: Floats, stamp: Floats
) -> None:
    alpha, count = track.alpha, len(experts)
    rate = math.sqrt(3.0 / _DTACI_SPAN * (math.log(count * _DTACI_SPAN) + 2.0)) / (alpha * (1.0 - alpha))
    total, covering = tree.mass(pages, lane.ranked) + lane.usual_weight, 0.0
    for index in range(len(scores)):  # the largest level that would have covered the label
        covering += (1.0 - tree.mass_below(pages, lane.ranked, scores[index]) / total) / len(scores)
    covering = float(np.float32(covering))  # see `_extrapolated`
    for index in range(count):
        expert, excess = experts[index], covering - stamp[NOTES + count + index]
        expert.weight *= math.exp(-min(500.0, rate * (alpha * excess - min(0.0, excess))))
        expert.level += DTACI_STEPS[index] * (alpha - missed(scores, stamp[NOTES + index]))
    _normalise(experts, 0.5 / _DTACI_SPAN)
    track.level = 0.0
    for index in range(count):
        track.level += experts[index].weight * experts[index].level


@inner
def _score_range(pages: Floats, lane: Lane) -> float:
    return float(pages[tree.last_entry(pages, lane.ranked)]) - tree.from_top(
        pages, lane.ranked, tree.mass(pages, lane.ranked)
    )


@inner
def _extrapolated(pages: Floats, lane: Lane, track: Track, own: float) -> float:
    """Go on past the largest score, in proportion to how far the level is below what the window can give."""
    total, largest = tree.mass(pages, lane.ranked), float(pages[tree.last_entry(pages, lane.ranked)])
    # The last bits of a sum of weights depend on the tree's shape, which a restart changes.
    reach = float(np.float32(own / (total + own))) if total > 0.0 else 1.0
    slope = largest - tree.from_top(pages, lane.ranked, total * 0.4999)
    if slope <= 0.0:
        slope = abs(largest) if largest else 1.0
    return largest + slope * max(0.0, reach - track.level) / max(track.alpha, reach)
