"""The check from start to end, as lines of plain text."""

import statistics
from collections.abc import Callable, Iterator

import numpy as np

from monitor.check.finding import share
from monitor.check.joining import Join, join_findings, join_sample
from monitor.check.parsed import class_names, describe
from monitor.check.reading import reading_findings, valueless_findings
from monitor.check.sampling import TopicSample, take_sample, usable
from monitor.check.scoring import scoring_findings
from monitor.config.settings import Settings
from monitor.config.types import Duration
from monitor.events.batch import IGNORED, KINDS, LABEL, PREDICTION
from monitor.sources.files import read_warm_starts
from monitor.text import escaped

_SHOWN = 2  # events of each kind on each topic


def check_settings(settings: Settings, records: int, search: int, write: Callable[[str], None]) -> int:
    """Write the report, and return the number of problems. Raises `MonitorError` if it cannot go on."""

    def say(*lines: str) -> None:
        for line in lines:
            write(escaped(line))

    if settings.token:
        settings.token.reveal()
    warm_starts = read_warm_starts(settings)
    if settings.kafka is None:
        say("The settings are valid. They have no [kafka], so events are taken over HTTP.")
        return 0
    sample = take_sample(settings, settings.kafka, records, search)
    say(f"The settings are valid, and Kafka answers at {', '.join(settings.kafka.brokers)}.")
    classes = class_names(sample.accepted(PREDICTION))
    for topic in sample.topics:
        if topic.records:
            say("", *_topic_lines(topic, classes))
    findings = list(reading_findings(settings, sample))
    for join in join_sample(settings, sample):
        say("", *_join_lines(join))
        findings += join_findings(join, sample)
    # With nothing to score, the engine would only blame the labels.
    findings += list(valueless_findings(settings, sample)) or scoring_findings(settings, sample, warm_starts)
    for finding in sorted(findings, key=lambda each: not each.problem):
        say("", f"{'PROBLEM' if finding.problem else 'Warning'}: {finding.text}", f"  {finding.advice}")
    problems = sum(finding.problem for finding in findings)
    if not problems:
        say("", "No problem found.")
    return problems


def _topic_lines(topic: TopicSample, classes: dict[int, str]) -> Iterator[str]:
    batch = topic.batch
    events = {
        kind: np.flatnonzero(usable(batch, kind)) for kind in (PREDICTION, LABEL) if topic.carries(kind)
    }
    refused = np.flatnonzero(batch.rows["reason"] > IGNORED)
    counts = [f"{len(rows):,} {KINDS[kind]}s" for kind, rows in events.items()]
    counts += [f"{len(refused):,} rejected", f"{np.count_nonzero(batch.rows['reason'] == IGNORED):,} ignored"]
    yield f"Topic {topic.name}, latest {len(topic.records):,} records: {', '.join(counts)}"
    for rows in events.values():
        yield from (f"  {describe(batch, row, classes)}" for row in rows[-_SHOWN:].tolist())
    for row in refused[-1:].tolist():
        yield f"  {describe(batch, row, classes)}"
        yield f"    {batch.notes[row].excerpt}"


def _join_lines(join: Join) -> Iterator[str]:
    found = share(len(join.delays), join.labels, "labels")
    yield f"Join, source {join.source}: {found} find a prediction ({len(join.delays) / join.labels:.1%})"
    if join.delays:
        median, longest = Duration(statistics.median(join.delays)), Duration(max(join.delays))
        yield f"  {'delay':15} median {median.roughly()}, longest {longest.roughly()}"
    yield from (f"  {side:15} {ids or 'none'}" for side, ids in join.examples.items())
