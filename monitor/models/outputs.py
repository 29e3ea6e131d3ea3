"""What a model says about one input, under the field names of a prediction event."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TypedDict

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from monitor.errors import MonitorError


class Output(TypedDict, total=False):
    """A plain dict. With an `id` added, it is a prediction event."""

    prediction: float
    std: float
    lower: float
    upper: float
    probabilities: dict[str, float]
    weight: float
    served_lower: float
    served_upper: float
    served_set: list[str]


def checked(output: Output) -> Output:
    """Callers are apt to pass what their model returned."""
    if not isinstance(output, Mapping):
        kind = type(output).__name__
        raise MonitorError(
            f'an output is a dict such as {{"prediction": 3.5}}, as adapters give, not a {kind}'
        )
    return output


def outputs(**columns: ArrayLike) -> list[Output]:
    """One output for each row of these numeric columns."""
    arrays = [np.asarray(column, float) for column in columns.values()]
    if any(array.size != len(array) for array in arrays):
        raise MonitorError("the model predicts several targets: monitor each as a model of its own")
    rows = zip(*(array.ravel().tolist() for array in arrays), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]  # type: ignore[misc]


def write_calibration_file(
    path: str | Path,
    predictions: Sequence[Output],
    labels: Iterable[object],
    fields: Mapping[str, Iterable[object]] | None = None,
) -> None:
    """Write held-out predictions and their labels as a CSV file, for `calibration_file` or `replay`.

    `fields` are further columns, such as a segment field, `weight` or `time`. Rows count in the order given.
    """
    count = len(predictions)
    given = {"id": range(count), "time": range(count), "label": labels, **(fields or {})}
    columns: dict[str, list[object]] = {name: list(values) for name, values in given.items()}
    columns.setdefault("label_time", columns["time"])
    for name, values in columns.items():
        if len(values) != count:
            raise MonitorError(f"there are {count} predictions but {len(values)} values of `{name}`")
    rows = [_flat(checked(output)) for output in predictions]
    names = dict.fromkeys(name for row in rows for name in row)
    # An online classifier gives no probability to a class that it has not met yet.
    unmet = {name: 0.0 for name in names if name.startswith("p_")}
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys([*columns, *names])))
        writer.writeheader()
        for row, *values in zip(rows, *columns.values(), strict=True):
            writer.writerow(unmet | row | dict(zip(columns, map(_cell, values), strict=True)))


def _cell(value: object) -> object:
    """Several labels are a JSON list."""
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return msgspec.json.encode(value, enc_hook=plain).decode()
    return value


def _flat(output: Output) -> dict[str, object]:
    # What was served is no part of a score, so calibration has no use for it.
    row = {name: value for name, value in output.items() if not name.startswith(("served_", "probabilities"))}
    return row | {f"p_{name}": value for name, value in output.get("probabilities", {}).items()}


def plain(value: object) -> object:
    """For msgspec: what it cannot encode by itself, in a form that it can."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, datetime):  # a subclass, such as pandas has
        return value.isoformat()
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")
