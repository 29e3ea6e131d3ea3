"""Results depend on the events and their order alone, and every record is counted once."""

import random
import threading

import msgspec
import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.daemon.shard import Shard
from monitor.engine.scratch import scratch_engine
from monitor.events.batch import LABEL
from monitor.state.store import Store
from tests.support.events import START, batch_of

SETTINGS = parse_settings(
    {
        "defaults": {"deadline": 600, "window": 50, "segment_by": ["site"]},
        "models": {"fraud": {"default_label": "no"}, "b": {"label_source": "other", "deadline": 200}},
        "limits": {"segments": 3, "models": 4},
    }
)


def messy_events(seed, count=2500, reuse=0.1):
    """Late, early, repeated, conflicting, missing and broken records of several models, with a break."""
    chance = random.Random(seed)
    timed = []
    for at in range(count):
        model = chance.choice(["a", "a", "a", "b", "fraud", "fraud", f"extra{at // 900}"])
        id = at if chance.random() >= reuse else chance.randrange(at + 1)
        prediction = {"id": id, "time": START + at, "model": model, "site": chance.choice("pqrst")}
        label = {"id": id, "label": round(chance.gauss(0, 1 + 5 * (at > count / 2)), 1)}
        if model == "fraud":
            share = chance.random()
            prediction["probabilities"], label["label"] = {"yes": share, "no": 1 - share}, "yes"
        else:
            prediction |= {"prediction": "bad" if chance.random() < 0.01 else 0, "version": at // 1000}
        label |= {"label": None} if at % 200 == 0 else {}
        label |= {"source": "other"} if model == "b" else {"model": model} if chance.random() < 0.3 else {}
        timed += [(at, prediction)] * chance.choice([0, 1, 1, 1, 1, 1, 1, 2])
        for _ in range(chance.choice([0, 1, 1, 1, 2])):
            arrival = at + chance.choice([-5, 3, 40, 40, 40, 700]) * chance.random()
            timed.append((arrival, label | {"time": START + arrival}))
    return [event for _, event in sorted(timed, key=lambda pair: pair[0])]


def cuts(batch, seed):
    chance, start = random.Random(seed), 0
    while start < len(batch):
        size = chance.choice([1, 2, 7, 60, 300])
        yield batch.take(slice(start, start + size))
        start += size


def durable_part(snapshot):
    """Without the samples of raw records, which are not stored."""
    plain = msgspec.to_builtins(msgspec.structs.replace(snapshot, rejections=(), rejected={}))
    for part in (*plain["models"], *plain["sources"]):
        del part["sample_ids"]
    return plain, snapshot.rejected


def in_one_batch(batch):
    with scratch_engine(SETTINGS) as engine:
        return engine.process(batch), engine.snapshot()


@pytest.mark.parametrize("seed", range(4))
def test_every_record_has_exactly_one_outcome(seed):
    batch = batch_of(messy_events(seed), SETTINGS)
    _, snapshot = in_one_batch(batch)
    labels = int((batch.rows["kind"] == LABEL).sum())
    assert sum(sum(each.labels.values()) + each.waiting for each in snapshot.sources) == labels
    owned = sum(sum(each.predictions.values()) + each.pending for each in snapshot.models)
    assert owned + sum(snapshot.unowned.values()) == len(batch) - labels
    rejected = sum(each.labels["rejected"] for each in snapshot.sources) + snapshot.unowned["rejected"]
    rejected += sum(each.predictions["rejected"] for each in snapshot.models)
    assert sum(snapshot.rejected.values()) == rejected
    # The events must reach every outcome, or the other tests here prove little.
    assert all(snapshot.sources[0].labels.values())
    assert {name for each in snapshot.models for name, count in each.predictions.items() if count} == set(
        snapshot.models[0].predictions
    )


@pytest.mark.parametrize("seed", range(4))
def test_results_ignore_batch_boundaries_and_checkpoints(seed):
    batch = batch_of(messy_events(seed), SETTINGS)
    whole, expected = in_one_batch(batch)
    chance, results = random.Random(seed), []
    with scratch_engine(SETTINGS) as engine:
        for part in cuts(batch, seed):
            results.append(engine.process(part))
            if chance.random() < 0.2:
                engine.spill()
        assert durable_part(engine.snapshot()) == durable_part(expected)
    for field in ("score", "threshold", "adaptive", "frozen"):
        np.testing.assert_array_equal(
            np.concatenate([each.outcomes[field] for each in results]), whole.outcomes[field]
        )
    episodes = [episode for each in results for episode in each.episodes]
    assert sorted(map(repr, episodes)) == sorted(map(repr, whole.episodes))


@pytest.mark.parametrize("seed", range(3))
def test_results_ignore_crashes(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("monitor.state.journal._MOST_BATCHES", 4)
    batch = batch_of(messy_events(seed), SETTINGS)
    chance = random.Random(seed)
    shard = Shard(Store(tmp_path), SETTINGS, {}, threading.Event())
    for number, part in enumerate(cuts(batch, seed)):
        shard.apply(part, {"number": number})
        if chance.random() < 0.15:
            shard.store.close()
            shard = Shard(Store(tmp_path), SETTINGS, {}, threading.Event())
            assert shard.positions == {"number": number}
    assert durable_part(shard.snapshot()) == durable_part(in_one_batch(batch)[1])


@pytest.mark.parametrize("model", ["a", "b", "fraud"])
def test_a_model_that_moves_to_another_engine_goes_on_as_if_it_had_not(model):
    # With no id shared between models: how long such a label is remembered depends on the others' clocks.
    batch = batch_of(messy_events(0, reuse=0), SETTINGS)
    first, rest = batch.take(slice(0, len(batch) // 2)), batch.take(slice(len(batch) // 2, None))
    theirs = np.array([each.model not in ("", model) for each in rest.contexts])[rest.rows["context"]]
    with scratch_engine(SETTINGS) as old, scratch_engine(SETTINGS) as new:
        new.process(
            batch_of([{"id": "x", "prediction": 0, "model": "resident", "site": "p"}], SETTINGS, START)
        )
        old.process(first)
        old.spill()
        new.take_over(model, old)
        new.spill()
        new.process(rest.take(np.flatnonzero(~theirs)))
        assert model not in [each.name for each in old.snapshot().models]
        moved, expected = durable_part(new.snapshot())[0], durable_part(in_one_batch(batch)[1])[0]
    assert moved["models"][1] == next(each for each in expected["models"] if each["name"] == model)
    assert [each for each in moved["episodes"] if each["model"] == model] == [
        each for each in expected["episodes"] if each["model"] == model
    ]


@pytest.mark.parametrize("seed", range(2))
def test_what_a_retired_model_leaves_does_not_depend_on_batches_or_checkpoints(seed):
    batch = batch_of(messy_events(seed, reuse=0.4), SETTINGS)
    before, after = batch.take(slice(0, len(batch) // 2)), batch.take(slice(len(batch) // 2, None))

    def outcome(cut):
        with scratch_engine(SETTINGS) as engine:
            engine.process(before)
            engine.retire("a")
            for part in cut(after):
                engine.process(part)
                engine.spill()
            return durable_part(engine.snapshot())

    assert outcome(lambda rest: cuts(rest, seed)) == outcome(lambda rest: [rest])
