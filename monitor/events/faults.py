"""Why rows are not used, gathered while a batch is built."""

import reprlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from monitor.events.batch import REASONS, Event, Fault
from monitor.records import Ints, Records

_MESSAGE_LENGTH = 300
_EXCERPT_BYTES = 200
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 60
_BRIEF.maxlevel = 2


class Refusal(Exception):
    """One record cannot be used. `reason` is one of `REASONS`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message

    def bare(self) -> "Refusal":
        """A copy to keep, without the traceback, which holds the input."""
        return Refusal(self.reason, self.message)


class Faults:
    """The reason and message of each refused row. A row's first fault stands."""

    def __init__(self) -> None:
        self.found: dict[int, tuple[str, str]] = {}

    def add(self, row: int, reason: str, message: str) -> None:
        self.found.setdefault(row, (reason, message[:_MESSAGE_LENGTH]))

    def add_all(self, mask: NDArray[np.bool_], reason: str, describe: Callable[[int], str]) -> None:
        for row in mask.nonzero()[0].tolist():
            self.add(row, reason, describe(row))

    def add_groups(self, codes: Ints, refusals: dict[int, tuple[str, str]]) -> None:
        """Refuse the rows whose code has a reason and message in `refusals`."""
        if refusals:
            for row in np.flatnonzero(np.isin(codes, list(refusals))).tolist():
                self.add(row, *refusals[codes[row]])

    def mark(
        self, rows: Records[Event], notes: NDArray[np.object_], locate: Callable[[int], tuple[str, str]]
    ) -> None:
        """Write the faults into a batch's columns. `locate` gives a row's excerpt and origin."""
        reasons = rows["reason"]
        for row, (reason, message) in self.found.items():
            reasons[row] = REASONS.index(reason)
            notes[row] = Fault(message, *locate(row))


def brief(value: object) -> str:
    """A user's value, short enough for a message."""
    if isinstance(value, int) and value.bit_length() > 1000:  # Python refuses to print the longest
        return "an enormous integer"
    return _BRIEF.repr(value)


def excerpt(raw: bytes | memoryview) -> str:
    return bytes(raw[:_EXCERPT_BYTES]).decode(errors="replace")
