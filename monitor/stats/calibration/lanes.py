"""Learning from a label: feedback for a lane's tracks, then its window, then its baseline."""

import math

from monitor.records import Floats, Records
from monitor.stats.calibration import controllers, tree, window
from monitor.stats.calibration.controllers import NOTES, THRESHOLD
from monitor.stats.calibration.layout import (
    DISPLACING,
    GATHERING,
    READING_FILE,
    SETTLED,
    SIGNED,
    Lane,
    State,
    Stream,
    Track,
)
from monitor.stats.calibration.scores import LARGEST
from monitor.stats.compiled import inner

_LEAST_MEMORY, _MEMORY_FLIGHTS = 1000.0, 5.0  # the number in flight is averaged over whole batches of labels


@inner
def experts_of(stream: Stream, lane: int, target: int) -> slice:
    first = stream.experts_at + (lane * stream.targets + target) * stream.experts
    return slice(first, first + stream.experts)


@inner
def track_of(tracks: Records[Track], stream: Stream, lane: int, target: int) -> Track:
    return tracks[stream.tracks_at + lane * stream.targets + target]


@inner
def weight_or_usual(lane: Lane, weight: float) -> float:
    return lane.usual_weight if math.isnan(weight) else min(weight, LARGEST)


@inner
def frozen_threshold(pages: Floats, stream: Stream, lane: Lane, track: Track, weight: float) -> float:
    if stream.baseline == GATHERING:
        return math.nan
    return tree.quantile(pages, lane.baseline, track.alpha, weight)


@inner
def refresh(state: State, stream: Stream, index: int) -> None:
    lane = state.lanes[stream.lanes_at + index]
    for target in range(stream.targets):
        track = track_of(state.tracks, stream, index, target)
        controllers.refresh(
            state.pages, stream, lane, track, state.experts[experts_of(stream, index, target)]
        )
        if stream.baseline != SETTLED or stream.weighted or math.isnan(track.frozen):
            track.frozen = frozen_threshold(state.pages, stream, lane, track, lane.usual_weight)


@inner
def feed_back(state: State, stream: Stream, index: int, scores: Floats, stamp: Floats) -> None:
    """`stamp` is the lane's part of the ticket, or empty if the ticket has none that can be used."""
    lane = state.lanes[stream.lanes_at + index]
    own = len(stamp) > 0 and stamp[0] >= 0.0
    if own:
        # The join reports no expiry, so the delay is measured on the labels that do come.
        flight = max(0.0, lane.learned - stamp[0])
        memory = min(lane.learned + 1.0, max(_LEAST_MEMORY, _MEMORY_FLIGHTS * lane.in_flight))
        lane.in_flight += (flight - lane.in_flight) / memory
    for target in range(stream.targets):
        at = 1 + target * (NOTES + stream.notes)
        size = NOTES + stream.notes if own and not math.isnan(stamp[at + THRESHOLD]) else 0
        track = track_of(state.tracks, stream, index, target)
        experts = state.experts[experts_of(stream, index, target)]
        controllers.steer(state.pages, stream, lane, track, experts, scores, stamp[at : at + size])


@inner
def remember(
    pages: Floats, stream: Stream, lane: Lane, scores: Floats, weight: float, now: float, number: float
) -> None:
    """`number` is the prediction's in its stream, or NaN if that is not known."""
    weight = weight_or_usual(lane, weight)
    if stream.weighted and weight > 0.0:
        lane.usual_weight += (weight - lane.usual_weight) / min(lane.learned + 1, stream.window)
    enters = stream.baseline == READING_FILE or _awaited(stream, number)
    for member in range(len(scores)):
        share = weight / len(scores)
        window.push(pages, stream, lane, scores[member], share, now, member == len(scores) - 1)
        if enters:
            window.enter_baseline(pages, stream, lane, scores[member], share, number)
    lane.baseline_labels += enters
    window.trim(pages, stream, lane, now)


@inner
def _awaited(stream: Stream, number: float) -> bool:
    if stream.baseline == GATHERING:
        return number >= stream.baseline_from
    return stream.baseline == DISPLACING and stream.baseline_from <= number < stream.baseline_until


@inner
def _complete(stream: Stream) -> bool:
    """Whether every prediction up to the baseline's last is in it, so that no label can displace any."""
    return stream.baseline_until - stream.baseline_from < stream.baseline_labels


@inner
def advance_baseline(state: State, stream: Stream, number: float, now: float) -> None:
    """After a label: keep the baseline to the earliest-predicted window of labels, and settle it."""
    changed = False
    if stream.baseline == READING_FILE:
        stream.baseline_labels += 1
    elif _awaited(stream, number):
        if stream.baseline == DISPLACING:
            for index in range(stream.lane_count):
                lane = state.lanes[stream.lanes_at + index]
                if window.latest_member(state.pages, lane) == stream.baseline_until:
                    window.displace_latest(state.pages, lane)
        else:
            stream.baseline_labels += 1
            stream.baseline_time = now
        changed = stream.baseline == DISPLACING or stream.baseline_labels >= stream.window
    if changed:
        stream.baseline, stream.baseline_until = DISPLACING, 0
        for index in range(stream.lane_count):
            latest = window.latest_member(state.pages, state.lanes[stream.lanes_at + index])
            stream.baseline_until = max(stream.baseline_until, int(latest))
            if stream.lane_count > 1 + (stream.score == SIGNED):  # the caller sees to the label's own lanes
                refresh(state, stream, index)
    elif stream.baseline == DISPLACING and (
        _complete(stream) or now - stream.baseline_time > stream.patience
    ):
        stream.baseline = SETTLED
        for index in range(stream.lane_count):
            lane = state.lanes[stream.lanes_at + index]
            tree.clear(state.pages, lane.members)
            lane.members = 0


@inner
def restart_baseline(state: State, stream: Stream, phase: int) -> None:
    stream.baseline, stream.baseline_labels = phase, 0
    stream.baseline_from = stream.baseline_until = stream.issued
    for index in range(stream.lane_count):
        window.forget_baseline(state.pages, state.lanes[stream.lanes_at + index])
        refresh(state, stream, index)


@inner
def end_file(state: State, stream: Stream, now: float) -> None:
    """The file's rows are the baseline, unless this stream had too few of them."""
    stream.baseline, stream.started = SETTLED, now
    if stream.baseline_labels < max(stream.borrow_below, state.tracks[stream.tracks_at].needs):
        restart_baseline(state, stream, GATHERING)
