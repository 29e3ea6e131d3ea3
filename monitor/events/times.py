"""Every spelling of a time, as epoch seconds."""

import contextlib
import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from monitor.errors import MonitorError
from monitor.events.faults import Faults, Refusal, brief
from monitor.records import Floats

UNITS = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9, "days": 1 / 86400}
# The years 1000 to 9998: outside them a time is a placeholder or a mistake, and may not even print.
EARLIEST, LATEST = -30610224000.0, 253370764800.0

# 1e11 is the year 5138 in seconds and 1973 in milliseconds, so its size tells a number's unit.
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_EPOCH, _NO_OFFSET = datetime(1970, 1, 1), timedelta()
_UNIT_SCALES = np.array([1.0, 1e3, 1e6, 1e9])
_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[Tt ]\s*(\d\d?)(.*))?")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\b")
_ZONE_SUFFIX = re.compile(r" ?(?:UTC|GMT|z)$")


class TimeReader:
    """Reads epoch numbers in any unit and ISO 8601 text; or, given `time_format`, that unit or pattern."""

    def __init__(self, zone: str = "UTC", time_format: str | None = None) -> None:
        self._zone = UTC if zone == "UTC" else ZoneInfo(zone)
        self._scale = UNITS.get(time_format or "")
        self._pattern = None if self._scale else time_format
        if self._pattern is not None and "%" not in self._pattern:
            raise MonitorError(
                f'`time_format` {time_format!r} is neither a pattern such as "%d-%m-%Y" '
                f"nor one of {', '.join(UNITS)}"
            )

    def read(self, values: Sequence[float | str | None], faults: Faults, field: str = "time") -> Floats:
        """Seconds for a column of any values: NaN where one is absent, or is refused in `faults`."""
        if self._pattern is None and (seconds := self._read_uniform(values)) is not None:
            return seconds
        seconds = np.full(len(values), math.nan)
        for row, value in enumerate(values):
            if value is not None and value != "":
                try:
                    seconds[row] = self.read_one(value)
                except Refusal as refusal:
                    faults.add(row, refusal.reason, f"`{field}` {refusal.message}")
        return seconds

    def read_one(self, value: float | str) -> float:
        """Raises a `Refusal` whose message is to follow the field's name."""
        if self._pattern is not None:
            seconds = self._seconds(self._by_pattern(value, self._pattern))
        else:
            try:
                seconds = float(self.from_numbers(np.float64(value)))
            except ValueError:
                seconds = self._seconds(_from_text(str(value).strip()))
        if not EARLIEST <= seconds <= LATEST:
            raise Refusal("bad_time", f"is {brief(value)}, which is no time between the years 1000 and 9998")
        return seconds

    def from_numbers(self, numbers: Floats | np.float64) -> Floats:
        """Epoch numbers as seconds, unchecked: see `in_range`."""
        if self._scale is None and not np.count_nonzero(np.abs(numbers) >= _UNIT_BOUNDS[0]):
            return np.array(numbers, np.float64)
        scale = self._scale or _UNIT_SCALES[_UNIT_BOUNDS.searchsorted(np.abs(numbers), "right")]
        # A float cannot hold nanoseconds; whole microseconds make them agree with the other spellings.
        with np.errstate(over="ignore"):
            return np.where(scale == 1e9, np.rint(numbers / 1e3) / 1e6, numbers / scale)

    def _read_uniform(self, values: Sequence[float | str | None]) -> Floats | None:
        """The whole column at once, if it is all sound numbers or all RFC 3339."""
        try:
            if values and isinstance(values[0], str):
                moments = msgspec.convert(values, list[datetime])
                seconds = np.fromiter(map(self._seconds, moments), np.float64, len(values))
            else:
                seconds = self.from_numbers(np.fromiter(values, np.float64, len(values)))
        except (ValueError, TypeError):
            return None
        sound = np.count_nonzero(in_range(seconds))
        return seconds if sound == len(values) or sound + values.count(None) == len(values) else None

    def _seconds(self, moment: datetime) -> float:
        if moment.tzinfo:
            return moment.timestamp()
        # Several times as fast as `replace(tzinfo=...)`.
        return (moment - _EPOCH - (self._zone.utcoffset(moment) or _NO_OFFSET)).total_seconds()

    @staticmethod
    def _by_pattern(value: float | str, pattern: str) -> datetime:
        text = value.strip() if isinstance(value, str) else f"{value:.17g}"
        try:
            return datetime.strptime(text, pattern)
        except (ValueError, re.error):
            raise Refusal(
                "bad_time", f"is {brief(value)}, which does not fit the format {pattern!r}"
            ) from None


def in_range(seconds: Floats) -> np.typing.NDArray[np.bool_]:
    return (seconds >= EARLIEST) & (seconds <= LATEST)


def _from_text(text: str) -> datetime:
    if _YEAR_LAST.match(text):
        raise Refusal(
            "bad_time",
            f"is {brief(text)}, which is ambiguous: day first or month first? "
            'Declare `time_format`, such as "%d-%m-%Y" or "%m-%d-%Y"',
        )
    tidy = _ZONE_SUFFIX.sub("Z", text)
    if match := _YEAR_FIRST.fullmatch(tidy):
        year, month, day, hour, rest = match.groups()
        tidy = f"{year}-{month:0>2}-{day:0>2}" + (f"T{hour:0>2}{rest}" if hour else "")
    # msgspec first, so that a time is rounded alike whether it is read alone or in a column.
    with contextlib.suppress(ValueError):
        return msgspec.convert(tidy, datetime)
    try:
        return datetime.fromisoformat(tidy)
    except ValueError:
        raise Refusal(
            "bad_time", f"is {brief(text)}: write epoch time or RFC 3339, or declare `time_format`"
        ) from None
