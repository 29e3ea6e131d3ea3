"""How a model's thresholds are made."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from monitor.config.types import Duration, Section, about

Score = Literal["absolute", "signed", "normalised", "cqr", "lac", "aps", "raps", "multilabel", "ready"]
Method = Literal["adaptive", "split", "rolling", "decayed", "aci", "dtaci", "pid"]
MOST_TARGETS = 16


class CalibrationSettings(Section, frozen=True, kw_only=True):
    coverage: Annotated[
        float | tuple[float, ...], about("The target, or a list of them. Alerts follow the first.")
    ] = 0.9
    score: Annotated[Score | None, about("Unset: `absolute` for a number, `lac` for probabilities.")] = None
    method: Annotated[Method, about("How the threshold follows the scores.")] = "adaptive"
    window: Annotated[int, about("Scores kept for calibration.", ge=1, le=10_000_000)] = 1000
    window_age: Annotated[
        Duration | None, about("Scores also leave the window this long after their label.")
    ] = None
    per_class: Annotated[bool, about("A window and a threshold for each class, so that each is covered.")] = (
        False
    )
    segment_labels: Annotated[
        int, about("Labels before a segment stops borrowing the model's threshold.", ge=1)
    ] = 100
    step: Annotated[
        Annotated[float, msgspec.Meta(gt=0, le=1)] | None,
        about("The step of `aci` (unset: 0.005) or of `pid` (0.1)."),
    ] = None
    decay: Annotated[
        float, about("Under `decayed`, a score's weight against the next newer one.", ge=0.5, le=1)
    ] = 0.99
    raps_penalty: Annotated[
        float, about("What `raps` adds for each rank past the free ones.", ge=0, le=1000)
    ] = 0.01
    raps_free_ranks: Annotated[int, about("Ranks that `raps` does not penalise.", ge=0, le=1_000_000)] = 5
    gauge_span: Annotated[
        int, about("Scored predictions behind the coverage and width gauges.", ge=1, le=1_000_000)
    ] = 1000
    class_series: Annotated[
        int, about("Classes of a stream whose coverage is shown: those with most labels.", ge=0)
    ] = 50
    calibration_file: Annotated[
        Path | None, about("Held-out predictions with labels, in the replay format, to start warm from.")
    ] = None

    def __post_init__(self) -> None:
        targets = self.targets
        if not 0 < len(targets) <= MOST_TARGETS or len(set(targets)) < len(targets):
            raise ValueError(f"`coverage` is one target, or a list of up to {MOST_TARGETS} different ones")
        for target in targets:
            if not 0 < target < 1:
                raise ValueError(f"`coverage` must be between 0 and 1, such as 0.9 for 90%, not {target}")
        if self.window_age is not None and self.window_age <= 0:
            raise ValueError("`window_age` must be above zero")
        if self.per_class and self.score not in (None, "lac", "aps", "raps"):
            raise ValueError(f"`per_class` needs the score `lac`, `aps` or `raps`, not `{self.score}`")

    @property
    def targets(self) -> tuple[float, ...]:
        return self.coverage if isinstance(self.coverage, tuple) else (self.coverage,)
