"""Settings into the rows of the compiled passes, and those rows back to a clean slate."""

import math
from typing import Any

from numpy.typing import NDArray

from monitor.config.settings import ModelSettings
from monitor.records import Records
from monitor.stats.drift.bars import LABELS, PREDICTIONS, SEGMENT_LABELS, WIDTHS
from monitor.stats.drift.coverage import set_target
from monitor.stats.drift.faults import Joining
from monitor.stats.drift.state import Model, Stream

_STREAK, _SEGMENT_STREAK = 5, 8  # so that the whole model hears of a wide fault first


def tune_stream(stream: Stream, settings: ModelSettings, *, whole: bool) -> None:
    alerts, target = settings.alerts, settings.targets[0]
    tolerance = (1 - target) / 5 if alerts.coverage_tolerance is None else alerts.coverage_tolerance
    stream.budget, stream.shift.target = alerts.false_alarm_budget, target
    stream.shift.incident.series = LABELS if whole else SEGMENT_LABELS
    stream.shift.incident.settle_after = alerts.settle_after
    stream.shift.page_after = stream.shortfall.page_after = alerts.page_after
    stream.shortfall.streak_needed = _STREAK if whole else _SEGMENT_STREAK
    set_target(stream.shortfall, target, tolerance)


def tune_model(model: Model, settings: ModelSettings) -> None:
    alerts, holding = settings.alerts, model.holding
    model.defaults = settings.default_label is not None
    model.widths.series, model.prediction_shift.incident.series = WIDTHS, PREDICTIONS
    model.widths.settle_after = model.prediction_shift.incident.settle_after = alerts.settle_after
    model.prediction_rhythm.shortest = model.label_rhythm.shortest = alerts.shortest_silence
    if model.defaults:
        # Cohorts mature in bursts, when one of the few real labels moves the join's clock.
        model.label_rhythm.shortest = max(alerts.shortest_silence, settings.deadline / 4)
    holding.deadline = settings.deadline
    if alerts.hold_back is not None:
        holding.hold_back = alerts.hold_back
    holding.fixed = alerts.hold_back is not None


def blank_model(model: Model) -> None:
    """Set the fields of a new model that do not start at zero."""
    holding = model.holding
    holding.hold_back, holding.delays.proposed = math.inf, math.nan
    holding.watermark = holding.pause.end = holding.spoilt_until = -math.inf


def clear_stream(row: Records[Stream]) -> None:
    """Forget what one stream takes as normal. It needs tuning again."""
    _clear_test(row["exact"])
    row["shift"] = row["shortfall"] = row["led"] = 0


def clear_model(row: Records[Model]) -> None:
    _clear_test(row["predictions"])
    clear_joining(row["joining"])
    for name in ("width_sum", "widths", "prediction_shift", "unconfirmed", "lateness", "unlabelled"):
        row[name] = 0
    model = row[0]
    model.holding.quiet_since = model.holding.predictions.time
    rejecting = model.rejecting
    if rejecting.active:
        rejecting.accepted_odds = rejecting.rejected / max(rejecting.records - rejecting.rejected, 1)
    rejecting.active, rejecting.excess = False, 0.0


def clear_joining(row: Records[Joining] | NDArray[Any]) -> None:
    worked = row["worked"] | (row["rounds"] > 0)
    row[:] = 0
    row["worked"] = worked


def _clear_test(test: NDArray[Any]) -> None:
    for name in ("total", "wealth", "sizes", "signs"):
        test[name] = 0
