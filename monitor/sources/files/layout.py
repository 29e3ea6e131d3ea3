"""Which of a file's columns holds which field."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.events.faults import brief
from monitor.events.validation import PREDICTION_NUMBERS
from monitor.text import file_name

PREDICTION_FIELDS = ("id", "time", "model", "version", *PREDICTION_NUMBERS, "probabilities", "served_set")
LABEL_FIELDS = ("label", "score", "label_time")
CLASS = "\0"  # marks the field of a probability column: no field of the user's can start with it

_SEPARATORS = re.compile(r"[\s_-]+")


class Column(NamedTuple):
    position: int
    inside: tuple[str, ...] = ()  # the keys that lead to a nested value


class Layout:
    """The names to look for in one file. A field may have several, the user's own first."""

    def __init__(self, path: Path, wanted: dict[str, list[str]], prefix: str | None = None) -> None:
        self.file, self._wanted = file_name(path), wanted
        loose = "[ _-]".join(map(re.escape, re.split("[ _-]", prefix or "")))
        self._prefix = re.compile(loose, re.IGNORECASE) if prefix else None
        self.names: dict[str, None] = {}  # every column met so far
        self.found: dict[str, str] = {}  # the name under which each field was met

    def recognises(self, names: Sequence[str]) -> int:
        """How many of these are names of fields: the mark of a header."""
        known = {_plain(name) for names in self._wanted.values() for name in names}
        return sum(_plain(name) in known or bool(self._class_of(name)) for name in names)

    def match(self, names: Sequence[str]) -> dict[str, Column]:
        self.names.update(dict.fromkeys(filter(None, names)))
        columns = {}
        for field, choices in self._wanted.items():
            for choice in choices:
                if column := self._find(choice, names):
                    columns[field], self.found[field] = column, choice
                    break
        taken = {column.position for column in columns.values()}
        classes = [(self._class_of(name), at) for at, name in enumerate(names) if at not in taken]
        for name, position in classes:
            if name and columns.setdefault(CLASS + name, Column(position)).position != position:
                raise self._twice(names[position])
            if name:
                self.found[CLASS + name] = names[position]
        return columns

    def lacks(self, what: str, remedy: str) -> MonitorError:
        shown = ", ".join(map(brief, list(self.names)[:30])) + (", ..." if len(self.names) > 30 else "")
        return MonitorError(f"{self.file} has no column {what}. Its columns are {shown}. {remedy}".strip())

    def _class_of(self, name: str) -> str:
        if self._prefix and (match := self._prefix.match(name)):
            return unicodedata.normalize("NFC", name[match.end() :])
        return ""

    def _find(self, choice: str, names: Sequence[str]) -> Column | None:
        plain = _plain(choice)
        hits = [at for at, name in enumerate(names) if name == choice]
        hits = hits or [at for at, name in enumerate(names) if _plain(name) == plain]
        if len(hits) > 1:
            raise self._twice(choice)
        if hits:
            return Column(hits[0])
        outer, *inside = choice.split(".")
        return Column(names.index(outer), tuple(inside)) if inside and outer in names else None

    def _twice(self, name: str) -> MonitorError:
        return MonitorError(f"{self.file} has two columns named {brief(name)}: rename or remove one")


def own_fields(settings: Settings) -> tuple[str, ...]:
    """The segment and identity fields of every model."""
    models = (settings.defaults, *settings.models.values())
    return tuple(dict.fromkeys(field for model in models for field in (*model.segment_by, *model.identity)))


def prediction_layout(path: Path, settings: Settings, *, labelled: bool) -> Layout:
    replay = settings.replay
    known = (*PREDICTION_FIELDS, *LABEL_FIELDS, *own_fields(settings))
    _check_fields("columns", replay.columns, known)
    fields = (*PREDICTION_FIELDS, *(LABEL_FIELDS if labelled else ()), *own_fields(settings))
    wanted = {field: _choices(field, replay.columns) for field in fields}
    return Layout(path, wanted, replay.probability_prefix)


def label_layout(path: Path, settings: Settings) -> Layout:
    """In a labels file, `time` is the label's time."""
    columns, own = settings.replay.columns, settings.replay.label_columns
    _check_fields("label_columns", own, ("id", "model", "time", *LABEL_FIELDS))
    wanted = {field: _choices(field, columns) for field in ("id", "model", *LABEL_FIELDS)}
    wanted["label_time"] += _choices("time", columns)
    wanted.update({"label_time" if field == "time" else field: [name] for field, name in own.items()})
    return Layout(path, wanted)


def _choices(field: str, columns: dict[str, str]) -> list[str]:
    # A column that was given to another field no longer stands for the field of its name.
    standard = [] if field in columns.values() else [field]
    return [columns[field], *standard] if field in columns else standard


def _check_fields(setting: str, columns: dict[str, str], known: Sequence[str]) -> None:
    for field in columns:
        if field not in known:
            raise MonitorError(
                f"`{field}` in `replay.{setting}` is no field. Write FIELD=COLUMN, "
                f"where the field is one of {', '.join(dict.fromkeys(known))}"
            )


def _plain(name: str) -> str:
    return _SEPARATORS.sub("_", name.strip().casefold())
