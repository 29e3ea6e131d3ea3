"""A lane's two sets of scores: the rolling window, and the baseline behind the frozen threshold."""

import math

from monitor.records import Floats, Records
from monitor.stats.calibration import tree
from monitor.stats.calibration.layout import Lane, Stream
from monitor.stats.calibration.pages import HEADER, NEXT, PAGE, free_chain, free_page, take_page
from monitor.stats.compiled import compiled, inner

# A queue entry is a score alone, or these four where the stream has weights or an age limit.
SCORE, WEIGHT, TIME, ENDS_LABEL = range(4)
FULL_ENTRY = 4


@inner
def entry_width(stream: Stream) -> int:
    return FULL_ENTRY if stream.weighted or stream.max_age < math.inf else 1


@inner
def tree_width(stream: Stream) -> int:
    return tree.WEIGHTED if stream.weighted else tree.PLAIN


@inner
def boost(stream: Stream, lane: Lane, number: int) -> float:
    """Decay without touching old entries: each label weighs more than the one before."""
    return math.exp(stream.growth * (number - lane.origin)) if stream.growth else 1.0


@inner
def push(
    pages: Floats, stream: Stream, lane: Lane, score: float, weight: float, time: float, ends_label: bool
) -> None:
    width = entry_width(stream)
    entry = lane.newest + width
    if not lane.entries or entry % PAGE == 0:
        page = take_page(pages)
        entry = page + HEADER
        if lane.entries:
            pages[lane.newest // PAGE * PAGE + NEXT] = page
        else:
            lane.oldest = entry
    pages[entry + SCORE] = score
    if width == FULL_ENTRY:
        pages[entry + WEIGHT] = weight
        pages[entry + TIME] = time
        pages[entry + ENDS_LABEL] = ends_label
    lane.newest = entry
    lane.entries += 1
    weight *= boost(stream, lane, lane.learned)
    lane.ranked = tree.insert(pages, lane.ranked, tree_width(stream), score, weight, 0.0)
    lane.labels += ends_label
    lane.learned += ends_label


@inner
def trim(pages: Floats, stream: Stream, lane: Lane, now: float) -> bool:
    """Drop the labels that are too many or too old. Says whether there were any."""
    width, before = entry_width(stream), lane.labels
    while lane.labels:
        entry, full = lane.oldest, width == FULL_ENTRY
        # A calibration file's rows have no time of their own: they age from the first prediction.
        stale = full and now - max(pages[entry + TIME], stream.started) > stream.max_age
        if lane.labels <= stream.window and not stale:
            break
        weight = pages[entry + WEIGHT] * boost(stream, lane, lane.learned - lane.labels) if full else 1.0
        lane.ranked, _ = tree.remove(pages, lane.ranked, pages[entry + SCORE], weight)
        lane.labels -= int(pages[entry + ENDS_LABEL]) if full else 1
        lane.entries -= 1
        lane.oldest += width
        if not lane.entries or lane.oldest % PAGE == 0:
            page = entry // PAGE * PAGE
            lane.oldest = int(pages[page + NEXT]) + HEADER
            free_page(pages, page)
    return lane.labels != before


@inner
def enter_baseline(
    pages: Floats, stream: Stream, lane: Lane, score: float, weight: float, number: float
) -> None:
    """`number` is the prediction's, or NaN for an entry that nothing will displace."""
    lane.baseline = tree.insert(pages, lane.baseline, tree_width(stream), score, weight, 0.0)
    if not math.isnan(number):
        lane.members = tree.insert(pages, lane.members, tree.LOADED, number, weight, score)


@inner
def latest_member(pages: Floats, lane: Lane) -> float:
    return pages[tree.last_entry(pages, lane.members)] if lane.members else -1.0


@inner
def displace_latest(pages: Floats, lane: Lane) -> None:
    number = latest_member(pages, lane)
    while latest_member(pages, lane) == number:
        weight = pages[tree.last_entry(pages, lane.members) + 1]
        lane.members, score = tree.remove(pages, lane.members, number, weight)
        lane.baseline, _ = tree.remove(pages, lane.baseline, score, weight)
    lane.baseline_labels -= 1


@inner
def forget_baseline(pages: Floats, lane: Lane) -> None:
    tree.clear(pages, lane.baseline)
    tree.clear(pages, lane.members)
    lane.baseline = lane.members = lane.baseline_labels = 0


@compiled
def release(pages: Floats, lanes: Records[Lane]) -> None:
    for index in range(len(lanes)):
        lane = lanes[index]
        forget_baseline(pages, lane)
        tree.clear(pages, lane.ranked)
        free_chain(pages, lane.oldest // PAGE * PAGE if lane.entries else 0)


@compiled
def copy_out(
    pages: Floats, lanes: Records[Lane], index: int, width: int, queue: Floats, baseline: Floats
) -> int:
    """Fill `queue`, oldest first, and what fits of `baseline`. Gives the words that the baseline has."""
    lane = lanes[index]
    at = lane.oldest
    for word in range(lane.entries * width):
        queue[word] = pages[at]
        at += 1
        if at % PAGE == 0:
            at = int(pages[at - PAGE + NEXT]) + HEADER
    return tree.copy_entries(pages, lane.members if lane.members else lane.baseline, baseline)
