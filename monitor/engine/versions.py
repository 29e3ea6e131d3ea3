"""Which of a model's versions are counted apart, and the number that each goes by."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from monitor.engine.activity import VERSIONS_KEPT
from monitor.engine.streams import Model
from monitor.events.batch import Batch
from monitor.join.rows import Route
from monitor.records import Records

UNNUMBERED = -1  # in a route: a version that its model did not know when the batch began
# With more versions live than places, each would otherwise push the next one out, prediction by prediction.
_LEAST_STAY = 3600.0


def number_versions(
    batch: Batch, routes: Records[Route], models: Iterable[Model], on_new: Callable[[str, str, float], None]
) -> bool:
    """Replace UNNUMBERED in `routes`. True if some model took a new version.

    A new version may push out one that later rows name, so such a model's rows are taken one by one. That
    keeps the numbers the same wherever batches are cut.
    """
    numbers, parties = routes["version"], routes["model"]
    if numbers.min(initial=0) != UNNUMBERED:
        return False
    by_party, took = {model.party: model for model in models}, False
    rows = np.flatnonzero(np.isin(parties, parties[numbers == UNNUMBERED]) & (numbers != 0))
    columns = parties[rows], batch.rows["context"][rows], batch.rows["time"][rows]
    found = []
    for party, context, time in zip(*(column.tolist() for column in columns), strict=True):
        model, name = by_party[party], batch.contexts[context].version
        if name not in model.versions and _make_room(model, time):
            model.version_count += 1
            model.versions[name], model.version_times[name], took = model.version_count, time, True
            on_new(model.name, name, time)
        found.append(model.versions.get(name, 0))
    numbers[rows] = found
    return took


def _make_room(model: Model, time: float) -> bool:
    if len(model.versions) < VERSIONS_KEPT:
        return True
    oldest = next(iter(model.versions))
    # Either way round, so that one record from the far future cannot hold a place for ever.
    if abs(time - model.version_times.get(oldest, -math.inf)) < _LEAST_STAY:
        return False
    del model.versions[oldest]
    model.version_times.pop(oldest, None)
    return True
