"""The rows that speed benchmarks give."""

from typing import NamedTuple

import numpy as np

_TURNS = 3


class Row(NamedTuple):
    name: str
    ours: float
    other: float  # the peer's figure, or a limit
    least_ratio: float | None  # None where `other` is a limit to stay under

    @property
    def met(self):
        return (
            self.ours <= self.other
            if self.least_ratio is None
            else self.ours >= self.least_ratio * self.other
        )

    def __str__(self):
        ours, other = (f"{value:,.{0 if value >= 100 else 2}f}" for value in (self.ours, self.other))
        if self.least_ratio is None:
            cells = [ours, "", "", f"at most {self.other:g}"]
        else:
            cells = [ours, other, f"{self.ours / self.other:.2f}", f"{self.least_ratio:.3g}"]
        return f"| {' | '.join([self.name, *cells, 'met' if self.met else 'MISSED'])} |"


class Profile(NamedTuple):
    name: str
    seconds: dict[str, float]  # of CPU, for each of PARTS
    ratio: float  # to the peer

    def __str__(self):
        shares = [self.seconds[part] / sum(self.seconds.values()) for part in PARTS]
        cells = [self.name, *(f"{share:.0%}" for share in shares), f"{self.ratio / (1 - shares[-1]):.2f}"]
        return f"| {' | '.join(cells)} |"


PARTS = ("kafka-python", "RocksDB", "msgspec", "the rest")
HEADER = "| Interface | Ours | Peer | Ratio | Target | |\n|---|--:|--:|--:|--:|---|"
PROFILE_HEADER = f"| Input | {' | '.join(PARTS)} | Ratio without the rest |\n|---|--:|--:|--:|--:|--:|"


def against(name, ours, peer, least_ratio):
    return Row(name, ours, peer, least_ratio)


def under(name, ours, limit):
    return Row(name, ours, limit, None)


def medians(runs):
    """The runs take turns, so that a busy spell of the machine falls on all alike."""
    return np.median([[run() for run in runs] for _ in range(_TURNS)], axis=0).tolist()
