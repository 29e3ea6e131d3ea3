"""Exact weighted order statistics in O(log n): a B+ tree whose pages know the mass beneath them.

A tree is the address of its root, or 0 when empty. A page holds sorted entries of one width:
(key), (key, weight) or (key, weight, payload) in a leaf, and (largest key, its weight, mass, child)
in a branch. Equal keys are ordered by weight, so that the very entry can be found again.
"""

import math

import numpy as np

from monitor.records import Floats
from monitor.stats.calibration.layout import fixed
from monitor.stats.calibration.pages import HEADER, NEXT, ROOM, SCRATCH, free_chain, free_page, take_page
from monitor.stats.compiled import inner

PLAIN, WEIGHTED, LOADED, _BRANCH = fixed(1, 2, 3, 4)  # the widths of entries
_USED, _WIDTH, _MASS = 1, 2, 3  # in a page's header
_ENTRY_MASS, _CHILD = 2, 3
# Makes up for rounding, so that 90% of 9 + 1 scores is rank 9. Far below one score in ten million.
_SLACK = 1e-13


@inner
def mass(pages: Floats, root: int) -> float:
    return pages[root + _MASS] if root else 0.0


@inner
def last_entry(pages: Floats, page: int) -> int:
    """The address of a page's last entry. In a root, it starts with the tree's largest key."""
    return page + HEADER + int(pages[page + _USED] - pages[page + _WIDTH])


@inner
def quantile(pages: Floats, root: int, level: float, own: float) -> float:
    """The conformal threshold that misses with probability `level`, for a test point of weight `own`."""
    total = mass(pages, root)
    above = (level + _SLACK) * (total + own) - own
    if above < 0.0 or total <= 0.0:
        return math.inf
    return -math.inf if above >= total else from_top(pages, root, above)


@inner
def from_top(pages: Floats, page: int, above: float) -> float:
    """The smallest key that has at most `above` of the mass after it."""
    while True:
        width, entry = int(pages[page + _WIDTH]), last_entry(pages, page)
        if width == PLAIN:
            return float(pages[max(entry - int(above), page + HEADER)])
        masses, first = pages[_ENTRY_MASS if width == _BRANCH else 1 :], page + HEADER
        while entry > first and masses[np.uint64(entry)] <= above:
            above -= masses[np.uint64(entry)]
            entry -= width
        if width != _BRANCH:
            return float(pages[entry])
        page = int(pages[entry + _CHILD])


@inner
def mass_below(pages: Floats, page: int, key: float) -> float:
    below = 0.0
    while page:
        entry = _find(pages, page, key, -1.0)
        below += _mass_before(pages, page, entry)
        descends = pages[page + _WIDTH] == _BRANCH and entry <= last_entry(pages, page)
        page = int(pages[entry + _CHILD]) if descends else 0
    return below


@inner
def insert(pages: Floats, root: int, width: int, key: float, weight: float, payload: float) -> int:
    """Add an entry, and give the new root."""
    if not root:
        root = take_page(pages)
        pages[root + _WIDTH] = width
    page, depth = _descend(pages, root, key, weight)
    entry = _find(pages, page, key, weight)
    _open_gap(pages, page, entry, width)
    pages[entry] = key
    if width >= WEIGHTED:
        pages[entry + 1] = weight
    if width == LOADED:
        pages[entry + 2] = payload
    return _repair(pages, page, depth, 1.0 if width == PLAIN else 0.0)


@inner
def remove(pages: Floats, root: int, key: float, weight: float) -> tuple[int, float]:
    """Take out an entry that is there. Gives the new root and the entry's last word."""
    page, depth = _descend(pages, root, key, weight)
    entry, width = _find(pages, page, key, weight), int(pages[page + _WIDTH])
    payload = pages[entry + width - 1]
    _close_gap(pages, page, entry, width)
    return _repair(pages, page, depth, -1.0 if width == PLAIN else 0.0), payload


@inner
def clear(pages: Floats, page: int) -> None:
    while page:
        below = int(pages[page + HEADER + _CHILD]) if pages[page + _WIDTH] == _BRANCH else 0
        free_chain(pages, page)
        page = below


@inner
def copy_entries(pages: Floats, page: int, out: Floats) -> int:
    """Copy as much of the sorted entries as `out` holds. Gives the number of words that there are."""
    while page and pages[page + _WIDTH] == _BRANCH:
        page = int(pages[page + HEADER + _CHILD])
    count = 0
    while page:
        used = int(pages[page + _USED])
        for word in range(min(used, len(out) - count)):
            out[count + word] = pages[page + HEADER + word]
        count += used
        page = int(pages[page + NEXT])
    return count


@inner
def _find(pages: Floats, page: int, key: float, weight: float) -> int:
    """The address of the first entry that is not below (key, weight)."""
    width, entry = int(pages[page + _WIDTH]), page + HEADER
    end = entry + int(pages[page + _USED])
    # Counting has no branch to mispredict and runs in vector registers: in one page it beats bisection.
    keys, below = pages[entry:end], 0
    if width == PLAIN:
        for position in range(len(keys)):
            below += keys[position] < key
        return entry + below
    for position in range(0, len(keys), width):
        below += keys[np.uint64(position)] < key
    entry += below * width
    while entry < end and pages[entry] == key and pages[entry + 1] < weight:
        entry += width
    return entry


@inner
def _descend(pages: Floats, page: int, key: float, weight: float) -> tuple[int, int]:
    """The leaf where an entry belongs, and its depth. Notes each page and entry on the way."""
    depth = 0
    while pages[page + _WIDTH] == _BRANCH:
        entry = min(_find(pages, page, key, weight), last_entry(pages, page))
        pages[SCRATCH + 2 * depth] = page
        pages[SCRATCH + 2 * depth + 1] = entry
        page = int(pages[entry + _CHILD])
        depth += 1
    return page, depth


@inner
def _repair(pages: Floats, page: int, depth: int, change: float) -> int:
    """Walk back up from a changed leaf, and give the root. `change` is 0 where masses must be summed anew."""
    while True:
        if change:
            pages[page + _MASS] += change
        else:  # subtracting a huge weight would leave its rounding error behind
            _weigh(pages, page)
        used = pages[page + _USED]
        full = used + pages[page + _WIDTH] > ROOM
        if depth == 0:
            return _reroot(pages, page, full) if full or used <= _BRANCH else page
        depth -= 1
        parent, entry = int(pages[SCRATCH + 2 * depth]), int(pages[SCRATCH + 2 * depth + 1])
        if full or used < ROOM // 4:
            _rebalance(pages, parent, entry, full)
        else:
            _summarise(pages, entry)
        page = parent


@inner
def _reroot(pages: Floats, root: int, full: bool) -> int:
    """Add a level above a full root, or drop a root that is empty or has one child."""
    if full:
        parent = take_page(pages)
        pages[parent + _WIDTH] = pages[parent + _USED] = _BRANCH
        pages[parent + _MASS] = pages[root + _MASS]
        pages[parent + HEADER + _CHILD] = root
        _rebalance(pages, parent, parent + HEADER, full)
        return parent
    if pages[root + _WIDTH] != _BRANCH and pages[root + _USED]:
        return root
    child = int(pages[root + HEADER + _CHILD]) if pages[root + _USED] else 0
    free_page(pages, root)
    return child


@inner
def _rebalance(pages: Floats, parent: int, entry: int, full: bool) -> None:
    """Share a full child with a new page, or a thin one with its neighbour; merge two that fit in one."""
    if full:
        page, fresh = int(pages[entry + _CHILD]), take_page(pages)
        pages[fresh + _WIDTH] = pages[page + _WIDTH]
        pages[fresh + NEXT], pages[page + NEXT] = pages[page + NEXT], fresh
        _open_gap(pages, parent, entry + _BRANCH, _BRANCH)
        pages[entry + _BRANCH + _CHILD] = fresh
    elif entry == last_entry(pages, parent):
        entry -= _BRANCH
    left, right = int(pages[entry + _CHILD]), int(pages[entry + _BRANCH + _CHILD])
    width, words = int(pages[left + _WIDTH]), int(pages[left + _USED] + pages[right + _USED])
    merges = words <= ROOM * 3 // 4
    _move_border(pages, left, right, words if merges else words // width // 2 * width)
    _summarise(pages, entry)
    if merges:
        pages[left + NEXT] = pages[right + NEXT]
        free_page(pages, right)
        _close_gap(pages, parent, entry + _BRANCH, _BRANCH)
    else:
        _summarise(pages, entry + _BRANCH)


@inner
def _move_border(pages: Floats, left: int, right: int, keep: int) -> None:
    """Move entries between neighbours until the left one has `keep` words."""
    used = int(pages[left + _USED])
    if used > keep:
        _open_gap(pages, right, right + HEADER, used - keep)
        for word in range(used - keep):
            pages[right + HEADER + word] = pages[left + HEADER + keep + word]
    else:
        for word in range(keep - used):
            pages[left + HEADER + used + word] = pages[right + HEADER + word]
        _close_gap(pages, right, right + HEADER, keep - used)
    pages[left + _USED] = keep
    _weigh(pages, left)
    _weigh(pages, right)


@inner
def _summarise(pages: Floats, entry: int) -> None:
    child = int(pages[entry + _CHILD])
    last = last_entry(pages, child)
    pages[entry] = pages[last]
    pages[entry + 1] = 1.0 if pages[child + _WIDTH] == PLAIN else pages[last + 1]
    pages[entry + _ENTRY_MASS] = pages[child + _MASS]


@inner
def _weigh(pages: Floats, page: int) -> None:
    pages[page + _MASS] = _mass_before(pages, page, page + HEADER + int(pages[page + _USED]))


@inner
def _mass_before(pages: Floats, page: int, end: int) -> float:
    width, entry = int(pages[page + _WIDTH]), page + HEADER
    if width == PLAIN:
        return float(end - entry)
    column, total = _ENTRY_MASS if width == _BRANCH else 1, 0.0
    while entry < end:
        total += pages[entry + column]
        entry += width
    return total


@inner
def _open_gap(pages: Floats, page: int, at: int, words: int) -> None:
    count = page + HEADER + int(pages[page + _USED]) - at
    moved = pages[at:]
    if words == 1:  # the same loop with a constant gap, which the compiler turns into one `memmove`
        for position in range(count - 1, -1, -1):
            moved[np.uint64(position + 1)] = moved[np.uint64(position)]
    else:
        for position in range(count - 1, -1, -1):
            moved[np.uint64(position + words)] = moved[np.uint64(position)]
    pages[page + _USED] += words


@inner
def _close_gap(pages: Floats, page: int, at: int, words: int) -> None:
    pages[page + _USED] -= words
    count = page + HEADER + int(pages[page + _USED]) - at
    moved = pages[at:]
    if words == 1:
        for position in range(count):
            moved[position] = moved[position + 1]
    else:
        for position in range(count):
            moved[position] = moved[position + words]
