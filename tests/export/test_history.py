import numpy as np
import pytest
from msgspec.structs import replace

from monitor.export.history import FEWEST_POINTS, MOST_POINTS, History
from monitor.state.codec import decode, encode
from monitor.views.alerts import AlertsView
from monitor.views.snapshot import Snapshot
from tests.export.views import NOW, model, stream, target, warming_stream

DAY = 86400


def add(history, time, coverage=0.9, evidence=-5.0):
    whole = stream("", (target(coverage),), AlertsView(evidence=evidence, alarms=0))
    history.add(Snapshot(models=(model("eta", whole, time=time),)))


def sampled(times, coverages=None):
    history = History()
    for position, time in enumerate(times):
        add(history, time, 0.9 if coverages is None else coverages[position])
    return history


def test_a_long_run_keeps_its_start_its_recent_detail_and_all_between():
    times = NOW + 60.0 * np.arange(20_000)
    kept = sampled(times).series("eta")["time"]
    assert len(kept) <= MOST_POINTS
    assert kept[0] == times[0]
    assert np.array_equal(kept[-150:], times[-150:])
    assert np.diff(kept).min() > 0
    assert np.diff(kept).max() < (times[-1] - times[0]) / 250


def test_a_replay_that_fits_is_kept_as_sampled():
    times, coverages = NOW + np.linspace(0, 41 * 7 * DAY, 1000), np.linspace(0.7, 0.9, 1000)
    series = sampled(times, coverages).series("eta")
    assert np.array_equal(series["time"], times)
    assert np.array_equal(series["adaptive"], coverages)


def test_a_slow_present_does_not_wipe_out_a_fast_past():
    backlog = NOW + np.linspace(0, 280 * DAY, 1000)
    kept = sampled([*backlog, *(backlog[-1] + np.arange(1, 8000))]).series("eta")["time"]
    assert np.diff(kept).max() < 2 * DAY


@pytest.mark.parametrize("seed", range(3))
def test_merging_keeps_the_mean_and_the_peak(seed):
    random = np.random.default_rng(seed)
    times = NOW + random.lognormal(2, 2, 4000).cumsum()
    coverages, evidence = random.uniform(0.5, 1, 4000), random.normal(-5, 1, 4000)
    history = History()
    for sample in zip(times, coverages, evidence, strict=True):
        add(history, *sample)
    series = history.series("eta")
    assert series["samples"].sum() == 4000
    assert np.average(series["adaptive"], weights=series["samples"]) == pytest.approx(coverages.mean())
    assert series["evidence"].max() == evidence.max()
    assert np.isnan(series["served"]).all()
    assert np.diff(series["time"]).min() > 0


def test_a_clock_that_stands_still_updates_its_point():
    series = sampled([NOW, NOW + 1, NOW + 1, NOW + 1], [0.9, 0.9, 0.8, 0.7]).series("eta")
    assert series["adaptive"].tolist() == [0.9, 0.7]


def test_a_clock_that_goes_back_drops_what_lay_ahead():
    assert sampled([10.0, 20.0, 30.0, 15.0]).series("eta")["time"].tolist() == [10, 15]


def test_a_warming_model_has_no_gauges_and_a_retired_one_is_forgotten():
    history = sampled([NOW])
    history.add(Snapshot(models=(model("new", warming_stream()),)))
    assert np.isnan(history.series("new")["adaptive"]).tolist() == [True]
    assert len(history.series("eta")["time"]) == 0


def test_a_stray_first_time_is_not_charted():
    history = History()
    history.add(Snapshot(models=(model("eta", warming_stream(), time=1.0, pending=1, predictions={}),)))
    add(history, NOW)
    assert history.series("eta")["time"].tolist() == [NOW]


def test_memory_is_bounded_at_two_thousand_models():
    [points] = sampled(NOW + np.arange(MOST_POINTS)).dump()["points"].values()
    names = [str(number) for number in range(2000)]
    history = History(History().dump() | {"points": dict.fromkeys(names[:20], points)})
    one = model("")
    for step in range(FEWEST_POINTS + 20):
        models = tuple(replace(one, name=name, time=NOW + DAY + step) for name in names)
        history.add(Snapshot(models=models))
    assert max(len(history.series(name)["time"]) for name in names) <= FEWEST_POINTS
    assert len(encode(history.dump())) < 29e6


def test_it_resumes_exactly():
    history = sampled(NOW + np.arange(MOST_POINTS - 10))
    resumed = History(decode(encode(history.dump())))
    for each in history, resumed:
        for step in range(50):
            add(each, NOW + DAY + step, 0.8)
    assert encode(resumed.dump()) == encode(history.dump())


def test_saved_columns_go_by_name():
    saved = {"columns": ["gone", "samples", "time"], "points": {"eta": np.array([[7.0, 1.0, NOW]])}}
    series = History(saved).series("eta")
    assert series["time"].tolist() == [NOW]
    assert np.isnan(series["adaptive"]).all()
