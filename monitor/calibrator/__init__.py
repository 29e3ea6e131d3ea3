"""The monitor's calibration as a plain Python object."""

from monitor.calibrator.arrays import Results
from monitor.calibrator.calibrator import Calibrator
from monitor.calibrator.single import Issued

__all__ = ["Calibrator", "Issued", "Results"]
