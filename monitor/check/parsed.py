"""An event as the monitor understood it, in one line."""

import json
import math
from datetime import UTC, datetime

from monitor.events.batch import KINDS, LABEL, REASONS, Batch, Event, Fault, class_token
from monitor.events.validation import PREDICTION_NUMBERS

_CLASSES_SHOWN = 5


def describe(batch: Batch, position: int, classes: dict[int, str]) -> str:
    """`classes` gives the names of class tokens, since a batch does not keep a label's text."""
    row, note = batch.rows[position], batch.notes[position]
    if isinstance(note, Fault):
        return "ignored" if REASONS[row.reason] == "ignored" else f"{REASONS[row.reason]}: {note.message}"
    context = batch.contexts[row.context]
    names = {"id": note, "model": context.model, "version": context.version, "segment": context.segment}
    fields = {name: json.dumps(text, ensure_ascii=False) for name, text in names.items() if text}
    fields["time"] = moment(row.time)
    numbers = {"label": "prediction", "score": "score"} if row.kind == LABEL else PREDICTION_NUMBERS
    values = {name: getattr(row, column) for name, column in numbers.items()}
    fields |= {name: f"{value:.15g}" for name, value in values.items() if not math.isnan(value)}
    if context.classes:
        fields["probabilities"] = _likeliest(batch, row, context.classes)
    if row.token_count >= 0:
        tokens = batch.tokens[row.tokens_at : row.tokens_at + row.token_count].tolist()
        members = sorted(_class(token, classes) for token in tokens)
        fields["label" if row.kind == LABEL else "served_set"] = f"[{_some(members)}]"
    elif row.kind == LABEL and "label" not in fields and "score" not in fields:
        fields["label"] = _class(row.token, classes)
    return " ".join([KINDS[row.kind], *(f"{name}={value}" for name, value in fields.items())])


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _likeliest(batch: Batch, row: Event, names: tuple[str, ...]) -> str:
    values = batch.probabilities[row.probabilities_at :][: len(names)].tolist()
    ranked = sorted(zip(names, values, strict=True), key=lambda pair: -pair[1])
    return "{" + _some([f"{name}: {value:.4g}" for name, value in ranked]) + "}"


def _class(token: int, classes: dict[int, str]) -> str:
    return classes.get(token, "(a class that no prediction lists)")


def _some(items: list[str]) -> str:
    more = [f"and {len(items) - _CLASSES_SHOWN:,} more"] if len(items) > _CLASSES_SHOWN else []
    return ", ".join(items[:_CLASSES_SHOWN] + more)


def class_names(batch: Batch) -> dict[int, str]:
    names = {name for context in batch.contexts for name in context.classes}
    return {class_token(name): name for name in sorted(names)}
