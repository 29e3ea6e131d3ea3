"""CSV. DuckDB parses each block; one that does not give a row for each line is mended first."""

import csv
import functools
import glob
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

from monitor.errors import MonitorError
from monitor.events.batch import Fault
from monitor.sources.files.chunk import Chunk, fill, literal, pointer
from monitor.sources.files.layout import Column, Layout
from monitor.sources.files.lines import NOT_TEXT, LineReader, Lines, is_text

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50  # how far down the header may be
_SURELY_A_HEADER = 3  # known names on one line
_CHARACTERS_A_COLUMN = 2**15  # a query's fixed cost grows with the columns, so wide files take larger blocks
_LARGEST_BLOCK = 2**25


class _Header(NamedTuple):
    names: list[str]
    separator: str
    at: int


class _Mended(NamedTuple):
    rows: Lines  # written afresh, each under the number of its first line
    broken: list[Fault]
    unfinished: Lines  # a quoted value that runs on into the next block


def read_delimited(
    database: duckdb.DuckDBPyConnection,
    scratch: Path,
    reader: LineReader,
    lines: Lines,
    layout: Layout,
    done: Callable[[], float],
) -> Iterator[Chunk]:
    header = _find_header(lines, layout)
    columns = layout.match(header.names)
    load = functools.partial(_load, database, scratch / "block.csv", header, list(columns.values()))
    lines = lines.after(header.at + 1)
    while True:
        mended = _Mended(lines, [], Lines([], []))
        if load(lines) != len(lines):
            mended = _mend(lines, header, columns, layout.file, last=reader.ended)
            if load(mended.rows) != len(mended.rows):
                raise MonitorError(f"{layout.file} cannot be read as CSV from line {lines.numbers[0]} on")
        locate = functools.partial(mended.rows.locate, layout.file)
        yield Chunk(database, list(columns), locate, done(), mended.broken, header.separator)
        lines = mended.unfinished + reader.read(min(len(header.names) * _CHARACTERS_A_COLUMN, _LARGEST_BLOCK))
        if not lines:
            return


def _find_header(lines: Lines, layout: Layout) -> _Header:
    """The first line, and the separator, that give the most known names: titles may stand above it."""
    header, most = _Header([], ",", 0), -1
    for at, text in enumerate(lines.texts[:_TITLE_LINES]):
        choices = [_Header(_split(text, separator), separator, at) for separator in _SEPARATORS]
        best = max(choices, key=lambda each: (layout.recognises(each.names), len(each.names)))
        if (known := layout.recognises(best.names)) > most:
            header, most = best, known
        if most >= _SURELY_A_HEADER:
            break
    text = lines.texts[header.at]
    if "\0" in text or not is_text(text):
        raise MonitorError(f"{layout.file} line {lines.numbers[header.at]} {NOT_TEXT}")
    return header


def _split(text: str, separator: str) -> list[str]:
    try:
        return [name.strip() for name in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _load(
    database: duckdb.DuckDBPyConnection, path: Path, header: _Header, columns: Sequence[Column], lines: Lines
) -> int:
    """Fill the table of cells, and count the rows that could be parsed."""
    lines.save(path)
    types = ", ".join(f"f{position}: 'VARCHAR'" for position in range(max(len(header.names), 1)))
    size = path.stat().st_size + 1024
    source = f"""read_csv(?, auto_detect = false, header = false, columns = {{{types}}}, delim = ?,
        quote = '"', escape = '"', new_line = '\\n', ignore_errors = true, hive_partitioning = false,
        max_line_size = {size}, buffer_size = {size})"""
    fill(database, list(map(_cell, columns)), source, [glob.escape(str(path)), header.separator])
    count: int = database.execute("SELECT count(*) FROM cells").fetchall()[0][0]
    return count


def _cell(column: Column) -> str:
    cell = f"f{column.position}"
    return f"TRY_CAST({cell} AS JSON) ->> {literal(pointer(column.inside))}" if column.inside else cell


def _mend(lines: Lines, header: _Header, columns: dict[str, Column], file: str, *, last: bool) -> _Mended:
    """A bad record costs its first line only, so that a stray quote cannot swallow the rows after it."""
    texts: list[str] = []
    numbers, broken = [], []
    width, at = len(header.names), 0
    while at < len(lines):
        start = at
        rest = (lines.texts[line] + "\n" for line in range(at, len(lines)))
        records = csv.reader(rest, delimiter=header.separator, skipinitialspace=True, strict=True)
        try:
            for record in records:
                if problem := _problem(record, lines.texts[at], header, columns):
                    break
                texts.append(_written([*record, *[""] * (width - len(record))][:width], header.separator))
                numbers.append(lines.numbers[at])
                at = start + records.line_num
            else:
                break
        except csv.Error as error:
            if not last and start + records.line_num == len(lines) and "end of data" in str(error):
                break
            problem = "has a quote that is not closed, or text after a closing quote"
        broken.append(Fault(f"the line {problem}", *lines.locate(file, at)))
        at += 1
    return _Mended(Lines(texts, numbers), broken, lines.after(at))


def _problem(record: list[str], text: str, header: _Header, columns: dict[str, Column]) -> str:
    width = len(header.names)
    if any(header.names[len(record) :]) or any(map(str.strip, record[width:])):
        return f"has {len(record)} fields where the header has {width}"
    if not text.isascii() and not all(is_text(record[column.position]) for column in columns.values()):
        return NOT_TEXT
    return ""


def _written(record: list[str], separator: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator="\n").writerow(record)
    return buffer.getvalue()[:-1].encode(errors="replace").decode()
