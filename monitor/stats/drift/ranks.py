"""Randomised conformal p-values against a growing reference, in fixed memory and at any scale.

The reference keeps a few of its values, the edges, each with its exact rank. Of the others it knows only
how many lie in each gap. Under exchangeability a new value's rank is uniform and independent of all
earlier ranks, so given its gap it is uniform within that gap, and drawing it there loses no exactness.
Which values are kept depends on ranks alone.
"""

from typing import Annotated, Protocol

import numpy as np

from monitor.records import Floats, record_dtype
from monitor.stats.compiled import inner

EDGES = 64


class Ranks(Protocol):
    seen: float
    kept: int
    values: Annotated[Floats, (np.float64, EDGES)]  # rising
    places: Annotated[Floats, (np.float64, EDGES)]  # each edge's rank among all values seen, from 1
    ties: Annotated[Floats, (np.float32, EDGES)]  # the draw that orders an edge among equal values


RANKS = record_dtype(Ranks)


@inner
def forget(ranks: Ranks) -> None:
    ranks.seen = 0.0
    ranks.kept = 0


@inner
def rank(ranks: Ranks, value: float, tie: float, draw: float) -> float:
    """Add a value, and give the share of the reference below it. The two draws are uniform on (0, 1)."""
    values, places, kept = ranks.values, ranks.places, ranks.kept
    gap = 0
    for edge in range(kept):
        gap += values[edge] < value
    while gap < kept and values[gap] == value and ranks.ties[gap] < tie:
        gap += 1
    ranks.seen += 1.0
    below = places[gap - 1] if gap else 0.0
    room = (places[gap] if gap < kept else ranks.seen) - below
    for edge in range(kept):
        places[edge] += edge >= gap
    if room == 1.0:
        # Alone in its gap, the value has a known rank. This is how the tails stay finely resolved.
        _keep(ranks, gap, value, tie, below + 1.0)
    return float((below + draw * room) / ranks.seen)


@inner
def _keep(ranks: Ranks, gap: int, value: float, tie: float, place: float) -> None:
    for edge in range(ranks.kept, gap, -1):
        _move(ranks, edge - 1, edge)
    ranks.values[gap], ranks.places[gap], ranks.ties[gap] = value, place, tie
    ranks.kept += 1
    if ranks.kept == EDGES:
        ranks.kept -= 1
        for edge in range(_least_useful(ranks), ranks.kept):
            _move(ranks, edge + 1, edge)


@inner
def _least_useful(ranks: Ranks) -> int:
    """The edge whose loss leaves the narrowest gap for its distance from the nearer end."""
    places = ranks.places
    best, least = 1, np.inf
    for edge in range(1, EDGES - 1):
        cost = (places[edge + 1] - places[edge - 1]) / min(places[edge], ranks.seen + 1.0 - places[edge])
        if cost < least:
            best, least = edge, cost
    return best


@inner
def _move(ranks: Ranks, source: int, target: int) -> None:
    ranks.values[target] = ranks.values[source]
    ranks.places[target] = ranks.places[source]
    ranks.ties[target] = ranks.ties[source]
