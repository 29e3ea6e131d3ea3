"""Open a file of any supported kind, and give its rows in chunks."""

import contextlib
import functools
import glob
import gzip
import io
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import duckdb

from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.events.batch import Fault
from monitor.sources.files.chunk import Chunk, connect, fill, literal, pointer
from monitor.sources.files.delimited import read_delimited
from monitor.sources.files.layout import Column, Layout
from monitor.sources.files.lines import NOT_TEXT, LineReader, Lines, is_text

PARQUET_ROWS = 2**16
_PARQUET_CELLS = 2**21
_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"
_OUR_COPY = re.compile(r""" ['"][^'"]*/linked\.parquet['"]""")  # a name that would mean nothing to the user
_UNSUPPORTED = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh9": "compressed with bzip2",
}


def read_chunks(path: Path, layout: Layout, settings: Settings) -> Iterator[Chunk]:
    """The kind of file is told by its first bytes, so it may have any name, or be a pipe."""
    try:
        with path.open("rb") as raw, tempfile.TemporaryDirectory(prefix="conformal-monitor-") as folder:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
            start, scratch = stream.peek(8), Path(folder)
            for mark, kind in _UNSUPPORTED.items():
                if start.startswith(mark):
                    raise MonitorError(f"{path} is {kind}: save it as CSV, JSON Lines or Parquet")
            if not start.startswith(_PARQUET):
                text = io.TextIOWrapper(stream, settings.replay.encoding, "surrogateescape")
                reader = LineReader(text, layout.file, settings.limits.message_bytes)
                yield from _read_text(reader, scratch, layout, functools.partial(_share_read, raw))
            elif stream is raw and path.is_file():
                yield from _read_parquet(path.resolve(), scratch, layout)
            else:
                with (scratch / "plain.parquet").open("wb") as plain:
                    shutil.copyfileobj(stream, plain)
                yield from _read_parquet(Path(plain.name), scratch, layout)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise MonitorError(f"{path} is a damaged or cut-off gzip file: {error}") from None
    except UnicodeError:
        raise MonitorError(f"{path} {NOT_TEXT}") from None
    except OSError as error:
        raise MonitorError(f"cannot read {path}: {error.strerror}") from None
    except duckdb.Error as error:
        cause = _OUR_COPY.sub("", str(error).splitlines()[0])
        raise MonitorError(f"cannot read {path}: {cause}") from None


def _share_read(raw: IO[bytes]) -> float:
    size = os.fstat(raw.fileno()).st_size
    return raw.tell() / size if size and raw.seekable() else 0.0


def _read_text(
    reader: LineReader, scratch: Path, layout: Layout, done: Callable[[], float]
) -> Iterator[Chunk]:
    lines = reader.read()
    if not lines:
        raise MonitorError(f"{layout.file} is empty")
    starts = [text.lstrip()[:2] for text in lines.texts[:2]]
    if starts[0] in ("[", "[ ", "[{", "{"):
        raise MonitorError(
            f"{layout.file} is one JSON document, not JSON Lines: write an object on each line "
            "(`jq -c '.[]'` does that to an array)"
        )
    with contextlib.closing(connect(scratch)) as database:
        if not any(start.startswith("{") for start in starts):
            yield from read_delimited(database, scratch, reader, lines, layout, done)
            return
        while lines:
            yield _json_chunk(database, scratch / "block.jsonl", lines, layout, done())
            lines = reader.read()


def _json_chunk(
    database: duckdb.DuckDBPyConnection, path: Path, lines: Lines, layout: Layout, done: float
) -> Chunk:
    lines.save(path)
    database.execute(
        """CREATE OR REPLACE TABLE objects AS SELECT json, coalesce(starts_with(json, '{'), false) AS sound
        FROM read_json_objects(?, format = 'newline_delimited', ignore_errors = true,
            hive_partitioning = false)""",
        [glob.escape(str(path))],
    )
    sound = database.execute("SELECT sound FROM objects").fetchnumpy()["sound"]
    if len(sound) != len(lines):
        raise MonitorError(f"{layout.file} cannot be read as JSON Lines from line {lines.numbers[0]} on")
    listings = database.execute(
        "SELECT DISTINCT json_keys(json) FROM objects WHERE sound ORDER BY 1"
    ).fetchall()
    names = list(dict.fromkeys(name for (listing,) in listings for name in listing))
    columns = layout.match(names)
    paths = [pointer((names[column.position], *column.inside)) for column in columns.values()]
    source = "(SELECT json_extract(json, ?) AS found FROM objects WHERE sound)"
    fill(database, [_json_text(f"found[{at + 1}]") for at in range(len(paths))], source, [paths or ["/"]])
    broken = [
        Fault(
            f"the line {'is not a JSON object' if is_text(lines.texts[at]) else NOT_TEXT}",
            *lines.locate(layout.file, at),
        )
        for at in (~sound).nonzero()[0].tolist()
    ]
    places = sound.nonzero()[0]
    return Chunk(
        database, list(columns), lambda row: lines.locate(layout.file, places[row]), done, broken, "", False
    )


def _json_text(value: str) -> str:
    """SQL for a JSON value as text, where the number 42.0 is "42" and the string "42.0" stays as it is."""
    return f"""CASE WHEN starts_with({value}, '"') THEN ({value} ->> '$')
        WHEN ends_with({value}, '.0') THEN left({value}, -2) ELSE nullif({value}::TEXT, 'null') END"""


def _read_parquet(path: Path, scratch: Path, layout: Layout) -> Iterator[Chunk]:
    # DuckDB takes a path as a pattern, so it gets one of ours.
    link = scratch / "linked.parquet"
    link.symlink_to(path)
    pattern = literal(glob.escape(str(link)))
    source = f"read_parquet({pattern}, hive_partitioning = false, binary_as_string = true)"
    with contextlib.closing(connect(scratch, path)) as database:
        names = [each[0] for each in database.execute(f"FROM {source} LIMIT 0").description]
        total = database.execute(f"SELECT count(*) FROM {source}").fetchall()[0][0]
        columns = layout.match(names)
        cells = [_parquet_cell(names, column) for column in columns.values()]
        if "file_row_number" in names:
            raise MonitorError(f"{layout.file} has a column `file_row_number`, a name that DuckDB needs")
        # Counted from the metadata, because one cell may be a list of thousands.
        ((values,),) = database.execute(f"SELECT sum(num_values) FROM parquet_metadata({pattern})").fetchall()
        step = min(PARQUET_ROWS, max(_PARQUET_CELLS * total // (values or 1), 1))
        for start in range(0, max(total, 1), step):
            rows = f"{source} WHERE file_row_number >= {start} AND file_row_number < {start + step}"
            fill(database, cells, rows, [])
            locate = functools.partial(_locate_row, layout.file, start)
            yield Chunk(database, list(columns), locate, min((start + step) / max(total, 1), 1.0))


def _parquet_cell(names: list[str], column: Column) -> str:
    cell = '"' + names[column.position].replace('"', '""') + '"'
    return f"to_json({cell}) ->> {literal(pointer(column.inside))}" if column.inside else cell


def _locate_row(file: str, start: int, row: int) -> tuple[str, str]:
    return "", f"{file} row {start + row + 1}"
