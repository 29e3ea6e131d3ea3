"""Store classes, and lists of them, in event rows."""

import functools
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from monitor.config.inputs import Limits
from monitor.events import validation
from monitor.events.batch import Context, Event
from monitor.events.faults import Faults, Refusal
from monitor.events.grouping import factorize
from monitor.records import Floats, Ints, Records

_CLASS_LENGTH = 200  # longer labels are not worth their room in a cache
_class_label = functools.lru_cache(20_000)(validation.text_label)


def set_text_labels(rows: Records[Event], column: Sequence[str | None]) -> None:
    codes, texts = factorize(column)
    read = _class_label if max(len(text or "") for text in texts) <= _CLASS_LENGTH else validation.text_label
    numbers, tokens = zip(*(read(text or "") for text in texts), strict=True)
    given = np.array([text is not None for text in texts])[codes]
    np.copyto(rows["prediction"], np.array(numbers)[codes], where=given)
    np.copyto(rows["token"], np.array(tokens, np.int64)[codes], where=given)


def set_lists(
    rows: Records[Event], field: str, column: Sequence[object], limits: Limits, faults: Faults
) -> Ints:
    """Store the rows' served sets or multi-labels, and return their tokens end to end."""
    if not column:
        return np.empty(0, np.int64)
    codes, listings = factorize(tuple(each) if isinstance(each, list) else None for each in column)
    sets: list[list[int] | None] = []
    refusals = {}
    for code, members in enumerate(listings):
        try:
            sets.append(None if members is None else validation.set_tokens(field, members, limits))
        except Refusal as refusal:
            sets.append(None)
            refusals[code] = refusal.reason, refusal.message
    faults.add_groups(codes, refusals)
    counts = np.array([-1 if each is None else len(each) for each in sets])
    sizes = counts.clip(0)
    rows["token_count"], rows["tokens_at"] = counts[codes], (sizes.cumsum() - sizes)[codes]
    if field == "label":
        whole = np.array([functools.reduce(operator.xor, each or (), 0) for each in sets], np.int64)
        np.copyto(rows["token"], whole[codes], where=counts[codes] >= 0)
    return np.fromiter(itertools.chain.from_iterable(filter(None, sets)), np.int64)


def set_classes(
    rows: Records[Event],
    codes: Ints,
    listings: list[tuple[str, ...]],
    values: Floats,
    contexts: list[Context],
    limits: Limits,
    faults: Faults,
) -> tuple[Floats, list[Context]]:
    """Store the rows' probabilities, which `values` has end to end; row i lists `listings[codes[i]]`.

    A listing that is refused is emptied in `listings`.
    """
    widths = np.array(list(map(len, listings)))[codes]
    rows["probabilities_at"] = starts = widths.cumsum() - widths
    refusals = {}
    for code, classes in enumerate(listings):
        try:
            validation.check_classes(classes, limits)
        except Refusal as refusal:
            listings[code] = ()
            refusals[code] = refusal.reason, refusal.message
    faults.add_groups(codes, refusals)
    pairs = [(named, 0) for named in range(len(contexts))]
    if len(listings) > 1:
        rows["context"], pairs = factorize(zip(rows["context"].tolist(), codes.tolist(), strict=True))
    contexts = [Context(*contexts[named][:-1], listings[code]) for named, code in pairs]
    return validation.checked_probabilities(values, starts, faults), contexts
