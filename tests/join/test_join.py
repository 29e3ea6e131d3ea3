"""The join's rules, each by example, through the engine."""

import pytest

from monitor.config.load import parse_settings
from monitor.engine.scratch import scratch_engine
from monitor.join import join
from monitor.stats.steps import SCORE
from tests.support.events import DAY, START, batch_of, settings_with


def predict(id, at=0, **fields):
    return {"id": id, "time": START + at, "prediction": 1.0, **fields}


def label(id, value=1.0, at=1, **fields):
    return {"id": id, "time": START + at, "label": value, **fields}


def traffic(first_day, last_day, *, labels=True, step=3600):
    """One prediction an hour, each answered a second later."""
    for at in range(int(first_day * DAY), int(last_day * DAY), step):
        yield predict(f"t{at}", at)
        if labels:
            yield label(f"t{at}", at=at + 1)


def run(events, settings=None):
    """The outcomes that are not zero, of predictions and of labels, and the SCORE steps."""
    settings = settings or settings_with()
    with scratch_engine(settings) as engine:
        steps = engine.process(batch_of(events, settings)).steps
        snapshot = engine.snapshot()
    predictions, labels = {}, {}
    for model in snapshot.models:
        _add(predictions, model.predictions | {"pending": model.pending})
    for source in snapshot.sources:
        _add(labels, source.labels | {"waiting": source.waiting})
    return predictions, labels, steps[steps["action"] == SCORE]


def _add(total, counts):
    total.update({name: total.get(name, 0) + count for name, count in counts.items() if count})


@pytest.mark.parametrize(
    ("events", "predictions", "labels", "scored"),
    [
        pytest.param([label("a"), predict("a")], {"matched": 1}, {"matched": 1}, [1], id="early label"),
        pytest.param([label("a"), predict("b")], {"pending": 1}, {"waiting": 1}, [], id="no partner"),
        pytest.param(
            [predict("a"), predict("a"), label("a"), predict("a")],
            {"matched": 1, "duplicate": 2},
            {"matched": 1},
            [1],
            id="repeated prediction",
        ),
        pytest.param(
            [predict("a"), label("a", 0), label("a", 0), label("a", 1)],
            {"matched": 1},
            {"matched": 1, "duplicate": 1, "conflict": 1},
            [0],
            id="the first label stands",
        ),
        pytest.param(
            [label("a", 0), label("a", 0), label("a", 1), predict("a")],
            {"matched": 1},
            {"matched": 1, "duplicate": 1, "conflict": 1},
            [0],
            id="also when all are early",
        ),
        pytest.param(
            [predict("a", version="1"), predict("a", version="2"), label("a"), predict("a", model="late")],
            {"matched": 3},
            {"matched": 1},
            [1, 1, 1],
            id="a label with no model scores all, also later ones",
        ),
        pytest.param(
            [predict("a", model="x"), predict("a", model="y"), label("a", 5, model="y"), predict("a")],
            {"matched": 1, "pending": 2},
            {"matched": 1},
            [5],
            id="a label with a model scores only that",
        ),
        pytest.param(
            [predict("a", model="x"), label("a", 5, model="x"), label("a", 5), predict("a", model="y")],
            {"matched": 2},
            {"matched": 1, "duplicate": 1},
            [5, 5],
            id="a repeat with no model serves the other models",
        ),
        pytest.param(
            [predict("a"), label("a", "cat"), label("a", 2), label("b", "cat"), predict("b"), label("b", 3)],
            {"matched": 2},
            {"matched": 2, "rejected": 2},
            [2, 3],
            id="a class cannot score a number",
        ),
    ],
)
def test_outcomes(events, predictions, labels, scored):
    counted, counted_labels, steps = run(events)
    assert (counted, counted_labels, steps["label"].tolist()) == (predictions, labels, scored)


def test_equal_ids_of_different_sources_do_not_meet():
    settings = parse_settings({"models": {"other": {"label_source": "b"}}})
    predictions, _, steps = run([predict(1), predict(1, model="other"), label(1, 7, source="b")], settings)
    assert predictions == {"matched": 1, "pending": 1}
    assert steps["label"].tolist() == [7]


def test_a_prediction_waits_for_its_deadline_and_no_longer():
    assert run([predict("a"), *traffic(0, 29.9), label("a", at=29.9 * DAY)])[0].keys() == {"matched"}
    predictions, labels, _ = run([predict("a"), *traffic(0, 30.2), label("a", at=30.2 * DAY)])
    assert (predictions["expired"], labels["waiting"]) == (1, 1)


def test_a_label_with_no_prediction_is_orphaned_at_the_deadline():
    assert run([label("a"), *traffic(0, 29.9)])[1]["waiting"] == 1
    assert run([label("a"), *traffic(0, 30.2)])[1]["orphaned"] == 1


def test_each_model_has_its_own_deadline_and_clock():
    settings = parse_settings({"models": {"default": {"deadline": "1d"}, "quiet": {"deadline": "1d"}}})
    predictions, _, _ = run([predict("a"), predict("b", model="quiet"), *traffic(0, 5)], settings)
    assert (predictions["expired"], predictions["pending"]) == (1, 1)


@pytest.mark.parametrize("year", [1971, 2286])
def test_one_wild_time_expires_nothing(year):
    wild = (year - 1970) * 365 * DAY - START
    events = [predict("a"), *traffic(0, 1), predict("w", wild), label("w", at=wild), *traffic(1, 2)]
    predictions, labels, _ = run([*events, label("a", at=2 * DAY)])
    assert (predictions.keys(), labels.keys()) == ({"matched"}, {"matched"})


def test_a_label_outage_suspends_expiry_for_one_more_deadline():
    assert "expired" not in run([*traffic(0, 1), *traffic(1, 60.9, labels=False)])[0]
    assert run([*traffic(0, 1), *traffic(1, 62, labels=False)])[0]["expired"] == 22


def test_a_backfill_stamped_with_the_present_loses_nothing():
    waiting = list(traffic(1, 45, labels=False))
    backfill = [label(each["id"], at=45 * DAY + place) for place, each in enumerate(reversed(waiting))]
    predictions, labels, _ = run([*traffic(0, 1), *waiting, *backfill])
    assert predictions == labels == {"matched": 45 * 24}


def test_a_pause_of_both_sides_is_no_outage():
    predictions, _, _ = run([predict("a"), *traffic(0, 1), *traffic(40, 40.2)])
    assert predictions["expired"] == 1


def test_a_cohort_is_learned_whole_at_its_deadline_in_prediction_order():
    events = []
    for at in range(0, 20 * DAY, 3600):
        events += [predict(at, at)] + [label(at, 1, at + 5)] * (at % (4 * 3600) == 0)
    predictions, _, steps = run(events, settings_with(default_label=0, deadline="10d"))
    hours = ((steps["time"] - START) // 3600).astype(int).tolist()
    assert hours == list(range(len(hours)))
    assert 9 * 24 < len(hours) <= 10 * 24
    assert steps["label"].tolist() == [hour % 4 == 0 for hour in hours]
    assert (steps["now"] - steps["time"] >= 10 * DAY).all()
    assert predictions["defaulted"] == (steps["label"] == 0).sum()


def test_a_label_outage_never_produces_default_labels():
    events = [*traffic(0, 1), *traffic(1, 30, labels=False)]
    predictions, _, steps = run(events, settings_with(default_label=0, deadline="10d"))
    assert predictions["expired"] > 8 * 24
    assert "defaulted" not in predictions
    assert not len(steps)


@pytest.mark.parametrize("backfilled", [False, True])
def test_cohorts_that_waited_through_an_outage_teach_only_if_it_was_backfilled(backfilled):
    outage = list(traffic(12, 20, labels=False))
    backfill = [label(each["id"], at=each["time"] - START + 1) for each in outage] * backfilled
    events = [*traffic(0, 12), *outage, *backfill, *traffic(20, 35)]
    predictions, _, steps = run(events, settings_with(default_label=0, deadline="10d"))
    days = set(((steps["time"] - START) // DAY).astype(int).tolist())
    assert "defaulted" not in predictions
    assert days >= {0, 1, 21, 22}
    assert days & set(range(3, 20)) == (set(range(3, 20)) if backfilled else set())


def test_a_short_outage_spoils_only_the_cohorts_whose_labels_it_could_have_taken():
    events = [*traffic(0, 12), *traffic(12, 14, labels=False), *traffic(14, 50)]
    predictions, _, steps = run(events, settings_with(default_label=0))
    assert "defaulted" not in predictions
    assert predictions["expired"] == 48
    assert set(((steps["time"] - START) // DAY).astype(int).tolist()) == set(range(20)) - {12, 13}


def test_a_short_gap_in_labels_that_take_weeks_spoils_no_cohort():
    events = [predict("slow"), *traffic(0, 12), *traffic(12, 14, labels=False), *traffic(14, 25)]
    events += [label("slow", at=25 * DAY), *traffic(25, 50)]
    predictions, _, _ = run(events, settings_with(default_label=0))
    assert (predictions["defaulted"], predictions.get("expired")) == (48, None)


def test_a_nightly_pause_of_labels_is_an_outage_only_the_first_time():
    events = []
    for day in range(40):
        events += [*traffic(day, day + 0.5, step=600), *traffic(day + 0.5, day + 1, labels=False)]
    predictions, _, _ = run(events, settings_with(default_label=0))
    assert predictions["expired"] == 12
    assert predictions["defaulted"] >= 8 * 12


def test_a_backlog_of_large_cohorts_ripens_a_little_with_each_batch():
    settings, sizes = settings_with(default_label=0, deadline=150_000), []
    with scratch_engine(settings) as engine:
        for start in range(0, 240_000, 2000):
            events = [predict(at, at) for at in range(start, start + 2000)]
            # No label comes until 50,000 predictions are past their deadline; then all do, in order.
            events += [label(at, at=at) for at in range(0, start, 100)] * (start == 200_000)
            sizes.append(int(engine.process(batch_of(events, settings)).steps["deferred"].sum()))
    assert sum(sizes) > 40_000
    assert max(sizes) <= 6 * 2000 + 2000


def test_a_label_is_kept_for_the_most_patient_model():
    settings = parse_settings({"models": {"default": {"deadline": "2h"}, "patient": {"deadline": "30d"}}})
    events = [predict("a"), label("a"), *traffic(0, 1), predict("a", DAY, model="patient")]
    assert run(events, settings)[0].keys() == {"matched"}


def test_a_label_that_fits_is_not_lost_behind_an_early_one_that_does_not():
    predictions, _, steps = run([label("a", "n/a"), label("a", 3), predict("a")])
    assert (predictions, steps["label"].tolist()) == ({"matched": 1}, [3])


def test_a_mass_expiry_is_counted_in_full_a_slice_at_a_time(monkeypatch):
    monkeypatch.setattr(join, "_SWEEP_ROWS", 100)
    monkeypatch.setattr("monitor.state.timeline._CHUNK_ROWS", 100)
    with scratch_engine(settings_with()) as engine:
        engine.process(batch_of([predict(id, id) for id in range(10_000)]))
        engine.spill()
        engine.process(batch_of(list(traffic(40, 41))))
        assert engine.sweeping
        assert engine.snapshot().models[0].predictions["expired"] == 10_000


def test_one_id_may_have_very_many_predictions():
    settings = settings_with(identity=["horizon"])
    predictions, _, steps = run([*(predict("a", horizon=each) for each in range(3000)), label("a")], settings)
    assert predictions == {"matched": 3000}
    assert len(set(steps["key"].tolist())) == 3000


def test_nothing_of_a_lapsed_id_stays_in_the_store():
    with scratch_engine(settings_with(deadline="1d")) as engine:
        for day in range(20):
            engine.process(batch_of([*traffic(day, day + 1), label(f"stray{day}", at=(day + 1) * DAY)]))
            engine.spill()
        assert 24 <= len(list(engine.store.scan(b"j", b"k"))) <= 30
        assert len(list(engine.store.scan(b"d", b"e"))) < 8
