"""Conformal calibration: scores, windows, controllers and realised coverage."""

from monitor.stats.calibration.streams import Admission, Calibration

__all__ = ["Admission", "Calibration"]
