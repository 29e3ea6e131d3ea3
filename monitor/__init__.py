"""A streaming, drift-aware conformal monitor."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitor.calibrator import Calibrator

__all__ = ["Calibrator"]


def __getattr__(name: str) -> object:
    # On demand, since it loads the compiler and `conformal-monitor --help` must not.
    if name == "Calibrator":
        from monitor.calibrator import Calibrator

        return Calibrator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
