"""The kinds of value that settings are made of."""

import contextlib
import math
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from monitor.errors import MonitorError

TOKEN_VARIABLE = "CONFORMAL_MONITOR_TOKEN"
MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
YEAR = 365.25 * DAY
_UNITS = {"y": YEAR, "w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1.0, "ms": 0.001}
_DURATION = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(ms|[smhdwy])\s*")


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of the settings file. Subclasses repeat `frozen=True, kw_only=True`."""


class Duration(float):
    """Seconds. Written as a number of seconds, or as text such as "30d"."""

    @classmethod
    def parse(cls, value: object) -> "Duration":
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf:
            return cls(value)
        if isinstance(value, str) and (match := _DURATION.fullmatch(value)):
            return cls(float(match[1]) * _UNITS[match[2]])
        raise ValueError(f'{value!r} is not a duration: write seconds, or "90s", "15m", "12h", "30d", "1y"')

    def __str__(self) -> str:
        for unit, seconds in _UNITS.items():
            if self >= seconds and self % seconds == 0:
                return f"{self / seconds:.15g}{unit}"
        return f"{float(self):.15g}s"

    def roughly(self) -> str:
        """To three digits, in the largest unit that it fills."""
        unit = next((unit for unit in "dhm" if abs(self) >= _UNITS[unit]), "s")
        return f"{float(f'{self / _UNITS[unit]:.3g}'):g}{unit}"


class Secret(Section, frozen=True, kw_only=True):
    """Where a secret is kept. The settings never hold the secret itself, so printing them leaks nothing."""

    env: str | None = None
    file: Path | None = None

    def __post_init__(self) -> None:
        if (self.env is None) == (self.file is None):
            raise ValueError('a secret is either { env = "NAME" } or { file = "PATH" }')

    def reveal(self) -> str:
        if self.file is None:
            value, place = os.environ.get(self.env or "", ""), f"the environment variable {self.env}"
        else:
            try:
                value, place = self.file.read_text("utf-8-sig").strip(), f"the secret file {self.file}"
            except (OSError, UnicodeError) as error:
                raise MonitorError(f"cannot read the secret file {self.file}: {error}") from None
        if not value:
            raise MonitorError(f"{place} is missing or empty")
        return value


def split_address(address: str) -> tuple[str, int]:
    """HOST:PORT, where no host means every address. Raises ValueError."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.port is not None:
            return parts.hostname or "0.0.0.0", parts.port
    raise ValueError(f"cannot listen on {address!r}: write it as HOST:PORT, such as 127.0.0.1:9655")


def about(description: str, **limits: Any) -> msgspec.Meta:
    """A setting's line in the reference, and its limits (`ge`, `lt`, `min_length` and so on)."""
    return msgspec.Meta(description=description, **limits)
