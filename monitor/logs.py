"""Structured logs: one JSON object a line on standard error."""

import logging
import sys
import time
from datetime import UTC, datetime

import msgspec

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "asctime", "color_message", "taskName"}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="backslashreplace").decode(),
        }
        line |= {key: value for key, value in record.__dict__.items() if key not in _STANDARD}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line, enc_hook=str).decode()


def set_up_logs(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter())
    # `level` is for this package alone: libraries are noisy below it, and may log credentials at debug.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("monitor").setLevel(level.upper())
    logging.captureWarnings(True)


class Allowance:
    """Lets `most` log lines through in each period, so that a flood of faults is not a flood of lines."""

    def __init__(self, most: int, period: float) -> None:
        self._most, self._period = most, period
        self._renewed, self._left = time.monotonic(), most

    def take(self, wanted: int) -> int:
        if time.monotonic() - self._renewed >= self._period:
            self._renewed, self._left = time.monotonic(), self._most
        granted = min(wanted, self._left)
        self._left -= granted
        return granted
