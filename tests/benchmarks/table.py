"""The rows that speed benchmarks give."""

from typing import NamedTuple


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


HEADER = "| Interface | Ours | Peer | Ratio | Target | |\n|---|--:|--:|--:|--:|---|"


def against(name, ours, peer, least_ratio):
    return Row(name, ours, peer, least_ratio)


def under(name, ours, limit):
    return Row(name, ours, limit, None)
