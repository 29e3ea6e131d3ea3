"""A few thousand rows of any file, held in DuckDB and read a column at a time."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from monitor.events.batch import Fault, hash_text

_WHOLE = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"}
_FRACTIONAL = {"FLOAT", "DOUBLE", "DECIMAL"}


def connect(scratch: Path, *paths: Path, memory: str = "1GB") -> duckdb.DuckDBPyConnection:
    """A database that reaches `scratch` and `paths` only: no other file, no network, no extension."""
    database = duckdb.connect(
        config={
            "threads": 1,
            "memory_limit": memory,
            "temp_directory": str(scratch / "spill"),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    database.execute("SET allowed_directories = ?", [[str(scratch)]])
    if paths:
        database.execute("SET allowed_paths = ?", [[str(path) for path in paths]])
    database.execute("SET enable_external_access = false")
    return database


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def pointer(keys: Sequence[str]) -> str:
    """The JSON pointer to a nested value."""
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


@dataclass
class Chunk:
    """The table `cells`, whose columns are the fields that the file has. It lasts until the next chunk."""

    database: duckdb.DuckDBPyConnection
    fields: list[str]
    locate: Callable[[int], tuple[str, str]]  # a row's excerpt and origin
    done: float  # the share of the file that has been read
    broken: list[Fault] = field(default_factory=list)  # lines that gave no row
    separator: str = ""  # of a CSV file
    all_columns: bool = True  # false where a later chunk may have more

    def __post_init__(self) -> None:
        described = self.database.execute("FROM cells LIMIT 0").description
        self._types = {name: str(each[1]) for name, each in zip(self.fields, described, strict=False)}
        self._cells = {name: f"c{position}" for position, name in enumerate(self.fields)}
        self.count: int = self.database.execute("SELECT count(*) FROM cells").fetchall()[0][0]

    def __contains__(self, name: str) -> bool:
        return name in self._cells

    def fetch(self, expressions: Sequence[str], where: str = "true") -> list[NDArray[Any]]:
        listed = ", ".join(f"{expression} AS e{at}" for at, expression in enumerate(expressions))
        return list(self.database.execute(f"SELECT {listed} FROM cells WHERE {where}").fetchnumpy().values())

    def texts(self, name: str) -> list[str]:
        """A field's values, with "" for those that are absent."""
        if name not in self:
            return [""] * self.count
        values: list[str] = self.fetch([self.text(name)])[0].tolist()
        return list(map(str.strip, values)) if self.separator else values

    def names(self, name: str) -> list[str]:
        """The same, for what people type: in CSV, an accent is one name however it was composed."""
        texts = self.texts(name)
        if self.separator and not "".join(texts).isascii():
            return [unicodedata.normalize("NFC", text) for text in texts]
        return texts

    def hashes(self) -> NDArray[np.int64]:
        """A hash of each row, whatever the order of the file's columns, and whichever it leaves empty."""
        names = [name for name in self.fields if name not in ("id", "time")]  # rows that tie share these
        nothing, *columns = self.fetch(["hash(NULL)", *(f"hash({self._cells[name]})" for name in names)])
        total = np.zeros(self.count, np.uint64)
        for name, column in zip(names, columns, strict=True):
            total += (column - nothing) * np.uint64(hash_text(name) % 2**64 | 1)
        return total.view(np.int64)

    def cell(self, name: str) -> str:
        return self._cells[name]

    def text(self, name: str) -> str:
        """SQL for a field as text. Lists and objects are JSON, and 42.0 is "42", as in a message."""
        cell, kind = self._cells[name], self._kind(name)
        if kind in _FRACTIONAL:
            whole = f"{cell} = trunc({cell}) AND abs({cell}) < 1e38"
            cell = f"if({whole}, {cell}::HUGEINT::TEXT, if(isnan({cell}), NULL, {cell}::TEXT))"
        elif kind in ("STRUCT", "MAP", "LIST"):
            cell = f"to_json({cell})"
        return f"coalesce(({cell})::TEXT, '')"

    def number(self, name: str) -> str:
        """SQL for a field as a number, or NULL."""
        cell, kind = self._cells[name], self._kind(name)
        if kind == "VARCHAR" or kind in _FRACTIONAL or kind.removeprefix("U") in _WHOLE:
            return f"TRY_CAST({cell} AS DOUBLE)"
        return "NULL::DOUBLE"

    def instant(self, name: str, zone: str) -> str | None:
        """SQL for a field in epoch seconds, if the file gives it the type of a time."""
        cell, kind = self._cells[name], self._kind(name)
        if not kind.startswith(("TIMESTAMP", "DATE")):
            return None
        if "ZONE" not in kind and "TZ" not in kind and zone != "UTC":
            cell = f"timezone({literal(zone)}, {cell}::TIMESTAMP)"
        return f"epoch({cell})"

    def _kind(self, name: str) -> str:
        return "LIST" if self._types[name].endswith("]") else self._types[name].partition("(")[0]


def fill(
    database: duckdb.DuckDBPyConnection, cells: Sequence[str], source: str, values: Sequence[object]
) -> None:
    """Make the table that a `Chunk` reads."""
    listed = ", ".join(f"{cell} AS c{position}" for position, cell in enumerate(cells)) or "NULL"
    database.execute(f"CREATE OR REPLACE TABLE cells AS SELECT {listed} FROM {source}", values)
