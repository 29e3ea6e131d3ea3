"""How a model's thresholds are made."""

from pathlib import Path
from typing import Annotated, Literal

from monitor.config.types import Section, about

Score = Literal["absolute", "signed", "normalised", "cqr", "lac", "aps", "raps"]
Method = Literal["adaptive", "split", "rolling", "decayed", "aci", "dtaci", "pid"]


class CalibrationSettings(Section, frozen=True, kw_only=True):
    coverage: Annotated[
        float | tuple[float, ...], about("The target, or a list of them. Alerts follow the first.")
    ] = 0.9
    score: Annotated[Score | None, about("Unset: `absolute` for a number, `lac` for probabilities.")] = None
    method: Annotated[Method, about("How the threshold follows the scores.")] = "adaptive"
    window: Annotated[int, about("Scores kept for calibration.", ge=1, le=10_000_000)] = 1000
    calibration_file: Annotated[
        Path | None, about("Held-out predictions with labels, in the replay format, to start warm from.")
    ] = None

    @property
    def targets(self) -> tuple[float, ...]:
        return self.coverage if isinstance(self.coverage, tuple) else (self.coverage,)
