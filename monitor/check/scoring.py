"""What the engine makes of the sampled events: whether they suit their models' settings."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from monitor.check.finding import TOLERATED, Finding, share
from monitor.check.sampling import Sample
from monitor.config.settings import Settings
from monitor.engine.scratch import scratch_engine
from monitor.engine.warmup import is_cold, warm_up
from monitor.events.batch import KINDS, LABEL, PREDICTION, Batch
from monitor.views.snapshot import ModelView


def scoring_findings(
    settings: Settings, sample: Sample, warm_starts: Mapping[str, Batch]
) -> Iterator[Finding]:
    events = {kind: sample.accepted(kind) for kind in (PREDICTION, LABEL)}
    if not len(events[PREDICTION]):
        return
    if is_cold():
        warm_up()  # on two cores, where the first batch would use one
    with scratch_engine(settings, warm_starts) as engine:
        # Predictions first, so that a label is found unfit on its own row, which has the message.
        faults = {kind: engine.process(batch).faults for kind, batch in events.items()}
        snapshot = engine.snapshot()
    for kind, refused in faults.items():
        total = len(events[kind])
        for message, count in Counter(fault.message for _, fault in refused.values()).most_common(3):
            yield Finding(
                f"{share(count, total, f'{KINDS[kind]}s')} cannot be used: {message}.",
                "Map the missing field with `fields`, or change the model's `score`.",
                len(refused) > TOLERATED * total,
            )
    for source in snapshot.sources:
        if (conflicts := source.labels["conflict"]) > TOLERATED * len(events[LABEL]):
            yield Finding(
                f"{conflicts:,} labels of the source {source.name!r} contradict an earlier one.",
                "The first stands. If they label different things, make `id` of several fields.",
                problem=False,
            )
    for model in snapshot.models:
        yield from _model_findings(model)
        if settings.failover and settings.failover.home(model.name) is None:
            yield Finding(
                f"The model {model.name!r} is in no shard.", 'Add it, or "*", to a shard\'s `models`.'
            )
    yield from _segment_findings(settings, events[PREDICTION])
    if absent := sorted(settings.models.keys() - {model.name for model in snapshot.models}):
        seen = ", ".join(repr(model.name) for model in snapshot.models[:5])
        yield Finding(
            f"[models] has {', '.join(map(repr, absent[:5]))}, but no sampled prediction does.",
            f"Check its name, and `fields.model`. The sample has {seen}.",
            problem=False,
        )


def _model_findings(model: ModelView) -> Iterator[Finding]:
    total = sum(model.predictions.values()) + model.pending
    if (repeats := model.predictions["duplicate"]) > TOLERATED * total:
        yield Finding(
            f"{model.name}: {share(repeats, total, 'predictions')} repeat an id, and count as duplicates.",
            "If they are different predictions, name what tells them apart in `identity`, or add it to `id`.",
            repeats > total / 3,
        )
    matched = model.predictions["matched"]
    unknown = model.streams[0].calibration.unknown_class_labels
    if unknown > TOLERATED * matched:
        yield Finding(
            f"{model.name}: {share(unknown, matched, 'labels')} are classes that it never lists.",
            "Each counts as a miss. Spell `classes` as the labels do.",
            unknown > matched / 3,
        )


def _segment_findings(settings: Settings, predictions: Batch) -> Iterator[Finding]:
    segments: dict[str, Counter[str]] = {}
    for context, count in zip(
        predictions.contexts, np.bincount(predictions.rows["context"]).tolist(), strict=True
    ):
        segments.setdefault(context.model, Counter())[context.segment] += count
    for model, counts in segments.items():
        fields = ", ".join(f"`{name}`" for name in settings.model(model).segment_by)
        if fields and set(counts) == {""}:
            yield Finding(
                f"{model}: no prediction has {fields}.", "Correct `segment_by`, or map it with `fields`."
            )
        elif len(counts) > min(settings.limits.segments, max(100, counts.total() // 2)):
            yield Finding(
                f"{model}: {fields} has {len(counts):,} values in {counts.total():,} predictions.",
                f"Segment by something coarser: those past {settings.limits.segments:,} are pooled.",
                problem=False,
            )
