"""Caps, versions, rebaselines, retirement and changed settings."""

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.engine.engine import UnknownModelError
from monitor.engine.scratch import scratch_engine
from tests.support.events import DAY, START, batch_of, settings_with


def pairs(ids, scale=1.0, **fields):
    noise = np.random.default_rng(ids[0]).normal(0, scale, len(ids))
    for id, error in zip(ids, noise.tolist(), strict=True):
        yield {"id": id, "time": START + id, "prediction": 0, **fields}
        yield {"id": id, "time": START + id + 0.5, "label": error}


def target(engine, stream=0):
    return engine.snapshot().models[0].streams[stream].calibration.targets[0]


def test_a_segment_field_of_user_ids_is_pooled_past_the_cap():
    settings = parse_settings({"defaults": {"segment_by": ["user"]}, "limits": {"segments": 5}})
    with scratch_engine(settings) as engine:
        engine.process(
            batch_of([{"id": id, "prediction": 0, "user": id} for id in range(500)], settings, START)
        )
        (model,) = engine.snapshot().models
    assert [stream.segment for stream in model.streams] == ["", "0", "1", "2", "3", "4", "__other__"]
    assert (model.pooled, model.pending) == (495, 500)


def test_models_past_the_cap_are_rejected_with_the_remedy():
    with scratch_engine(parse_settings({"limits": {"models": 1}})) as engine:
        faults = engine.process(batch_of([*pairs([1], model="a"), *pairs([2], model="b")])).faults
        assert engine.snapshot().unowned["rejected"] == 1
    reason, fault = faults[2]
    assert reason == "too_many_models"
    assert "limits.models" in fault.message


def test_two_versions_at_once_can_be_compared():
    good, bad = (
        list(pairs(range(0, 4000, 2), version="good")),
        list(pairs(range(1, 4000, 2), 3.0, version="bad")),
    )
    with scratch_engine(settings_with()) as engine:
        engine.process(batch_of(sorted(good + bad, key=lambda event: event["time"])))
        snapshot = engine.snapshot()
    coverage = {each.name: each.covered / each.scored for each in snapshot.models[0].versions}
    assert coverage == {"good": pytest.approx(1.0, abs=0.01), "bad": pytest.approx(0.8, abs=0.03)}
    assert [(note.action, note.text) for note in snapshot.notes] == [("version", "good"), ("version", "bad")]


def versions_after(events, size):
    batch = batch_of(events)
    with scratch_engine(settings_with()) as engine:
        for start in range(0, len(batch), size):
            engine.process(batch.take(slice(start, start + size)))
        snapshot = engine.snapshot()
    return snapshot.models[0].versions, snapshot.notes


def test_more_live_versions_than_are_counted_give_the_same_counts_in_any_batches():
    chance = np.random.default_rng(0)
    events = [event for at in range(0, 12_000, 20) for event in pairs([at], version=int(chance.integers(20)))]
    versions, notes = versions_after(events, len(events))
    assert versions_after(events, 1) == versions_after(events, 77) == (versions, notes)
    assert len(versions) == 16
    assert len(notes) <= 4 * 16, "each place changes hands at most once an hour"


def test_a_long_lived_version_is_still_counted_beside_hourly_challengers():
    events = []
    for hour in range(40):
        events += [*pairs([3600 * hour], version="champion"), *pairs([3600 * hour + 1], version=hour)]
    assert {"champion", "39"} <= {each.name for each in versions_after(events, 50)[0]}


def test_rebaseline_accepts_the_present():
    with scratch_engine(settings_with()) as engine:
        engine.process(batch_of([*pairs(range(3000)), *pairs(range(3000, 6000), 3.0)]))
        assert target(engine).intervals["frozen"].recent < 0.5
        engine.rebaseline("default")
        engine.process(batch_of(list(pairs(range(6000, 9000), 3.0))))
        assert target(engine).intervals["frozen"].recent == pytest.approx(0.9, abs=0.04)
        assert [note.action for note in engine.snapshot().notes] == ["rebaseline"]
        assert all(episode.end is not None for episode in engine.snapshot().episodes)


def test_a_retired_model_leaves_nothing_and_its_name_starts_anew():
    with scratch_engine(settings_with()) as engine:
        engine.process(batch_of([*pairs(range(100)), {"id": "open", "time": START, "prediction": 0}]))
        engine.spill()
        engine.retire("default")
        assert engine.snapshot().models == ()
        assert engine.snapshot().unowned["expired"] == 1
        engine.spill()
        assert not [*engine.store.scan(b"j", b"k"), *engine.store.scan(b"s", b"t")]
        with pytest.raises(UnknownModelError):
            engine.retire("default")
        engine.process(batch_of(list(pairs(range(3)))))
        (model,) = engine.snapshot().models
    assert (model.predictions["matched"], model.streams[0].calibration.window_size) == (3, 3)


def test_labels_that_a_retired_model_shared_stay_for_the_others_until_their_deadline():
    def late(id, at):
        return {"id": id, "time": START + at, "prediction": 0, "model": "stays"}

    with scratch_engine(settings_with(deadline=1000)) as engine:
        engine.process(batch_of([*pairs(range(10), model="goes"), *pairs([10], model="stays")]))
        engine.spill()
        engine.retire("goes")
        engine.spill()
        engine.process(batch_of([late(0, 11), {"id": 1, "time": START + 11, "label": 99}]))
        snapshot = engine.snapshot()
        assert snapshot.models[0].predictions["matched"] == 2
        assert (snapshot.sources[0].labels["conflict"], snapshot.sources[0].waiting) == (1, 0)
        engine.process(batch_of([*pairs(range(100, 1200, 5), model="stays"), late(2, 1200)]))
        assert engine.snapshot().models[0].pending == 1
        engine.retire("stays")
        engine.snapshot()
        engine.spill()
        assert not [*engine.store.scan(b"j", b"k")]


def test_a_moved_model_leaves_the_labels_that_it_shared_and_takes_them_along():
    with scratch_engine(settings_with()) as old, scratch_engine(settings_with()) as new:
        old.process(batch_of([*pairs(range(10), model="goes"), *pairs([10], model="stays")]))
        old.spill()
        new.take_over("goes", old)
        for engine, model, id, matched in (old, "stays", 0, 2), (new, "goes", 10, 11):
            engine.spill()
            engine.process(batch_of([{"id": id, "time": START + 11, "prediction": 0, "model": model}]))
            assert engine.snapshot().models[0].predictions["matched"] == matched


def test_idle_segments_and_models_retire_by_themselves():
    settings = settings_with(segment_by=["site"])
    with scratch_engine(settings) as engine:
        engine.process(batch_of([{"id": "old", "prediction": 0, "site": "shut"}], settings, START))
        engine.process(batch_of(list(pairs([1], site="open")), settings, START + 50 * DAY))
        assert not engine.retire_idle(START + 89 * DAY).notes
        engine.retire_idle(START + 91 * DAY)
        # The new segment takes the old one's slot, and must not get its late label.
        late = [{"id": "new", "prediction": 0, "site": "new"}, {"id": "old", "label": 1}]
        engine.process(batch_of(late, settings, START + 91 * DAY))
        sizes = {each.segment: each.calibration.window_size for each in engine.snapshot().models[0].streams}
        assert sizes == {"": 2, "open": 1, "new": 0}
        engine.retire_idle(START + 200 * DAY)
        assert engine.snapshot().models == ()


def test_changed_settings_keep_what_applies_and_say_what_was_reset():
    with scratch_engine(settings_with()) as engine:
        engine.process(
            batch_of([*pairs(range(500)), {"id": "open", "time": START, "prediction": 0, "std": 2}])
        )
        before = target(engine).threshold
        (note,) = engine.configure(settings_with(deadline="3d"), {}).notes
        assert note.text == "deadline changed; nothing was reset"
        assert target(engine).threshold == before
        (note,) = engine.configure(settings_with(deadline="3d", score="normalised"), {}).notes
        assert note.text.startswith("score changed; reset: ")
        engine.process(batch_of([{"id": "open", "time": START + 600, "label": 1}]))
        (model,) = engine.snapshot().models
    assert model.predictions["matched"] == 501
    assert model.streams[0].calibration.warming


def test_a_calibration_file_starts_a_model_warm():
    settings = settings_with(segment_by=["site"])
    held_out = batch_of(list(pairs(range(999), site="x")), settings)
    scores = np.sort(np.abs(held_out.rows["prediction"][1::2]))
    with scratch_engine(settings, {"": held_out}) as engine:
        result = engine.process(batch_of([{"id": "first", "time": START, "prediction": 0}]))
        assert result.outcomes[0].threshold == scores[899]
        assert target(engine, 1).frozen_threshold == scores[899]
        assert engine.snapshot().models[0].predictions["matched"] == 0
