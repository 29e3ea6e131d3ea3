"""CSV, JSON Lines and Parquet files as events."""

from monitor.sources.files.calibration import read_calibration, read_warm_starts
from monitor.sources.files.ordered import FileEvents

__all__ = ["FileEvents", "read_calibration", "read_warm_starts"]
