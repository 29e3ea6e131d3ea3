"""Prometheus's text format.

prometheus-client's encoder sorts and escapes every label of every sample, which at 1,000 streams is most of a
scrape's time. Here a stream's labels are escaped once, and a metric is written for all streams in one pass.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, TypeVar

Kind = Literal["counter", "gauge", "histogram"]
Item = TypeVar("Item")
Rows = Sequence[tuple[str, Item]]  # things of one kind, each with its label pairs


@dataclass(frozen=True, slots=True, eq=False)
class Metric:
    name: str
    kind: Kind
    labels: tuple[str, ...]
    help: str


def labels(**values: object) -> str:
    """Label pairs as they stand between the braces. Join two such texts with a comma."""
    return ",".join([f'{name}="{escaped(str(value))}"' for name, value in values.items()])


def escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


class Scrape:
    """Takes samples in any order, and writes them grouped by metric.

    A value of None is a series that does not exist yet. Prometheus reads Python's `inf` as it is.
    """

    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._lines: dict[Metric, list[str]] = {metric: [] for metric in metrics}

    def add(self, metric: Metric, pairs: str, value: float | None) -> None:
        if value is not None:
            braces = f"{{{pairs}}}" if pairs else ""
            self._lines[metric].append(f"{metric.name}{braces} {+value}\n")  # the plus makes True 1

    def add_each(self, metric: Metric, rows: Rows[Item], read: Callable[[Item], float | None]) -> None:
        start = metric.name + "{"
        self._lines[metric] += [
            f"{start}{pairs}}} {+value}\n" for pairs, item in rows if (value := read(item)) is not None
        ]

    def add_histograms(
        self, metric: Metric, bounds: Sequence[float], rows: Rows[tuple[Sequence[int], float]]
    ) -> None:
        """Each row has the count in each bucket, with one more for the rest, and the sum."""
        name, lines = metric.name, self._lines[metric]
        ends = [f',le="{bound}"}} ' for bound in (*bounds, "+Inf")]
        for pairs, (counts, total) in rows:
            start, so_far = f"{name}_bucket{{{pairs}", accumulate(counts or [0] * len(ends))
            lines += [f"{start}{end}{count}\n" for end, count in zip(ends, so_far, strict=True)]
            lines.append(f"{name}_sum{{{pairs}}} {total}\n{name}_count{{{pairs}}} {sum(counts)}\n")

    def text(self) -> bytes:
        return b"".join(_family(metric, lines) for metric, lines in self._lines.items() if lines)


def _family(metric: Metric, lines: list[str]) -> bytes:
    heading = f"# HELP {metric.name} {metric.help}\n# TYPE {metric.name} {metric.kind}\n"
    return (heading + "".join(lines)).encode()
