"""The engine's state as a snapshot."""

import math
from collections.abc import Iterable

from monitor.engine.rejects import Rejects
from monitor.engine.streams import Model, Streams
from monitor.join.rows import Party
from monitor.views.snapshot import OVERFLOW, ModelView, Note, Snapshot, SourceView, StreamView

_PREDICTION_OUTCOMES = {"matched": "matched", "expired": "lapsed", "defaulted": "defaulted"}
_LABEL_OUTCOMES = {"matched": "matched", "orphaned": "lapsed", "conflict": "conflict"}
_EITHER = {"duplicate": "duplicate", "rejected": "rejected"}


def picture(streams: Streams, rejects: Rejects, notes: Iterable[Note]) -> Snapshot:
    models = tuple(_model(streams, model) for model in streams.models.values())
    parties = streams.join.parties
    return Snapshot(
        time=max((model.time for model in models), default=0.0),
        models=models,
        sources=tuple(
            SourceView(
                name=name,
                labels=_outcomes(parties[number], _LABEL_OUTCOMES),
                waiting=int(parties[number].open_rows),
                sample_ids=tuple(rejects.unmatched_ids.get(number, ())),
            )
            for name, number in streams.sources.items()
        ),
        unowned={"rejected": 0, "expired": 0} | rejects.unowned,
        rejected=dict(rejects.by_reason),
        ignored=rejects.ignored,
        retimed=rejects.retimed,
        episodes=streams.watch.episodes(),
        rejections=tuple(rejects.latest),
        notes=tuple(notes),
    )


def model_time(streams: Streams, model: Model) -> float:
    """The model's clock; or, until enough records attest one, the time of its first prediction."""
    clock = float(streams.join.parties[model.party].own)
    return clock if math.isfinite(clock) else float(streams.activity.pulse(model.stream).first_time)


def _model(streams: Streams, model: Model) -> ModelView:
    party, activity = streams.join.parties[model.party], streams.activity
    pulse, pool = activity.pulse(model.stream), model.segments.get(OVERFLOW)
    settings = streams.settings.model(model.name)
    return ModelView(
        name=model.name,
        source=settings.label_source,
        segment_by=settings.segment_by,
        streams=tuple(
            StreamView(
                segment=name, calibration=streams.calibration.view(stream), alerts=streams.watch.view(stream)
            )
            for name, stream in model.streams()
        ),
        predictions=_outcomes(party, _PREDICTION_OUTCOMES),
        pending=int(party.open_rows),
        pooled=int(activity.pulse(pool.stream).predictions) if pool else 0,
        time=model_time(streams, model),
        prediction_received=float(pulse.prediction_received),
        label_received=float(pulse.label_received),
        delay_counts=activity.delays(model.stream),
        delay_sum=float(pulse.delay_sum),
        versions=activity.versions(model.stream, model.versions),
        sample_ids=activity.sample_ids(model.stream),
    )


def _outcomes(party: Party, fields: dict[str, str]) -> dict[str, int]:
    return {outcome: int(getattr(party, field)) for outcome, field in (fields | _EITHER).items()}
