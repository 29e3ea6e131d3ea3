"""One replay, from its files to its outputs."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from monitor.config.settings import Settings
from monitor.engine.scratch import ScratchEngine, scratch_engine
from monitor.engine.warmup import is_cold, warm_up
from monitor.errors import MonitorError
from monitor.events.batch import Batch, empty_batch
from monitor.export.history import History
from monitor.replay.decisions import open_decisions
from monitor.replay.notes import notes_on
from monitor.replay.summary import Summary, summarise
from monitor.replay.tally import Tally
from monitor.sources.files import FileEvents, read_warm_starts
from monitor.sources.files.tables import Progress
from monitor.text import file_name

SAMPLES = 600  # of the gauges, for a report's charts


class Files(NamedTuple):
    predictions: Path
    labels: Path | None = None
    decisions: Path | None = None
    report: Path | None = None


def replay(files: Files, settings: Settings, progress: Progress = lambda *_: None) -> Summary:
    _check_outputs(files)
    try:
        return _replay(files, settings, progress)
    except OSError as error:
        place = error.filename or "an output, or the temporary folder (`TMPDIR`)"
        raise MonitorError(f"cannot write {place}: {error.strerror}") from None


def _replay(files: Files, settings: Settings, progress: Progress) -> Summary:
    tally, history, done = Tally(), History(), 0
    with (
        FileEvents(files.predictions, settings, files.labels, progress) as events,
        scratch_engine(settings, read_warm_starts(settings)) as engine,
        open_decisions() if files.decisions else contextlib.nullcontext() as decisions,
    ):
        every = -(-len(events) // SAMPLES) if files.report else 0
        if is_cold():
            progress("Compiling, on the first run only", None)
            warm_up()  # on two cores, where the first batch would use one
        progress("Replaying", 0.0)
        for batch in _batches(events, engine, every):
            result = engine.process(batch)
            tally.add(batch, result)
            if decisions:
                decisions.add(batch, result, engine)
            done += len(batch)
            if every and not engine.sweeping and (done % every == 0 or done == len(events)):
                history.add(engine.snapshot())
            progress("Replaying", done / len(events))
        if not tally.accepted:
            raise _nothing_fits(files.predictions, tally)
        snapshot = engine.snapshot()
        tally.note_episodes(episode for episode in snapshot.episodes if episode.end is None)
        if decisions and files.decisions:
            progress(f"Writing {files.decisions.name}", None)
            decisions.write(files.decisions)
    if files.report:
        from monitor.export.page import report_html

        page = report_html(
            snapshot, history, tally.episodes, file_name(files.predictions.name), timed=events.timed
        )
        files.report.write_text(page, "utf-8")
    summary = summarise(snapshot, tally, timed=events.timed)
    summary.notes += notes_on(summary, snapshot, tally, events, settings)
    return summary


def _batches(events: FileEvents, engine: ScratchEngine, every: int) -> Iterator[Batch]:
    """The events, cut at each multiple of `every`; then empty batches until all that lapsed is counted."""
    done = 0
    for batch in events:
        if every:
            cuts = range(every - done % every, len(batch), every)
            yield from (batch.take(slice(*ends)) for ends in zip([0, *cuts], [*cuts, None], strict=True))
        else:
            yield batch
        done += len(batch)
    while engine.sweeping:
        yield empty_batch()


def _nothing_fits(path: Path, tally: Tally) -> MonitorError:
    faults = (examples[0] for (kind, _), examples in tally.examples.items() if kind == "prediction")
    return MonitorError(f"no row of {path} fits its model: {'; '.join(fault.message for fault in faults)}")


def _check_outputs(files: Files) -> None:
    """Before the work, not after it."""
    taken = {path.resolve() for path in (files.predictions, files.labels) if path}
    for path in filter(None, (files.decisions, files.report)):
        if path.resolve() in taken:
            raise MonitorError(f"{path} is named twice, and would be overwritten")
        taken.add(path.resolve())
        if path.is_dir():
            raise MonitorError(f"cannot write {path}: it is a folder")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise MonitorError(f"cannot write {path}: its folder is missing, or you lack permission")
