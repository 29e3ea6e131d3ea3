"""The data that the page draws, for a live daemon and for a replay alike."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import asdict, replace

from monitor.export.advice import next_step
from monitor.export.fleet import LABEL_OUTCOMES, PREDICTION_OUTCOMES, from_zero
from monitor.records import Floats
from monitor.views.alerts import Episode
from monitor.views.calibration import CalibrationView, ClassView, Coverage
from monitor.views.snapshot import DELAY_BOUNDS, ModelView, ShardView, Snapshot, SourceView, StreamView

Json = dict[str, object]
Series = dict[str, Floats]

TREND_POINTS = 40
LISTED_REJECTIONS = 100
_STATUSES = ("page", "warning", "ok", "warming")  # worst first


class Episodes:
    """Each episode once, by model. One that is open, or still shown as firing, is active."""

    def __init__(self, recorded: Iterable[Episode], firing: Sequence[Episode] = ()) -> None:
        self._firing = {_identity(episode) for episode in firing}
        # The record stands, since an episode that lingers as firing does not say that it has closed.
        self.all = list({_identity(episode): episode for episode in (*firing, *recorded)}.values())
        self._by_model: dict[str, list[Episode]] = defaultdict(list)
        for episode in sorted(self.all, key=lambda each: -each.start):
            self._by_model[episode.model].append(episode)

    def of(self, model: str) -> list[Episode]:
        """Newest first."""
        return self._by_model.get(model, [])

    def active(self, model: str) -> list[Episode]:
        """Most urgent first; of one severity, those that are still open."""
        active = (each for each in self.of(model) if each.end is None or _identity(each) in self._firing)
        return sorted(active, key=lambda each: (each.severity != "page", each.end is not None, -each.start))


def _identity(episode: Episode) -> tuple[str, str, str, float]:
    return episode.alert, episode.model, episode.segment, episode.start


def explained(episodes: Iterable[Episode]) -> list[Json]:
    return [asdict(episode) | {"next_step": next_step(episode)} for episode in episodes]


def worst_first(models: Iterable[ModelView], episodes: Episodes) -> list[ModelView]:
    return sorted(
        models, key=lambda model: (*_badness(model.streams[0], episodes.active(model.name)), model.name)
    )


def _badness(stream: StreamView, active: list[Episode]) -> tuple[int, float, float]:
    # Alerting streams go by what the alert says, which keeps their order still while coverage wobbles.
    rank = _STATUSES.index(_status(stream, active))
    if active:
        return rank, -len(active), -active[0].start
    calibration = stream.calibration
    return rank, 0, _margin(_headline(calibration), calibration)


def _status(stream: StreamView, active: list[Episode]) -> str:
    if active:
        return active[0].severity
    return "warming" if stream.calibration.warming else "ok"


def _headline(calibration: CalibrationView) -> Coverage:
    """What users really got, where that is known."""
    intervals = calibration.targets[0].intervals
    return intervals["served" if _is_served(calibration) else "adaptive"]


def _is_served(calibration: CalibrationView) -> bool:
    served = calibration.targets[0].intervals.get("served")
    return served is not None and served.recent is not None


def _band(calibration: CalibrationView, scored: int) -> float:
    """How far from the target chance alone takes a recent coverage: two standard errors."""
    target = calibration.targets[0].target
    return 2 * math.sqrt(target * (1 - target) / max(min(scored, calibration.gauge_span), 1))


def _margin(coverage: Coverage, calibration: CalibrationView) -> float:
    """Recent coverage less the band's lower edge."""
    if coverage.recent is None or calibration.warming:
        return 1.0
    return coverage.recent - calibration.targets[0].target + _band(calibration, coverage.scored)


def _coverage(coverage: Coverage, calibration: CalibrationView) -> Json:
    return {
        "recent": None if calibration.warming else coverage.recent,
        "overall": coverage.covered / coverage.scored if coverage.scored else None,
        "scored": coverage.scored,
        "low": _margin(coverage, calibration) < 0,
    }


def _stream(stream: StreamView, active: list[Episode]) -> Json:
    calibration, target = stream.calibration, stream.calibration.targets[0]
    return {
        "status": _status(stream, active),
        "alerts": list(dict.fromkeys(episode.alert for episode in active)),
        "target": target.target,
        "coverage": _coverage(_headline(calibration), calibration),
        "frozen": _coverage(target.intervals.get("frozen", Coverage(0, 0, None)), calibration),
        "width": target.width,
        "frozen_width": target.frozen_width,
        "threshold": target.threshold,
    }


def fleet_row(model: ModelView, episodes: Episodes, series: Series) -> Json:
    whole = model.streams[0]
    trend = series["served" if _is_served(whole.calibration) else "adaptive"]
    return _stream(whole, episodes.active(model.name)) | {
        "name": model.name,
        "pending": model.pending,
        "trend": trend[:: -max(-(-len(trend) // TREND_POINTS), 1)][::-1].round(3).tolist(),
    }


def model_detail(model: ModelView, snapshot: Snapshot, episodes: Episodes, series: Series, raw: bool) -> Json:
    whole, active = model.streams[0], episodes.active(model.name)
    calibration = whole.calibration
    return _stream(whole, active) | {
        "name": model.name,
        "time": model.time,
        "prediction_received": model.prediction_received,
        "label_received": model.label_received,
        "calibration": asdict(calibration) | {"targets": _targets(calibration)},
        "tests": whole.alerts,
        "band": _band(calibration, _headline(calibration).scored),
        "series": {name: _brief(name, values) for name, values in series.items()},
        "active": explained(active),
        "episodes": episodes.of(model.name),
        "notes": [note for note in snapshot.notes if note.model == model.name],
        "segments": _segments(model, active),
        "classes": _classes(calibration),
        "versions": model.versions if any(version.name for version in model.versions) else (),
        "join": _join(model, snapshot, raw),
    }


def _brief(name: str, values: Floats) -> list[float]:
    """Five digits are plenty for a chart, and make the reply a third of the size."""
    numbers: list[float] = values.tolist()
    return numbers if name in ("time", "alarms") else [float(f"{each:.5g}") for each in numbers]


def _targets(calibration: CalibrationView) -> list[Json]:
    return [
        asdict(replace(target, classes=(), class_thresholds=None, by_weight=()))
        | {"intervals": {name: _coverage(each, calibration) for name, each in target.intervals.items()}}
        for target in calibration.targets
    ]


def _segments(model: ModelView, active: list[Episode]) -> list[Json]:
    pairs = [
        (each, [one for one in active if each.segment in (one.segment, *one.moved)])
        for each in model.streams[1:]
    ]
    pairs.sort(key=lambda pair: _badness(*pair))
    return [_stream(stream, own) | {"name": stream.segment} for stream, own in pairs]


def _classes(calibration: CalibrationView) -> list[Json]:
    def badness(each: ClassView) -> tuple[bool, float]:
        margin = _margin(each.coverage, calibration)
        return (False, each.coverage.recent or 0.0) if margin < 0 else (True, margin)

    classes = sorted(calibration.targets[0].classes, key=badness)
    return [
        {"name": each.name, "coverage": _coverage(each.coverage, calibration), "threshold": each.threshold}
        for each in classes
    ]


def _join(model: ModelView, snapshot: Snapshot, raw: bool) -> Json:
    unused = SourceView(name=model.source, labels={}, waiting=0)
    source = next((each for each in snapshot.sources if each.name == model.source), unused)
    return {
        "source": source.name,
        "predictions": from_zero(PREDICTION_OUTCOMES, model.predictions) | {"pending": model.pending},
        "labels": from_zero(LABEL_OUTCOMES, source.labels) | {"waiting": source.waiting},
        "pooled": model.pooled,
        "delay_bounds": DELAY_BOUNDS,
        "delay_counts": model.delay_counts,
        "delay_sum": model.delay_sum,
        "prediction_ids": model.sample_ids if raw else (),
        "label_ids": source.sample_ids if raw else (),
    }


def rejected(snapshots: Sequence[Snapshot], raw: bool) -> Json:
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for snapshot in snapshots:
        for cause, count in snapshot.rejected.items():
            counts[cause] += count
    latest = [each for snapshot in snapshots for each in reversed(snapshot.rejections)]
    latest = sorted(latest, key=lambda each: -each.time)[:LISTED_REJECTIONS]
    return {
        "counts": [(*cause, count) for cause, count in sorted(counts.items(), key=lambda x: -x[1]) if count],
        # A message may quote the record, so it is as private as the excerpt.
        "latest": latest if raw else [replace(each, message="", excerpt="") for each in latest],
    }


def shard_health(shard: ShardView) -> Json:
    partitions = shard.intake.partitions
    lags = [each.lag for each in partitions if each.lag is not None]
    return {
        "name": shard.name,
        "models": len(shard.snapshot.models),
        "broker_up": shard.intake.broker_up,
        "partitions": len(partitions),
        "lag": sum(lags) if lags else None,
        "lost": sum(each.lost for each in partitions),
        "committed": shard.committed,
        "store_ok": not shard.store_error,
        "store_bytes": shard.store_bytes,
    }


def time_span(series: Iterable[Series], episodes: Episodes, end: float) -> tuple[float, float]:
    """From the first sample or episode to the last."""
    times = [each["time"] for each in series]
    times.append(np.array([end, *(t for each in episodes.all for t in (each.start, each.end or each.start))]))
    every = np.concatenate(times)
    return float(every.min()), float(every.max())
