"""What is wrong with how each topic is read."""

import difflib
import itertools
from collections.abc import Iterator

import numpy as np

from monitor.check.finding import TOLERATED, Finding, share
from monitor.check.sampling import Sample, TopicSample, usable
from monitor.config.settings import Settings
from monitor.events.batch import IGNORED, KINDS, LABEL, PREDICTION, REASONS
from monitor.events.decoder import Record
from monitor.events.message import Converter

_PATHS_SHOWN = 20
_ADVICE = {
    "malformed": "Mend the producer, set `format`, or leave such records out with `where`.",
    "null_value": 'If these are tombstones, leave them out with unless = { "$value" = "" }.',
    "wrong_type": 'Map the field with `fields`, or switch it off with fields.NAME = "".',
    "missing_field": "Map the field with `fields` or `base`.",
    "bad_number": "Mend the producer, or check that the field is the one that is meant.",
    "bad_time": "Set `time_format`, or map `time` to another field.",
    "null_label": 'Map `label` with `fields`, or leave out empty rows with unless = { label = "" }.',
    "too_large": "Raise that limit in [limits], or map a smaller field.",
}


def reading_findings(settings: Settings, sample: Sample) -> Iterator[Finding]:
    for kind in (PREDICTION, LABEL):
        if not any(topic.carries(kind) for topic in sample.topics):
            yield Finding(
                f"No topic carries {KINDS[kind]}s.", f'Add a [[kafka.topics]] with kind = "{KINDS[kind]}s".'
            )
    for topic in sample.topics:
        if not topic.partitions:
            close = difflib.get_close_matches(topic.name, sample.existing, 1)
            advice = f"Did you mean {close[0]}?" if close else "Create it, or correct its `name`."
            yield Finding(f"The topic {topic.name} does not exist.", advice)
        elif not topic.records:
            yield Finding(f"The topic {topic.name} is empty.", "Check again once its producer has run.")
        else:
            yield from _unused(settings, topic, found_older=bool(len(sample.older)))
            yield from _retimed(topic)


def valueless_findings(settings: Settings, sample: Sample) -> Iterator[Finding]:
    """A prediction under another name reads as a bare id, which only suits labels that bring a `score`."""
    scores = sample.accepted(LABEL).rows["score"]
    if not len(scores) or not np.isnan(scores).all():
        return
    for topic in sample.topics:
        rows, predictions = topic.batch.rows, usable(topic.batch, PREDICTION)
        of_classes = np.array([bool(each.classes) for each in topic.batch.contexts], bool)[rows["context"]]
        bare = np.flatnonzero(
            predictions & np.isnan(rows["prediction"]) & np.isnan(rows["lower"]) & ~of_classes
        )
        total = int(np.count_nonzero(predictions))
        if len(bare) > TOLERATED * total:
            yield Finding(
                f"{topic.name}: {share(len(bare), total, 'predictions')} "
                "have no `prediction` or `probabilities`.",
                _advice(settings, topic, "missing_field", topic.records[topic.origins[bare[-1]]]),
            )


def _unused(settings: Settings, topic: TopicSample, *, found_older: bool) -> Iterator[Finding]:
    rows = topic.batch.rows
    counted = rows["reason"] != IGNORED
    for kind in (PREDICTION, LABEL):
        reasons = np.where(counted & (rows["kind"] == kind), rows["reason"], -1)
        total = int(np.count_nonzero(reasons >= 0))
        # On a topic of both kinds, a burst of labels can push the predictions out of the sample.
        crowded_out = kind == PREDICTION and topic.carries(LABEL) and found_older
        if topic.carries(kind) and not total and not crowded_out:
            yield Finding(
                f"{topic.name}: none of {len(topic.records):,} records gives a {KINDS[kind]}.",
                "Check `where` and `unless`, or raise --records. "
                + _contents(settings, topic, topic.records[-1]),
            )
        problem = bool(np.count_nonzero(reasons > IGNORED) > TOLERATED * total)
        for code in np.unique(reasons[reasons > IGNORED]).tolist():
            refused = np.flatnonzero(reasons == code)
            fault, record = topic.batch.notes[refused[-1]], topic.records[topic.origins[refused[-1]]]
            yield Finding(
                f"{topic.name}: {share(len(refused), total, f'{KINDS[kind]}s')} are rejected "
                f"as {REASONS[code]}, such as {fault.origin}: {fault.message}.",
                _advice(settings, topic, REASONS[code], record),
                problem,
            )


def _advice(settings: Settings, topic: TopicSample, reason: str, record: Record) -> str:
    if (
        reason == "malformed"
        and (record.value or b"").startswith(b"\0")
        and topic.entries[0].format == "json"
    ):
        return 'It starts with byte 0, as Schema Registry values do: set format = "registry".'
    if reason in ("missing_field", "null_label", "wrong_type") or (reason == "null_value" and record.value):
        advice = _ADVICE["missing_field" if reason == "null_value" else reason]
        return f"{advice} {_contents(settings, topic, record)}"
    return _ADVICE[reason]


def _retimed(topic: TopicSample) -> Iterator[Finding]:
    if count := int(np.count_nonzero(topic.batch.rows["retimed"])):
        yield Finding(
            f"{topic.name}: {share(count, len(topic.batch), 'events')} are dated in the future.",
            "They take their receipt time. Check `timezone`, `time_format` and `fields.time`.",
            count > TOLERATED * len(topic.batch),
        )


def _contents(settings: Settings, topic: TopicSample, record: Record) -> str:
    """The paths that a mapping could use."""
    value = Converter(topic.entries[0], settings.limits).values_of([record])[0]
    paths = [*(["$key"] if record.key else []), *(f"$headers.{name}" for name, _ in record.headers)]
    paths += itertools.islice(_leaves(value, ""), _PATHS_SHOWN)
    return f"The record has: {', '.join(path[:80] for path in paths[:_PATHS_SHOWN])}."


def _leaves(value: object, path: str) -> Iterator[str]:
    if isinstance(value, dict) and value:
        # A Kafka Connect `schema` comes first and is long; the data is what matters.
        for name in sorted(value, key=lambda name: name == "schema"):
            yield from _leaves(value[name], f"{path}.{name}" if path else name)
    elif isinstance(value, list) and value:
        yield from _leaves(value[0], f"{path}[0]")
    else:
        yield path or "$value"
