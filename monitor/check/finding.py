"""Something to change, and how much it matters."""

from typing import NamedTuple

TOLERATED = 0.01  # the share of a sample that may be at fault before that is a problem


class Finding(NamedTuple):
    text: str
    advice: str
    problem: bool = True  # otherwise a warning, which does not fail the check


def share(count: int, total: int, things: str) -> str:
    return f"{count:,} of {total:,} {things}"
