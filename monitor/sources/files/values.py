"""From a chunk's cells to times, lists and probabilities."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.events import validation
from monitor.events.batch import Event
from monitor.events.faults import Faults, brief
from monitor.events.grouping import factorize
from monitor.events.times import UNITS, TimeReader, in_range
from monitor.records import Floats, Ints, Records
from monitor.sources.files.chunk import Chunk
from monitor.sources.files.numbers import ABSENT, NumberReader, Numbers

SPREADSHEET = "spreadsheet"
_SPREADSHEET_ZERO = np.datetime64("1899-12-30", "ms")
_MEMBERS = msgspec.json.Decoder(list[str | float | bool])
_PROBABILITIES = msgspec.json.Decoder(dict[str, float | None] | list[float] | float, strict=False)


class Probabilities(NamedTuple):
    codes: Ints  # each row's listing
    listings: list[tuple[str, ...]]
    values: Floats  # every row's, end to end


def store_numbers(rows: Records[Event], field: str, numbers: Numbers, faults: Faults) -> None:
    refuse_words(field, numbers, faults)
    validation.set_numbers(rows, field, numbers.values, numbers.present, faults)


def refuse_words(field: str, numbers: Numbers, faults: Faults) -> None:
    for row, word in numbers.words.items():
        if word not in ABSENT:
            faults.add(row, "wrong_type", f"`{field}` must be a number, not {brief(word)}")


def read_times(chunk: Chunk, field: str, settings: Settings, reader: NumberReader, faults: Faults) -> Floats:
    """Epoch seconds: NaN where a time is absent or refused."""
    if field not in chunk:
        return np.full(chunk.count, np.nan)
    time_format = settings.replay.time_format
    times, own = TimeReader(settings.timezone, None if time_format == SPREADSHEET else time_format), Faults()
    seconds, present = np.full(chunk.count, np.nan), np.zeros(chunk.count, bool)
    words: dict[int, str] = {}
    if instant := chunk.instant(field, settings.timezone):
        (column,) = chunk.fetch([instant])
        seconds, present = np.ma.filled(column, np.nan), ~np.ma.getmaskarray(column)
    elif time_format == SPREADSHEET:
        ((days, _, words),) = reader.read(chunk, [field])
        words = words | _dates(days)
    elif time_format is None or time_format in UNITS:
        ((numbers, present, words),) = reader.read(chunk, [field])
        seconds = times.from_numbers(numbers)
    else:
        words = dict(enumerate(chunk.texts(field)))
    impossible = present & ~in_range(seconds)
    faults.add_all(impossible, "bad_time", lambda _: f"`{field}` is no time between the years 1000 and 9998")
    seconds[impossible] = np.nan
    rows = [row for row, word in words.items() if word not in ABSENT]
    if rows:
        seconds[rows] = times.read([words[row] for row in rows], own, field)
    for at, (reason, message) in own.found.items():
        if "ambiguous" in message:
            raise MonitorError(f"{chunk.locate(rows[at])[1]}: {message} (`--time-format`)")
        faults.add(rows[at], reason, message)
    return seconds


def _dates(days: Floats) -> dict[int, str]:
    """A spreadsheet's day numbers as local times, by row."""
    rows = np.flatnonzero(~np.isnan(days))
    offsets = np.rint(days[rows].clip(-1e7, 1e7) * 86_400_000).astype("timedelta64[ms]")
    return dict(zip(rows.tolist(), (_SPREADSHEET_ZERO + offsets).astype(str).tolist(), strict=True))


def read_list(text: str) -> list[str | float] | None:
    """A JSON list of classes, or None if the text is something else."""
    try:
        return list(_MEMBERS.decode(text))
    except (msgspec.DecodeError, RecursionError):
        return None


def read_served_sets(texts: list[str], faults: Faults) -> list[list[str | float] | None]:
    """`["a", "b"]`, or `a|b`."""
    codes, distinct = factorize(texts)
    sets: list[list[str | float] | None] = [
        read_list(text) if text[:1] in "[{" else list(map(str.strip, text.split("|"))) for text in distinct
    ]
    unread = np.array([bool(text) and members is None for text, members in zip(distinct, sets, strict=True)])
    faults.add_all(
        unread[codes],
        "wrong_type",
        lambda row: f'`served_set` must look like ["a", "b"] or a|b, not {brief(texts[row])}',
    )
    return [sets[code] for code in codes.tolist()]


def probabilities_from_columns(columns: dict[str, Numbers], faults: Faults) -> Probabilities:
    """A column for each class. A row lists the classes whose cells it fills."""
    for name, numbers in columns.items():
        refuse_words(f"probabilities.{name}", numbers, faults)
    values = np.column_stack([numbers.values for numbers in columns.values()])
    present = np.column_stack([numbers.present for numbers in columns.values()])
    if present.all():
        return Probabilities(np.zeros(len(values), np.int64), [tuple(columns)], values.ravel())
    codes, patterns = factorize(map(bytes, present))
    return Probabilities(
        codes, [tuple(itertools.compress(columns, each)) for each in patterns], values[present]
    )


def probabilities_from_texts(texts: list[str], classes: Sequence[str], faults: Faults) -> Probabilities:
    """One column of JSON: objects, or with `classes` lists or single numbers."""
    tables = [_table(row, text, classes, faults) for row, text in enumerate(texts)]
    codes, listings = factorize(map(tuple, tables))
    values = np.fromiter(itertools.chain.from_iterable(map(dict.values, tables)), np.float64)
    return Probabilities(codes, listings, values)


def _table(row: int, text: str, classes: Sequence[str], faults: Faults) -> dict[str, float]:
    if text in ABSENT:
        return {}
    try:
        given = _PROBABILITIES.decode(text)
    except (msgspec.DecodeError, RecursionError):
        faults.add(row, "wrong_type", f"`probabilities` must give each class a number, not {brief(text)}")
        return {}
    if isinstance(given, dict):
        # A Parquet struct has every class in every row, null where the row has none.
        return {name: value for name, value in given.items() if value is not None}
    values = given if isinstance(given, list) else [1 - given, given]
    if len(values) == len(classes):
        return dict(zip(classes, values, strict=True))
    faults.add(
        row,
        "wrong_type",
        f"`probabilities` is for {len(values)} classes, but `replay.classes` names {len(classes)}",
    )
    return {}
