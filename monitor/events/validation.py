"""The rules that an event's values obey, whatever it was read from. Checks take whole columns."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from monitor.config.inputs import Limits
from monitor.events.batch import NO_LABEL, Event, class_number, class_token, hash_ids, hash_text
from monitor.events.faults import Faults, Refusal, brief
from monitor.records import Bools, Floats, Ints, Records

DEFAULT_MODEL = "default"
LARGEST = 1e100  # sums of squares of such numbers are still finite
# An event's numeric fields, and the column of `Event` that holds each.
PREDICTION_NUMBERS = {
    "prediction": "prediction",
    "std": "spread",
    "lower": "lower",
    "upper": "upper",
    "weight": "weight",
    "served_lower": "served_lower",
    "served_upper": "served_upper",
}
_COLUMNS = {**PREDICTION_NUMBERS, "score": "score", "label": "prediction"}
_NEVER_NEGATIVE = ("std", "weight")
_OPEN_ENDS = {"served_lower": -math.inf, "served_upper": math.inf}  # a served interval may be unbounded
_ROUNDING = 1e-6  # how far single precision may take a probability outside 0 to 1
_name_token = functools.lru_cache(20_000)(class_token)


def set_ids(rows: Records[Event], ids: Sequence[str], limits: Limits, faults: Faults) -> None:
    """Hash the ids into `rows`. An absent id is ""."""
    if not all(ids) or max(map(len, ids), default=0) > limits.id_length:
        for row, text in enumerate(ids):
            if not text:
                faults.add(row, "missing_field", "`id` is missing or empty")
            elif len(text) > limits.id_length:
                faults.add(row, "too_large", too_long("`id`", text, "id_length", limits.id_length))
    keys = hash_ids(ids)
    rows["key"], rows["key_high"] = keys[:, 0], keys[:, 1]


def set_numbers(
    rows: Records[Event], field: str, values: Floats, present: Bools | bool, faults: Faults
) -> None:
    """Check and store one numeric field. `present` tells a NaN that was sent from a number that was not."""
    least = 0.0 if field in _NEVER_NEGATIVE else -LARGEST
    sound = (values >= least) & (values <= LARGEST)
    if field in _OPEN_ENDS:
        sound |= values == _OPEN_ENDS[field]
    if np.count_nonzero(sound) < len(values):
        faults.add_all(present & ~sound, "bad_number", lambda row: _unsound(field, float(values[row])))
        values = np.where(sound, values, math.nan)
    rows[_COLUMNS[field]] = values


def check_served(rows: Records[Event], faults: Faults) -> None:
    lopsided = np.isnan(rows["served_lower"]) != np.isnan(rows["served_upper"])
    faults.add_all(lopsided, "missing_field", lambda _: "`served_lower` and `served_upper` come together")


def checked_probabilities(values: Floats, starts: Ints, faults: Faults) -> Floats:
    """All rows' probabilities end to end, where row i's begin at `starts[i]`, clipped to 0 to 1.

    They need not sum to one: a producer may send its top few classes, or a multi-label model's.
    """
    if not len(values) or (values.min() >= 0 and values.max() <= 1):
        return values
    places = np.flatnonzero(~((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)))
    owners, first = np.unique(starts.searchsorted(places, "right") - 1, return_index=True)
    for row, value in zip(owners.tolist(), values[places[first]].tolist(), strict=True):
        faults.add(row, "bad_number", f"`probabilities` holds {value:g}, which is not between 0 and 1")
    return np.nan_to_num(values).clip(0, 1)


def set_numeric_labels(rows: Records[Event], values: Floats, present: Bools | bool, faults: Faults) -> None:
    """Labels that are numbers: each is also the class that `class_token` gives it."""
    set_numbers(rows, "label", values, present, faults)
    rows["token"] = np.where(np.isnan(values), NO_LABEL, (values + 0.0).view(np.int64))


def text_label(text: str) -> tuple[float, int]:
    """A label that is text, as a number (NaN if it is none) and as a class. Blank text is no label."""
    if not text.strip():
        return math.nan, NO_LABEL
    number = class_number(text)
    return number if abs(number) <= LARGEST else math.nan, class_token(text)


def check_labelled(rows: Records[Event], faults: Faults) -> None:
    """Once labels and scores are in `rows`: each row needs one or the other."""
    empty = (rows["token"] == NO_LABEL) & (rows["token_count"] < 0) & np.isnan(rows["score"])
    faults.add_all(empty, "null_label", lambda _: "`label` is null or missing, and there is no `score`")


def set_tokens(field: str, members: Sequence[str | float], limits: Limits) -> list[int]:
    """A served set or a multi-label, as distinct tokens in rising order. Raises `Refusal`."""
    _check_count(field, len(members), limits)
    if any(isinstance(member, float) and not math.isfinite(member) for member in members):
        raise Refusal("bad_number", f"`{field}` holds NaN or infinity")
    return sorted(set(map(class_token, members)))


def check_classes(classes: tuple[str, ...], limits: Limits) -> None:
    """The class names of one prediction. Raises `Refusal`."""
    _check_count("probabilities", len(classes), limits)
    check_name("a class in `probabilities`", max(classes, key=len, default=""), limits)
    _check_distinct(classes)


def check_name(what: str, name: str, limits: Limits) -> None:
    """A model, version, segment or class name. Raises `Refusal`."""
    if len(name) > limits.name_length:
        raise Refusal("too_large", too_long(what, name, "name_length", limits.name_length))


def as_text(value: str | float | None) -> str:
    """A value that names something. `42`, `42.0` and `"42"` are one name; null and NaN are ""."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return str(value)


def segment_name(values: Sequence[str]) -> str:
    """`Context.segment`, from the `as_text` of each `segment_by` field."""
    return "|".join(values) if any(values) else ""


def variant_of(values: Sequence[str]) -> int:
    """`Event.variant`, from the `as_text` of each `identity` field."""
    return hash_text(joined_id(values)) if any(values) else 0


def joined_id(parts: Sequence[str]) -> str:
    """An id made of several fields. Escaping keeps ("a|b", "c") apart from ("a", "b|c")."""
    if len(parts) == 1:
        return parts[0]
    return "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts)


def too_long(what: str, text: str, setting: str, limit: int) -> str:
    return f"{what} has {len(text):,} characters; `limits.{setting}` is {limit:,}"


def _check_count(field: str, count: int, limits: Limits) -> None:
    if count > limits.classes:
        raise Refusal("too_large", f"`{field}` has {count:,} classes; `limits.classes` is {limits.classes:,}")


@functools.lru_cache(64)
def _check_distinct(classes: tuple[str, ...]) -> None:
    seen: dict[int, str] = {}
    for name in classes:
        token = _name_token(name)
        if token in seen:
            raise Refusal(
                "malformed", f"`probabilities` has one class twice: {brief(seen[token])} and {brief(name)}"
            )
        seen[token] = name


def _unsound(field: str, value: float) -> str:
    if not math.isfinite(value):
        return f"`{field}` is {value}, not a finite number"
    if abs(value) > LARGEST:
        return f"`{field}` is {value:g}; the largest size that can be summed safely is {LARGEST:g}"
    return f"`{field}` is {value:g}, and cannot be negative"
