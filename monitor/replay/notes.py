"""What a reader of the summary should know about how the file was read, and what to do about it."""

from collections.abc import Iterator

from monitor.config.settings import Settings
from monitor.events.faults import brief
from monitor.replay.summary import Summary
from monitor.replay.tally import Tally
from monitor.sources.files import FileEvents
from monitor.views.calibration import CalibrationView
from monitor.views.snapshot import Snapshot

_LIKELY_TIMES = 1e8, 7e9  # epoch seconds outside these, 1973 and 2191, are more likely some other number
_STARVED_BY, _STARVED_LABELS = 0.1, 100  # short of the target by this much, over this many labels


def notes_on(
    summary: Summary, snapshot: Snapshot, tally: Tally, events: FileEvents, settings: Settings
) -> Iterator[str]:
    yield from _on_times(summary, events, settings)
    yield from _on_join(summary, snapshot)
    yield from _on_models(snapshot, events, settings)
    if tally.binary and summary.scored and {each.score for each in summary.models} == {"absolute"}:
        yield (
            "Predictions lie between 0 and 1 and labels are 0 or 1, and they were scored as a regression. "
            "For a classifier, give `--column probabilities=NAME --classes 0,1`."
        )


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
                f"{model.name} covers some classes far below the target, worst of all {brief(starved[0])}. "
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
    """Those that one threshold for all classes leaves uncovered, worst first."""
    first = calibration.targets[0]
    if first.class_thresholds is not None or calibration.score == "multilabel":
        return []
    shares = sorted(
        (each.coverage.covered / each.coverage.scored, each.name)
        for each in first.classes
        if each.coverage.scored >= _STARVED_LABELS
    )
    return [name for share, name in shares if share < first.target - _STARVED_BY]
