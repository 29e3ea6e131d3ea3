"""The engine's state as a snapshot."""

import math
from collections.abc import Iterable

from monitor.engine.activity import Pulse
from monitor.engine.rejects import Rejects
from monitor.engine.streams import Model, Streams
from monitor.join.rows import Party
from monitor.records import plain
from monitor.views.snapshot import OVERFLOW, ModelView, Note, Snapshot, SourceView, StreamView

_PREDICTION_OUTCOMES = {"matched": "matched", "expired": "lapsed", "defaulted": "defaulted"}
_LABEL_OUTCOMES = {"matched": "matched", "orphaned": "lapsed", "conflict": "conflict"}
_EITHER = {"duplicate": "duplicate", "rejected": "rejected"}


def picture(streams: Streams, rejects: Rejects, notes: Iterable[Note]) -> Snapshot:
    parties, pulses = plain(streams.join.parties), plain(streams.activity.pulses)
    models = tuple(_model(streams, model, parties[model.party], pulses) for model in streams.models.values())
    return Snapshot(
        time=max((model.time for model in models), default=0.0),
        models=models,
        sources=tuple(
            SourceView(
                name=name,
                labels=_outcomes(parties[number], _LABEL_OUTCOMES),
                waiting=parties[number].open_rows,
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
    return float(_time(streams.join.parties[model.party], streams.activity.pulses[model.stream]))


def _time(party: Party, pulse: Pulse) -> float:
    """The model's clock; or, until enough records attest one, the time of its first prediction."""
    return party.own if math.isfinite(party.own) else pulse.first_time


def _model(streams: Streams, model: Model, party: Party, pulses: list[Pulse]) -> ModelView:
    activity, pulse, pool = streams.activity, pulses[model.stream], model.segments.get(OVERFLOW)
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
        pending=party.open_rows,
        pooled=pulses[pool.stream].predictions if pool else 0,
        time=_time(party, pulse),
        prediction_received=pulse.prediction_received,
        label_received=pulse.label_received,
        delay_counts=activity.delays(model.stream),
        delay_sum=pulse.delay_sum,
        versions=activity.versions(model.stream, model.versions),
        sample_ids=activity.sample_ids(model.stream),
    )


def _outcomes(party: Party, fields: dict[str, str]) -> dict[str, int]:
    return {outcome: getattr(party, field) for outcome, field in (fields | _EITHER).items()}
