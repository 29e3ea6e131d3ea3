"""Prometheus's text format.

prometheus-client's encoder sorts and escapes every label of every sample, which at 1,000 streams is most of a
scrape's time. Here a stream's labels are escaped once and shared by all of its samples.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Kind = Literal["counter", "gauge", "histogram"]


@dataclass(frozen=True, slots=True, eq=False)
class Metric:
    name: str
    kind: Kind
    labels: tuple[str, ...]
    help: str


def labels(**values: object) -> str:
    """Label pairs as they stand between the braces. Join two such texts with a comma."""
    return ",".join(f'{name}="{_escaped(str(value))}"' for name, value in values.items())


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


class Scrape:
    """Takes samples in any order, and writes them grouped by metric."""

    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._lines: dict[Metric, list[str]] = {metric: [] for metric in metrics}

    def add(self, metric: Metric, pairs: str, value: float | None, suffix: str = "") -> None:
        """A value of None is a series that does not exist yet."""
        if value is not None:
            number = value + 0  # makes True 1; Prometheus reads Python's `inf` as it is
            braces = f"{{{pairs}}}" if pairs else ""
            self._lines[metric].append(f"{metric.name}{suffix}{braces} {number}\n")

    def text(self) -> bytes:
        return "".join(
            f"# HELP {metric.name} {metric.help}\n# TYPE {metric.name} {metric.kind}\n{''.join(lines)}"
            for metric, lines in self._lines.items()
            if lines
        ).encode()
