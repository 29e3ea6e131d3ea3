"""From a batch's names to the numbers that the compiled stages work with."""

from collections.abc import Callable, Mapping

import numpy as np

from monitor.engine.streams import Model, Streams
from monitor.engine.versions import UNNUMBERED, number_versions
from monitor.events.batch import (
    ACCEPTED,
    IGNORED,
    LABEL,
    OTHER_SHARD,
    PREDICTION,
    REASONS,
    Batch,
    Context,
    hash_text,
)
from monitor.join.matching import UNFIT
from monitor.join.rows import ANY_MODEL, END, ROUTE, Route
from monitor.records import Records, zeros
from monitor.stats.steps import LEARN, NO_STREAM, STEP, Step

_TOO_MANY_MODELS = REASONS.index("too_many_models")
_CACHED = 100_000
# A context is used in one of these ways. Another shard's row opens nothing, a rejected one only its model.
_UNUSED, _AS_LABEL, _AS_REJECTED, _AS_PREDICTION = _USES = range(4)
_Fields = tuple[int, int, int, int, int, int, int, int]  # a Route's


class Router:
    def __init__(
        self,
        streams: Streams,
        warm_starts: Mapping[str, Batch],
        on_version: Callable[[str, str, float], None],
    ) -> None:
        """`warm_starts` are calibration files by model, with "" for models that have no settings."""
        self._streams, self._on_version = streams, on_version
        self.warm_starts = warm_starts
        self.warmed = False  # a calibration file was read, which a journal could not repeat
        self._known: dict[Context, _Fields] = {}

    def forget(self) -> None:
        """Call after anything that a route names has changed."""
        self._known.clear()

    def route(self, batch: Batch) -> tuple[Records[Route], dict[int, str]]:
        """Each row's route, and a sentence for each row that the engine itself rejects."""
        rows = batch.rows
        reasons = rows["reason"]
        uses = np.where(rows["kind"] == LABEL, _AS_LABEL, _AS_REJECTED + (reasons == ACCEPTED))
        foreign = (reasons == IGNORED) | ((reasons == OTHER_SHARD) & (rows["kind"] == PREDICTION))
        codes = rows["context"] * len(_USES) + np.where(foreign, _UNUSED, uses)
        routes: Records[Route] = np.take(self._table(batch, codes), codes)
        if number_versions(batch, routes, self._streams.models.values(), self._on_version):
            self.forget()
        crowded = np.flatnonzero((routes["reason"] == _TOO_MANY_MODELS) & (reasons == ACCEPTED))
        routes["reason"] = np.where(reasons == ACCEPTED, routes["reason"], reasons)

        wanted = (routes["reason"] == ACCEPTED) & (rows["kind"] == PREDICTION)
        streams = np.where(wanted, self._streams.join.parties["stream"][routes["model"]], NO_STREAM)
        admission = self._streams.calibration.admit(batch, streams.astype(np.int32))
        routes["ticket_size"], routes["needs"] = admission.sizes, admission.needs
        routes["reason"][list(admission.faults)] = UNFIT
        message = f"there are already {len(self._streams.models)} models: retire some, or raise limits.models"
        return routes, admission.faults | dict.fromkeys(crowded.tolist(), message)

    def open_calibrated(self) -> None:
        """A model that has a calibration file publishes thresholds before its first prediction."""
        for name in self._streams.settings.models:
            if name in self.warm_starts:
                self._model(name)

    def warm_start(self, model: Model) -> None:
        batch = self.warm_starts.get(model.name if model.name in self._streams.settings.models else "")
        if batch is None:
            return
        self.warmed = True
        streams = np.where(batch.rows["kind"] == PREDICTION, model.stream, NO_STREAM).astype(np.int32)
        admission = self._streams.calibration.admit(batch, streams)
        events = np.setdiff1d(np.flatnonzero(streams != NO_STREAM), list(admission.faults))
        steps = _learning_steps(batch, events, admission.sizes[events])
        steps["stream"] = model.stream
        segments = [batch.contexts[context].segment for context in batch.rows["context"][events].tolist()]
        steps["segment"] = [
            self._streams.segment(model, name).stream if name else NO_STREAM for name in segments
        ]
        words = np.concatenate([batch.tokens.view(np.float64), np.zeros(admission.sizes.sum())])
        self._streams.calibration.run(batch, steps, words)

    def _table(self, batch: Batch, codes: np.ndarray) -> Records[Route]:
        firsts = np.full(len(batch.contexts) * len(_USES), -1)
        firsts[codes[::-1]] = np.arange(len(codes))[::-1]
        present = np.flatnonzero(firsts >= 0)
        # In order of appearance, so that the same names get under a cap wherever batches are cut;
        # and labels last, since they may name a model that this batch opens.
        present = present[np.lexsort((firsts[present], present % len(_USES) == _AS_LABEL))]
        found = []
        for code in present.tolist():
            context, use = batch.contexts[code // len(_USES)], code % len(_USES)
            if use == _AS_PREDICTION:
                found.append(self._known.get(context) or self._prediction(context))
            else:
                found.append(self._other(context, use))
        table = zeros(ROUTE, len(firsts))
        table[present] = np.array(found, ROUTE)
        return table

    def _prediction(self, context: Context) -> _Fields:
        model = self._model(context.model)
        if model is None:
            return 0, END, 0, 0, 0, 0, 0, _TOO_MANY_MODELS
        if len(self._known) >= _CACHED:
            self.forget()
        segment = self._streams.segment(model, context.segment).serial if context.segment else 0
        scope = hash_text(f"{model.name}\0{context.version}")
        version = model.versions.get(context.version, UNNUMBERED) if context.version else 0
        self._known[context] = scope, model.party, self._source_of(model), segment, version, 0, 0, ACCEPTED
        return self._known[context]

    def _other(self, context: Context, use: int) -> _Fields:
        if use == _AS_LABEL:
            named = self._streams.models.get(context.model)
            scope = hash_text(context.model) if context.model else ANY_MODEL
            return (
                scope,
                named.party if named else END,
                self._streams.source(context.source),
                0,
                0,
                0,
                0,
                ACCEPTED,
            )
        model = self._model(context.model) if use == _AS_REJECTED and context.model else None
        return 0, model.party if model else END, self._source_of(model) if model else 0, 0, 0, 0, 0, ACCEPTED

    def _model(self, name: str) -> Model | None:
        streams = self._streams
        if name not in streams.models and len(streams.models) < streams.settings.limits.models:
            self.warm_start(streams.open_model(name))
        return streams.models.get(name)

    def _source_of(self, model: Model) -> int:
        return self._streams.sources[self._streams.settings.model(model.name).label_source]


def _learning_steps(batch: Batch, events: np.ndarray, sizes: np.ndarray) -> Records[Step]:
    """In a calibration file's batch, each prediction's label is the next row. Tickets follow the tokens."""
    predictions, labels = batch.rows[events], batch.rows[events + 1]
    steps: Records[Step] = zeros(STEP, len(events))
    steps["action"], steps["event"], steps["key"] = LEARN, events, predictions["key"]
    steps["time"], steps["now"], steps["label_time"] = predictions["time"], labels["time"], labels["time"]
    steps["ticket_at"] = len(batch.tokens) + np.cumsum(sizes) - sizes
    steps["label"] = labels["prediction"]
    for name in ("token", "score", "tokens_at", "token_count"):
        steps[name] = labels[name]
    return steps
