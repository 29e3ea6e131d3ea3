"""The result of a replay. `--json` prints exactly this."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from monitor.config.settings import Settings
from monitor.events.batch import Fault
from monitor.events.faults import brief
from monitor.export.fleet import LABEL_OUTCOMES, PREDICTION_OUTCOMES
from monitor.replay.tally import Judged, Tally
from monitor.sources.files import FileEvents
from monitor.views.alerts import Episode
from monitor.views.calibration import CalibrationView, Coverage
from monitor.views.snapshot import ModelView, Snapshot, StreamView

_PREDICTIONS, _LABELS = (*PREDICTION_OUTCOMES, "pending"), (*LABEL_OUTCOMES, "waiting")
_LIKELY_TIMES = 1e8, 7e9  # epoch seconds outside these, 1973 and 2191, are more likely some other number
_STARVED_BY, _STARVED_LABELS = 0.1, 100  # short of the target by this much, over this many labels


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
    notes: list[str]


def summarise(snapshot: Snapshot, tally: Tally, events: FileEvents, settings: Settings) -> Summary:
    judged = tally.judged()
    counts = [{**model.predictions, "pending": model.pending} for model in snapshot.models]
    summary = Summary(
        coverage=judged.share,
        scored=judged.scored,
        covered=judged.covered,
        predictions=_total(_PREDICTIONS, [*counts, snapshot.unowned]),
        labels=_total(_LABELS, ({**source.labels, "waiting": source.waiting} for source in snapshot.sources)),
        exchangeability_alarms=sum(model.streams[0].alerts.alarms for model in snapshot.models),
        alerts=sorted(tally.episodes, key=lambda each: (each.start, each.alert, each.model, each.segment)),
        start=tally.start,
        end=tally.end,
        timed=events.timed,
        models=[_model(model, tally.judged(model.name)) for model in snapshot.models],
        rejected=[
            _rejected(kind, reason, count, tally.examples.get((kind, reason), []))
            for (kind, reason), count in sorted(snapshot.rejected.items())
        ],
        notes=[],
    )
    summary.notes += [*_on_times(summary, events, settings), *_on_join(summary, snapshot)]
    summary.notes += _on_models(snapshot, events, settings)
    if tally.binary and summary.scored and {each.score for each in summary.models} == {"absolute"}:
        summary.notes.append(
            "Predictions lie between 0 and 1 and labels are 0 or 1, and they were scored as a regression. "
            "For a classifier, give `--column probabilities=NAME --classes 0,1`."
        )
    return summary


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


def _on_times(summary: Summary, events: FileEvents, settings: Settings) -> Iterator[str]:
    if not events.timed:
        yield "There is no `time` column, so rows were replayed in file order, one a second (see --column)."
    elif summary.start is not None and abs(summary.start) < _LIKELY_TIMES[0]:
        yield "Read as epoch seconds, some times fall before 1974. If that is wrong, see --time-format."
    elif summary.end is not None and summary.end > _LIKELY_TIMES[1]:
        yield "Some times fall after 2190. If they are digits such as 20240131120000, see --time-format."
    delay = settings.replay.label_delay
    if events.findings.delayed:
        when = "at once (see --label-delay)" if delay is None else f"{delay} after their predictions"
        yield f"Labels with no time ({events.findings.delayed:,}) were taken to arrive {when}."


def _on_join(summary: Summary, snapshot: Snapshot) -> Iterator[str]:
    if not any(summary.labels.values()):
        yield "There are no labels. Give a labels file with --labels, or a column with --column label=NAME."
    elif not summary.predictions["matched"] and (summary.labels["waiting"] or summary.labels["orphaned"]):
        ours = [each for model in snapshot.models for each in model.sample_ids][:3]
        theirs = [each for source in snapshot.sources for each in source.sample_ids][:3]
        yield f"No label found its prediction. Predictions have ids such as {ours}, and labels {theirs}."
    if summary.predictions["duplicate"]:
        yield "Some predictions repeat an id. If a column such as a horizon tells them apart, see --identity."
    if summary.predictions["expired"] and summary.labels["orphaned"] + summary.labels["waiting"]:
        yield "Some predictions expired and some labels found none: labels may be later than `deadline`."


def _on_models(snapshot: Snapshot, events: FileEvents, settings: Settings) -> Iterator[str]:
    if settings.models and not any(model.name in settings.models for model in snapshot.models):
        yield "No model of the file has a table in the settings, so `[defaults]` applied (see --model)."
    for model in snapshot.models:
        calibration = model.streams[0].calibration
        if calibration.unknown_class_labels:
            count = calibration.unknown_class_labels
            yield f"{model.name}: labels that are none of its classes ({count:,}) count as misses."
        if starved := _starved_classes(calibration):
            yield (
                f"{model.name} covers some classes far less than the target, such as {brief(starved[0])}. "
                "`per_class = true` in the settings covers each."
            )
        if model.segment_by and len(model.streams) == 1 and model.predictions["matched"]:
            yield f"{model.name} has no segments: `{'`, `'.join(model.segment_by)}` is always empty."
        if model.pooled:
            yield f"{model.name}: predictions past the cap on segments ({model.pooled:,}) were pooled."
        if calibration.warming and model.predictions["matched"]:
            yield f"{model.name} is still warming: it has too few labels for a threshold."
    unknown = any(model.streams[0].calibration.unknown_class_labels for model in snapshot.models)
    if unknown and events.findings.strangers:
        yield f"Labels that name no class include {', '.join(map(brief, sorted(events.findings.strangers)))}."


def _starved_classes(calibration: CalibrationView) -> list[str]:
    """Those that one threshold for all classes leaves uncovered."""
    first = calibration.targets[0]
    if first.class_thresholds is not None or calibration.score == "multilabel":
        return []
    return [
        each.name
        for each in first.classes
        if each.coverage.scored >= _STARVED_LABELS
        and each.coverage.covered < (first.target - _STARVED_BY) * each.coverage.scored
    ]
