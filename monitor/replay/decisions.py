"""The `--decisions` file: what each prediction was given, and whether that covered its label."""

import contextlib
import csv
import functools
import json
import math
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.engine.engine import Engine, Result
from monitor.events.batch import Batch
from monitor.records import Floats, Ints
from monitor.replay.tally import issued
from monitor.sources.files.chunk import connect
from monitor.stats.steps import COVERED, ISSUE, MISSED, NOT_JUDGED, SCORE

COLUMNS = ("id", "q_hat", "lower", "upper", "set", "covered")
_NAMES = ("model", "version", "segment")  # further columns, each written only if it tells rows apart
_VERDICTS = {NOT_JUDGED: "", MISSED: "0", COVERED: "1"}
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r\n])")  # noqa: RUF001
_SLICE = 2**20


class _Part(msgspec.Struct, array_like=True):
    """The decisions of one batch, by column."""

    ids: list[str]
    numbers: list[list[float | None]]
    sets: list[str]
    contexts: list[int]
    names: list[tuple[str, str, str]]


class Decisions:
    """A label may come any time after its prediction, so both wait on disk and are joined at the end."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._sizes: list[int] = []
        self._count = 0
        self._distinct: list[set[str]] = [set() for _ in _NAMES]
        self._database = connect(scratch, memory="256MB")
        for table in ("issues", "scores"):
            self._database.execute(f"CREATE TABLE {table} (key BIGINT, time DOUBLE, value BIGINT)")

    def close(self) -> None:
        self._database.close()

    def add(self, batch: Batch, result: Result, engine: Engine) -> None:
        scores = np.flatnonzero(result.steps["action"] == SCORE)
        self._insert("scores", result, scores, issued(result, "adaptive", scores))
        issues = np.flatnonzero(result.steps["action"] == ISSUE)
        if not len(issues):
            return
        self._insert("issues", result, issues, self._count + np.arange(len(issues)))
        self._count += len(issues)
        events = result.steps["event"][issues]
        contexts = batch.rows["context"][events]
        names = [(context.model, context.version, context.segment) for context in batch.contexts]
        for used in np.unique(contexts).tolist():
            for seen, name in zip(self._distinct, names[used], strict=True):
                if len(seen) < 2:
                    seen.add(name)
        part = _Part(
            batch.notes[events].tolist(),
            [_blanked(issued(result, field, issues)) for field in ("threshold", "lower", "upper")],
            list(map(_set_text, engine.sets(result.steps[issues]))),
            contexts.tolist(),
            names,
        )
        with (self._scratch / "parts").open("ab") as spool:
            self._sizes.append(spool.write(msgspec.msgpack.encode(part)))

    def write(self, path: Path) -> None:
        shown = [at for at, seen in enumerate(self._distinct) if len(seen) > 1]
        verdicts, start = self._verdicts(), 0
        with path.open("w", encoding="utf-8", newline="") as out:
            writer = csv.writer(out)
            writer.writerow([*COLUMNS, *(_NAMES[at] for at in shown)])
            for part in self._parts():
                covered = map(_VERDICTS.get, verdicts[start : start + len(part.ids)].tolist())
                names = [[inert(each[at]) for each in part.names] for at in shown]
                further = [map(column.__getitem__, part.contexts) for column in names]
                writer.writerows(
                    zip(map(inert, part.ids), *part.numbers, part.sets, covered, *further, strict=True)
                )
                start += len(part.ids)

    def _insert(self, table: str, result: Result, steps: Ints, values: Ints) -> None:
        if len(steps):
            columns = {
                "key": result.steps["key"][steps],
                "time": result.steps["time"][steps],
                "value": values,
            }
            self._database.register("arrived", columns)
            self._database.execute(f"INSERT INTO {table} FROM arrived")

    def _verdicts(self) -> NDArray[np.int8]:
        verdicts = np.memmap(self._scratch / "verdicts", np.int8, "w+", shape=max(self._count, 1))
        self._database.execute("SET preserve_insertion_order = false")
        ((count,),) = self._database.execute(
            """CREATE TABLE pairs AS SELECT issues.value AS place, scores.value::TINYINT AS verdict
            FROM issues JOIN scores USING (key, time)"""
        ).fetchall()
        for start in range(0, count, _SLICE):
            query = f"FROM pairs WHERE rowid >= {start} AND rowid < {start + _SLICE}"
            pairs = self._database.execute(query).fetchnumpy()
            verdicts[pairs["place"]] = pairs["verdict"]
        return verdicts

    def _parts(self) -> Iterator[_Part]:
        with (self._scratch / "parts").open("a+b") as spool:
            spool.seek(0)
            for size in self._sizes:
                yield msgspec.msgpack.decode(spool.read(size), type=_Part)


@contextlib.contextmanager
def open_decisions() -> Iterator[Decisions]:
    with (
        tempfile.TemporaryDirectory(prefix="conformal-monitor-") as folder,
        contextlib.closing(Decisions(Path(folder))) as decisions,
    ):
        yield decisions


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def _blanked(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


@functools.lru_cache(1024)
def _set_text(classes: tuple[str, ...] | None) -> str:
    return "" if classes is None else json.dumps(classes, ensure_ascii=False, separators=(",", ":"))
