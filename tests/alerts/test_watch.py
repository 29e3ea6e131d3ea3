"""The contract with the engine: batches, restarts, other models and commands."""

import itertools
from contextlib import closing

import numpy as np
import pytest
from river import drift

from monitor.alerts.detectors import SecondOpinion
from monitor.alerts.episodes import CLOSED_KEPT, Episodes
from monitor.alerts.rows import packed, unpacked
from monitor.alerts.watch import Watch
from monitor.config.load import parse_settings
from monitor.engine.engine import Engine
from monitor.engine.scratch import scratch_engine
from monitor.errors import MonitorError
from monitor.events.batch import PREDICTION, concatenate
from monitor.records import zeros
from monitor.state.codec import decode, encode
from monitor.state.store import Store, Writes
from monitor.stats.drift.signals import CLOSED, OPENED, REJECTING, SIGNAL
from tests.support import traffic
from tests.support.traffic import DAY, START, play, scaled, steady

DEFAULTS = {"segment_by": ["region"], "alerts": {"detectors": ["adwin"]}}


def troubled(seed, model="default"):
    random = np.random.default_rng(seed)
    base = scaled(traffic.deliveries(random, 6, 2500), 3, 6000)
    base = traffic.outage(
        random, base, START + 3.5 * DAY, START + 3.8 * DAY, true_times=seed % 2, order="any"
    )
    return base.but(segment=random.integers(3, size=15_000), served=20.0, model=model).batch()


def alerts_of(snapshot, model="default"):
    (found,) = (each for each in snapshot.models if each.name == model)
    return {stream.segment: stream.alerts for stream in found.streams}


def commit(part, store):
    writes = Writes()
    part.flush(writes)
    store.commit(writes)


@pytest.mark.parametrize("seed", range(3))
def test_batch_boundaries_and_restarts_make_no_difference(seed, tmp_path):
    batch, random = troubled(seed), np.random.default_rng(seed)
    whole = play(batch, **DEFAULTS)
    assert len({each.alert for each in whole.changes}) >= 3
    cuts = np.unique([0, *random.integers(len(batch), size=40), *range(12_100, 12_300), len(batch)])
    settings, changes = parse_settings({"defaults": DEFAULTS}), []
    with closing(Store(tmp_path, durable=False)) as store:
        engine = Engine(store, settings, {})
        for start, stop in itertools.pairwise(cuts):
            changes += engine.process(batch.take(slice(start, stop))).episodes
            if random.random() < 0.1:
                commit(engine, store)
                engine = Engine(store, settings, {})
        snapshot = engine.snapshot()
    assert changes == whole.changes
    assert snapshot.episodes == whole.snapshot.episodes
    assert alerts_of(snapshot) == alerts_of(whole.snapshot)


def test_models_do_not_touch_one_another():
    both = concatenate([troubled(0), troubled(2, "other")])
    mixed = play(both.take(np.argsort(np.tile(np.arange(len(both) // 2), 2), kind="stable")), **DEFAULTS)
    alone = play(troubled(0), **DEFAULTS)
    assert [each for each in mixed.changes if each.model == "default"] == alone.changes
    assert alerts_of(mixed.snapshot) == alerts_of(alone.snapshot)


def test_a_model_moves_to_other_slots_with_its_held_labels_and_episodes(tmp_path):
    settings = parse_settings({})
    with scratch_engine(settings) as engine:
        result = engine.process(scaled(steady(np.random.default_rng(1), 9000, delay=3000.0), 3, 6000).batch())
    model, cut = settings.defaults, 12_600
    steps, outcomes = result.steps, result.outcomes
    with closing(Store(tmp_path, durable=False)) as store:
        stayed, source, target = (Watch(store) for _ in range(3))
        for watch in (stayed, source):
            watch.open(0, model, model="default", seed=5)
            assert watch.run(steps[:cut], outcomes[:cut], outcomes[:cut])
        target.load(7, model, decode(encode(source.dump(0))), model="default", seed=5)
        for piece in source.hand_over([0]):
            target.take_over(decode(encode(piece)), {0: 7}, 0)
        assert (source.close(0, 0.0), source.episodes(), source.buffered) == ([], (), 0)
        expected = stayed.run(steps[cut:], outcomes[cut:], outcomes[cut:])
        steps["stream"] = 7
        assert target.run(steps[cut:], outcomes[cut:], outcomes[cut:]) == expected
        assert expected
        assert target.view(7) == stayed.view(0)


def test_rebaseline_ends_a_break_and_the_next_one_is_heard():
    broken = scaled(scaled(steady(np.random.default_rng(2), 14_000), 3, 5000), 3, 12_000)
    batch = broken.batch()
    with scratch_engine(parse_settings({})) as engine:
        engine.process(batch.take(slice(0, 14_000)))
        ended = engine.rebaseline("default").episodes
        assert {each.alert for each in ended if each.end} == {"ExchangeabilityBroken", "IntervalsWidened"}
        assert alerts_of(engine.snapshot())[""].alarms == 1
        later = engine.process(batch.take(slice(14_000, None))).episodes
    assert later[0].alert == "ExchangeabilityBroken"
    assert later[0].start > broken.time[12_000]


def failing_join():
    """Two models on one label source, whose labels find nothing from the 1,000th to the 2,000th."""
    each = steady(np.random.default_rng(9), 3000).but(id_offset=(np.arange(3000) // 1000 == 1) * 1)
    both = concatenate([each.batch(), each.but(model="other").batch()])
    return both.take(np.argsort(both.rows["time"], kind="stable"))


def open_episodes(engine):
    return [(each.alert, each.model) for each in engine.snapshot().episodes if each.end is None]


def test_a_rebaseline_leaves_no_other_model_with_a_join_alert_that_cannot_close():
    batch = failing_join()
    with scratch_engine(parse_settings({})) as engine:
        engine.process(batch.take(slice(0, 7960)))
        assert open_episodes(engine) == [("JoinFailing", "default"), ("JoinFailing", "other")]
        engine.rebaseline("default")
        engine.process(batch.take(slice(7960, None)))
        assert open_episodes(engine) == []


def test_a_join_that_still_fails_after_a_rebaseline_is_not_taken_for_a_first_start():
    broken = steady(np.random.default_rng(9), 4000).but(id_offset=(np.arange(4000) >= 1000) * 1).batch()
    with scratch_engine(parse_settings({})) as engine:
        engine.process(broken.take(slice(0, 3001)))
        engine.rebaseline("default")
        engine.process(broken.take(slice(3001, None)))
        *_, again = (each for each in engine.snapshot().episodes if each.alert == "JoinFailing")
    assert (again.end, again.severity) == (None, "page")


def test_a_model_that_leaves_a_failing_label_source_leaves_its_alert():
    with scratch_engine(parse_settings({})) as engine:
        engine.process(failing_join().take(slice(0, 7960)))
        engine.configure(parse_settings({"models": {"other": {"label_source": "mended"}}}), {})
        assert open_episodes(engine) == [("JoinFailing", "default")]


@pytest.mark.parametrize("cuts", [1, 7])
def test_a_model_that_joins_a_failing_label_source_shares_its_alert(cuts):
    batch, newcomer = failing_join(), steady(np.random.default_rng(9), 3000).but(model="new").batch()
    late = newcomer.rows["time"] > batch.rows["time"][7000]
    batch = concatenate([batch, newcomer.take(np.flatnonzero(late & (newcomer.rows["kind"] == PREDICTION)))])
    batch = batch.take(np.argsort(batch.rows["time"], kind="stable"))
    with scratch_engine(parse_settings({})) as engine:
        parts = np.array_split(np.arange(7960), cuts)
        told = [each for part in parts for each in engine.process(batch.take(part)).episodes]
        (inherited,) = (each for each in told if each.model == "new")
        assert (inherited.alert, inherited.severity, len(told)) == ("JoinFailing", "page", 5)
        engine.process(batch.take(slice(7960, 9000)))
        assert open_episodes(engine) == []


def test_a_failing_label_source_starts_afresh_once_its_models_are_retired():
    batch = failing_join()
    with scratch_engine(parse_settings({})) as engine:
        engine.process(batch.take(slice(0, 7960)))
        engine.retire("default")
        assert open_episodes(engine) == [("JoinFailing", "other")]
        engine.retire("other")
        unlabelled = steady(np.random.default_rng(9), 9000, delay=np.nan).but(model="new").batch()
        later = unlabelled.take(np.flatnonzero(unlabelled.rows["time"] > batch.rows["time"][7960]))
        engine.configure(parse_settings({"defaults": {"deadline": "1d"}}), {})
        assert [each.alert for each in engine.process(later).episodes] == ["LabelsStopped"]


def test_a_model_in_a_retired_ones_slot_inherits_nothing():
    calm = steady(np.random.default_rng(3), 3000).but(model="next")
    with scratch_engine(parse_settings({"defaults": DEFAULTS})) as engine:
        engine.process(troubled(1).take(slice(0, 14_000)))
        assert all(each.end for each in engine.retire("default").episodes)
        assert not engine.process(calm.batch()).episodes
        assert alerts_of(engine.snapshot(), "next") == alerts_of(play(calm, **DEFAULTS).snapshot, "next")


def test_a_new_score_is_not_a_break():
    batch = steady(np.random.default_rng(4), 12_000).batch()
    batch.rows["spread"] = 0.1
    with scratch_engine(parse_settings({})) as engine:
        engine.process(batch.take(slice(0, 12_000)))
        (note,) = engine.configure(parse_settings({"defaults": {"score": "normalised"}}), {}).notes
        assert "what the alerts take as normal" in note.text
        assert not engine.process(batch.take(slice(12_000, None))).episodes


def test_a_hold_back_is_learned_or_set():
    deliveries = traffic.deliveries(np.random.default_rng(5), 3, 3000)
    slowest = np.quantile(deliveries.label_time - deliveries.time, [0.97, 1.0])
    assert slowest[0] < play(deliveries).view.hold_back < slowest[1]
    assert play(deliveries, alerts={"hold_back": "3h"}).view.hold_back == 3 * 3600


def test_a_hold_back_follows_delays_that_change_for_good():
    healthy = steady(np.random.default_rng(6), 12_000)
    played = play(healthy.but(label_time=healthy.time + np.where(np.arange(12_000) < 4000, 30, 7200)))
    assert (played.view.hold_back, played.view.alarms) == (pytest.approx(7200, abs=0.01), 0)
    assert not played.episodes("ExchangeabilityBroken")


def test_rivers_detectors_give_a_second_opinion():
    broken = scaled(steady(np.random.default_rng(7), 1500), 5, 700)
    view = play(broken, alerts={"detectors": ["adwin", "page_hinkley", "kswin"]}).view
    assert set(view.detector_alarms) == {"adwin", "page_hinkley", "kswin"}
    assert min(view.detector_alarms.values()) >= 1


def test_a_second_opinion_is_rivers_own_and_its_state_is_bounded():
    scores = np.abs(np.random.default_rng(8).normal(size=20_000)) * np.repeat([1, 3], [19_000, 1000])
    opinion, peer = SecondOpinion("adwin"), drift.ADWIN()
    opinion.run(scores[:19_000].tolist())
    assert len(opinion.dump()["scores"]) < 5000
    for score in scores[:19_000]:
        peer.update(score)
    opinion.run(scores[19_000:].tolist())
    assert opinion.alarms == sum(peer.update(score) or peer.drift_detected for score in scores[19_000:]) == 1


def test_closed_episodes_are_bounded():
    episodes, signal = Episodes(None), zeros(SIGNAL, 1)[0]
    for now in range(2 * CLOSED_KEPT + 11):
        signal.alert, signal.event, signal.now = REJECTING, CLOSED if now % 2 else OPENED, now
        episodes.apply(signal, "model", {})
    assert len(episodes.all()) == CLOSED_KEPT + 1
    assert episodes.all()[-1].end is None


def test_rows_of_an_earlier_layout_are_read_by_name():
    old = np.array([(1.5, (2, [3, 4]))], [("gone", "f8"), ("inner", [("kept", "i8"), ("list", "f4", 2)])])
    new = np.dtype([("inner", [("list", "f4", 2), ("added", "f8"), ("kept", "i8")])])
    (row,) = unpacked(packed(old), new)["inner"]
    assert (row["kept"], row["list"].tolist(), row["added"]) == (2, [3, 4], 0)


@pytest.mark.parametrize(
    "alerts", [{"false_alarm_budget": 0}, {"coverage_tolerance": 1}, {"detectors": ["ddm"]}]
)
def test_a_bad_setting_is_named(alerts):
    with pytest.raises(MonitorError, match=next(iter(alerts))):
        parse_settings({"defaults": {"alerts": alerts}})
