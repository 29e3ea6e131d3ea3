"""Numbers as people write them, with either decimal mark, and never by guessing which."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.errors import MonitorError
from monitor.records import Bools, Floats
from monitor.sources.files.chunk import Chunk, literal

# What R, pandas and databases write in an empty cell. NaN is not here: it is a number that went wrong.
ABSENT = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaT", "\\N"})

_OTHER = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f"  # many locales group thousands with one of these
_MINUS = "\u2212"
_FORMS = {
    mark: rf"\s*[+{_MINUS}-]?([1-9][0-9]{{0,2}}([{group}{_SPACES}][0-9]{{3}})+|[0-9]+)"
    rf"([{mark}][0-9]+)?([eE][+-]?[0-9]+)?\s*"
    for mark, group in _OTHER.items()
}
_AS_PYTHON = {mark: str.maketrans(mark + _MINUS, ".-", group + _SPACES) for mark, group in _OTHER.items()}


class Numbers(NamedTuple):
    values: Floats  # NaN where there is no number
    present: Bools
    words: dict[int, str]  # the cells, by row, that hold something else


class NumberReader:
    """Reads the numeric fields of one file."""

    def __init__(self, mark: str | None) -> None:
        self._mark = mark

    def settle(self, chunk: Chunk, fields: Sequence[str]) -> None:
        """Take the decimal mark from numbers that only one mark explains, such as 0.5 or 12,25."""
        fields = [name for name in fields if name in chunk]
        if self._mark or not chunk.separator or not fields:
            return
        # Where commas cannot be told from thousands, nor can points: semicolons are the sign of such a place.
        marks = ".," if chunk.separator == ";" else ","
        cells = ", ".join(map(chunk.cell, fields))
        point, comma = (f"regexp_full_match(cell, {literal(form)})" for form in _FORMS.values())
        points, commas, doubt = chunk.database.execute(
            f"""SELECT count(*) FILTER (point AND NOT comma), count(*) FILTER (comma AND NOT point),
                min((line, cell)) FILTER (point AND comma AND regexp_matches(cell, '[{marks}]'))
            FROM (SELECT *, {point} AS point, {comma} AS comma
                FROM (SELECT rowid AS line, unnest([{cells}]) AS cell FROM cells)
                WHERE contains(cell, '.') OR contains(cell, ','))"""
        ).fetchall()[0]
        if points != commas:
            self._mark = "." if points > commas else ","
        elif doubt:
            row, text = doubt
            raise MonitorError(
                f"{chunk.locate(row)[1]}: {text.strip()!r} is ambiguous: a fraction, or thousands? "
                "Give the decimal mark with `--decimal .` or `--decimal ,` (`replay.decimal`)"
            )

    def read(self, chunk: Chunk, fields: Sequence[str]) -> list[Numbers]:
        mark = (self._mark or ".") if chunk.separator else None
        casts = [chunk.number(field) for field in fields]
        if mark == ",":
            casts = [
                f"CASE WHEN NOT contains({cell}, '.') THEN TRY_CAST(replace({cell}, ',', '.') AS DOUBLE) END"
                for cell in map(chunk.cell, fields)
            ]
        columns = chunk.fetch(casts) if fields else []
        return [
            _completed(chunk, field, cast, column, mark)
            for field, cast, column in zip(fields, casts, columns, strict=True)
        ]


def _completed(chunk: Chunk, field: str, cast: str, column: Floats, mark: str | None) -> Numbers:
    """Look again at the cells that a plain cast could not read."""
    numbers = Numbers(np.ma.filled(column, np.nan), ~np.ma.getmaskarray(column), {})
    if numbers.present.all():
        return numbers
    rows, cells = chunk.fetch(["rowid", chunk.text(field)], f"{cast} IS NULL AND {chunk.text(field)} <> ''")
    texts = list(map(str.strip, cells.tolist())) if mark else cells.tolist()
    numbers.words.update(zip(rows.tolist(), texts, strict=True))
    if mark and not set("".join(texts)).isdisjoint(_OTHER[mark] + _SPACES + _MINUS):
        for row, text in list(numbers.words.items()):
            if re.fullmatch(_FORMS[mark], text):
                numbers.values[row] = float(text.translate(_AS_PYTHON[mark]))
                numbers.present[row] = True
                del numbers.words[row]
    return numbers
