"""What the alerts show."""

from typing import Literal

import msgspec

MODEL_ALERTS = (
    "CoverageBelowTarget",
    "ExchangeabilityBroken",
    "IntervalsWidened",
    "PredictionsShifted",
    "LabelsStopped",
    "PredictionsStopped",
    "JoinFailing",
    "RecordsRejected",
)
Severity = Literal["warning", "page"]


class Episode(msgspec.Struct, frozen=True, kw_only=True):
    """One incident, which opens once and closes once. Times are event times unless they say otherwise."""

    alert: str
    model: str  # empty for records that name no model
    segment: str = ""
    start: float
    end: float | None = None
    severity: Severity = "warning"
    paged: float | None = None  # when it first became a page
    escalations: tuple[float, ...] = ()
    summary: str = ""  # one sentence, with the numbers
    changed: float | None = None  # the estimated time of the change
    kind: str = ""  # such as "errors larger"
    value: float | None = None  # its size in users' terms, such as what the old threshold now covers
    moved: tuple[str, ...] = ()  # the segments that moved most


class AlertsView(msgspec.Struct, frozen=True, kw_only=True):
    """One stream's tests."""

    evidence: float  # log10 of the test's statistic over its alarm level: it alarms at 0
    alarms: int
    prediction_evidence: float | None = None  # the same for the predictions alone
    prediction_alarms: int = 0
    hold_back: float | None = None  # seconds; None until it is known
    held: int = 0
    detector_alarms: dict[str, int] = {}  # river's second opinion, by detector
    # Seconds of silence that the model's own rhythm explains; None for a segment, or where none can be told.
    prediction_patience: float | None = None
    label_patience: float | None = None
