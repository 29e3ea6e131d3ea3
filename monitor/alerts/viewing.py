"""The compiled passes' rows as views. Columns are read once, because a field of a single row is slow."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.types import DAY, HOUR
from monitor.stats.drift.state import Tables
from monitor.views.alerts import AlertsView

_LEAST_WEALTH = 1e-30
_NIGHT = 16 * HOUR


class Views:
    def __init__(self, tables: Tables, wholes: list[int]) -> None:
        tests, models = tables.streams["exact"], tables.models
        self._evidence, self._alarms = _evidence(tests["total"]), tests["alarms"].tolist()
        holding, predictions = models["holding"], models["predictions"]
        tested = predictions["bank"]["unspent"][wholes] > 0
        labelled = (holding["labels"]["ticks"][wholes] > 0) & ~models["defaults"][wholes]
        columns = {
            "prediction_evidence": _where(tested, _evidence(predictions["total"][wholes])),
            "prediction_alarms": predictions["alarms"][wholes].tolist(),
            "hold_back": [
                hold if hold < math.inf else None for hold in holding["hold_back"][wholes].tolist()
            ],
            "held": (models["held"][wholes] - models["released"][wholes]).tolist(),
            "prediction_patience": _patience(models["prediction_rhythm"][wholes]),
            "label_patience": _where(labelled, _patience(models["label_rhythm"][wholes])),
        }
        self._wholes: dict[int, dict[str, Any]] = {
            stream: dict(zip(columns, values, strict=True))
            for stream, *values in zip(wholes, *columns.values(), strict=True)
        }

    def of(self, stream: int, detector_alarms: dict[str, int]) -> AlertsView:
        return AlertsView(
            evidence=self._evidence[stream],
            alarms=self._alarms[stream],
            detector_alarms=detector_alarms,
            **self._wholes.get(stream, {}),
        )


def _evidence(wealth: NDArray[Any]) -> list[float]:
    return list(np.log10(np.maximum(wealth, _LEAST_WEALTH)).tolist())


def _where(known: NDArray[np.bool_], values: list[Any]) -> list[Any]:
    return [value if is_known else None for is_known, value in zip(known.tolist(), values, strict=True)]


def _patience(rhythms: NDArray[Any]) -> list[float | None]:
    """A total silence in a stream's first day may be its first night."""
    age = rhythms["last"] - rhythms["first"]
    patience = np.maximum(rhythms["patience"], np.where(age < DAY, np.minimum(age, _NIGHT), 0.0))
    return _where(rhythms["patience"] > 0, np.maximum(patience, rhythms["shortest"]).tolist())
