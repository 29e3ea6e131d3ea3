"""The result of a replay. `--json` prints exactly this."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from monitor.events.batch import Fault
from monitor.export.fleet import LABEL_OUTCOMES, PREDICTION_OUTCOMES
from monitor.replay.tally import Judged, Tally
from monitor.views.alerts import Episode
from monitor.views.calibration import Coverage
from monitor.views.snapshot import ModelView, Snapshot, StreamView

_PREDICTIONS, _LABELS = (*PREDICTION_OUTCOMES, "pending"), (*LABEL_OUTCOMES, "waiting")


class ClassSummary(msgspec.Struct, kw_only=True):
    name: str
    scored: int
    coverage: float | None


class StreamSummary(msgspec.Struct, kw_only=True):
    """At the first target, over the whole replay."""

    segment: str
    scored: int
    coverage: float | None
    frozen_coverage: float | None
    served_coverage: float | None
    mean_width: float | None  # of the finite intervals; or the mean set size
    infinite: int
    q_hat: float | None  # at the end
    warming: bool
    exchangeability_alarms: int
    classes: list[ClassSummary]
    targets: dict[str, float | None]  # the coverage at each target


class ModelSummary(StreamSummary, kw_only=True):
    """`scored` and `coverage` are of the thresholds issued; the rest is of the whole model's stream."""

    model: str
    target: float
    score: str
    method: str
    sets: bool
    predictions: dict[str, int]
    versions: list[ClassSummary]
    segments: list[StreamSummary]


class Rejected(msgspec.Struct, kw_only=True):
    kind: str
    reason: str
    count: int
    examples: list[dict[str, str]]


class Summary(msgspec.Struct, kw_only=True):
    coverage: float | None
    scored: int
    covered: int
    predictions: dict[str, int]
    labels: dict[str, int]
    exchangeability_alarms: int
    alerts: list[Episode]
    start: float | None
    end: float | None
    timed: bool  # if not, times are row numbers
    models: list[ModelSummary]
    rejected: list[Rejected]
    notes: list[str] = []


def summarise(snapshot: Snapshot, tally: Tally, *, timed: bool) -> Summary:
    judged = tally.judged()
    counts = [{**model.predictions, "pending": model.pending} for model in snapshot.models]
    return Summary(
        coverage=judged.share,
        scored=judged.scored,
        covered=judged.covered,
        predictions=_total(_PREDICTIONS, [*counts, snapshot.unowned]),
        labels=_total(_LABELS, ({**source.labels, "waiting": source.waiting} for source in snapshot.sources)),
        exchangeability_alarms=sum(model.streams[0].alerts.alarms for model in snapshot.models),
        alerts=sorted(tally.episodes, key=lambda each: (each.start, each.alert, each.model, each.segment)),
        start=tally.start,
        end=tally.end,
        timed=timed,
        models=[_model(model, tally.judged(model.name)) for model in snapshot.models],
        rejected=[
            _rejected(kind, reason, count, tally.examples.get((kind, reason), []))
            for (kind, reason), count in sorted(snapshot.rejected.items())
        ],
    )


def _total(outcomes: tuple[str, ...], counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total = Counter(dict.fromkeys(outcomes, 0))
    for each in counts:
        total.update(each)
    return dict(total)


def _share(coverage: Coverage | None) -> float | None:
    return Judged(coverage.scored, coverage.covered).share if coverage else None


def _stream(stream: StreamView) -> StreamSummary:
    first = stream.calibration.targets[0]
    return StreamSummary(
        segment=stream.segment,
        scored=first.intervals["adaptive"].scored,
        coverage=_share(first.intervals["adaptive"]),
        frozen_coverage=_share(first.intervals.get("frozen")),
        served_coverage=_share(first.intervals.get("served")),
        mean_width=first.width_sum / first.width_count if first.width_count else None,
        infinite=first.infinite,
        q_hat=first.threshold,
        warming=stream.calibration.warming,
        exchangeability_alarms=stream.alerts.alarms,
        classes=[
            ClassSummary(name=each.name, scored=each.coverage.scored, coverage=_share(each.coverage))
            for each in first.classes
        ],
        targets={
            f"{each.target:g}": _share(each.intervals["adaptive"]) for each in stream.calibration.targets
        },
    )


def _model(model: ModelView, judged: Judged) -> ModelSummary:
    whole, *segments = model.streams
    issued = msgspec.structs.replace(_stream(whole), scored=judged.scored, coverage=judged.share)
    return ModelSummary(
        **msgspec.structs.asdict(issued),
        model=model.name,
        target=whole.calibration.targets[0].target,
        score=whole.calibration.score,
        method=whole.calibration.method,
        sets=whole.calibration.sets,
        predictions={**model.predictions, "pending": model.pending},
        versions=[
            ClassSummary(name=each.name, scored=each.scored, coverage=Judged(each.scored, each.covered).share)
            for each in model.versions
        ],
        segments=sorted(map(_stream, segments), key=lambda each: each.segment),
    )


def _rejected(kind: str, reason: str, count: int, examples: list[Fault]) -> Rejected:
    return Rejected(kind=kind, reason=reason, count=count, examples=[each._asdict() for each in examples])
