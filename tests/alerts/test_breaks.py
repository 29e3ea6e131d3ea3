"""The alerts on a model's errors, intervals and predictions, through the real engine."""

import numpy as np
import pytest

from tests.benchmarks import alerts as benchmark
from tests.support.traffic import DAY, HOUR, START, play, scaled, sparse, steady

BROKEN, COVERAGE = "ExchangeabilityBroken", "CoverageBelowTarget"
AT = 6020


@pytest.fixture
def random():
    return np.random.default_rng(11)


def after(traffic, start=AT):
    return np.arange(len(traffic.time)) >= start


def test_a_lasting_break_is_one_episode_that_pages_and_settles(random):
    traffic = scaled(steady(random, 16_000), 3, AT)
    played = play(traffic.but(version=after(traffic) * 1))
    (episode,) = played.episodes(BROKEN)
    told = [(each.severity, each.end is None) for each in played.changes if each.alert == BROKEN]
    assert told == [("warning", True), ("page", True), ("page", False)]
    assert episode.kind == "errors larger"
    assert episode.value == pytest.approx(0.417, abs=0.06)  # P(|3 Z| < 1.645)
    assert abs(episode.changed - traffic.time[AT]) <= HOUR
    assert episode.start < traffic.time[AT + 200] < traffic.time[AT + 5000] < episode.end
    assert f"covers {episode.value:.1%}" in episode.summary
    assert "new model version" in episode.summary
    (widened,) = played.episodes("IntervalsWidened")
    assert widened.value == pytest.approx(3, rel=0.3)
    assert not played.episodes(COVERAGE)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("errors larger", lambda errors, _: errors * 1.35),
        ("errors smaller", lambda errors, _: errors * 0.5),
        ("biased up", lambda errors, _: errors + 0.6),
        ("biased down", lambda errors, _: errors - 0.6),
        ("heavier tail", lambda errors, draws: errors * np.where(draws < 0.05, 8, 1)),
    ],
)
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_mild_break_warns_with_its_kind(random, kind, change, scale):
    traffic = steady(random, 12_000)
    residual = np.where(after(traffic), change(traffic.residual, random.random(12_000)), traffic.residual)
    episodes = play(traffic.but(residual=residual * scale)).episodes(BROKEN)
    assert [(each.kind, each.severity) for each in episodes] == [(kind, "warning")]


@pytest.mark.parametrize("target", [0.5, 0.8, 0.995])
def test_a_severe_break_pages_at_any_target_and_calm_does_not(random, target):
    traffic = scaled(steady(random, 9000), 10, AT)
    played = play(traffic, coverage=target)
    assert [(each.severity, each.escalations) for each in played.episodes(BROKEN)] == [("page", ())]
    assert min(each.start for each in played.episodes()) > traffic.time[AT]


def test_a_worse_break_escalates_the_open_episode(random):
    traffic = scaled(scaled(steady(random, 9000), 2, AT), 3, 7000)
    (episode,) = play(traffic).episodes(BROKEN)
    (escalation,) = episode.escalations
    assert traffic.time[7000] < escalation < traffic.time[7400]


def test_an_episode_closes_when_the_stream_returns(random):
    traffic = scaled(steady(random, 14_000), 3, AT, 9000)
    (episode,) = play(traffic, alerts={"settle_after": "1y"}).episodes(BROKEN)
    assert traffic.time[9000] < episode.end < traffic.time[9600]
    assert episode.value < 0.5  # it keeps the figures of the break


def test_a_repair_after_settling_is_no_news_and_a_second_break_is(random):
    traffic = scaled(scaled(steady(random, 24_000), 1.5, AT, 12_000), 1.5, 20_000)
    episodes = play(traffic).episodes(BROKEN)
    assert [int(np.searchsorted(traffic.time, each.start)) // 1000 for each in episodes] == [6, 20]


@pytest.mark.parametrize(
    ("make", "within"),
    [(benchmark.slow_ramp, 40_000), (benchmark.slower_deliveries, 2500), (benchmark.served_drop, 500)],
)
def test_it_catches(random, make, within):
    assert benchmark.labels_until(*make(random)) <= within


def test_it_catches_a_break_when_one_prediction_in_twenty_gets_a_label(random):
    traffic = sparse(random, scaled(steady(random, 70_000, every=1.0), 3, 60_000), 0.05)
    (episode,) = play(traffic).episodes(BROKEN)
    assert traffic.time[60_000] < episode.start < traffic.time[65_000]


def test_a_fault_in_every_segment_is_one_notification(random):
    traffic = scaled(steady(random, 30_000), 3, 10_000).but(segment=random.integers(6, size=30_000))
    played = play(traffic.but(served=1.645), segment_by=["region"])
    assert [each.segment for each in played.episodes(BROKEN) + played.episodes(COVERAGE)] == ["", ""]


@pytest.mark.parametrize(("factor", "segment"), [(5, ""), (1.4, "s2")])
def test_a_fault_in_one_segment_names_it(random, factor, segment):
    traffic = steady(random, 30_000).but(segment=random.integers(8, size=30_000))
    hit = after(traffic, 15_000) & (traffic.segment == 2)
    played = play(traffic.but(residual=traffic.residual * np.where(hit, factor, 1)), segment_by=["region"])
    (episode,) = played.episodes(BROKEN)
    assert (episode.segment, episode.moved) == (segment, ("s2",))
    assert "s2" in episode.summary


def test_served_coverage_pages_until_it_recovers(random):
    served = np.where(np.arange(12_000) // 4000 == 1, 1.036, 1.645)
    traffic = steady(random, 12_000).but(served=served)
    (episode,) = play(traffic).episodes()
    assert (episode.alert, episode.severity, episode.kind) == (COVERAGE, "page", "served")
    assert episode.value == pytest.approx(0.7, abs=0.05)
    assert traffic.time[8000] < episode.end < traffic.time[10_500]
    assert not play(traffic, alerts={"coverage_tolerance": 0.25}).episodes()
    assert play(traffic, alerts={"page_after": "1d"}).episodes()[0].start > traffic.time[3800] + DAY


def test_served_intervals_that_errors_outgrow_page_before_the_monitor_has_adapted(random):
    traffic = scaled(steady(random, 9000, delay=600 * 60), 1.587, AT).but(served=1.645)
    (episode,) = play(traffic).episodes(COVERAGE)
    assert episode.start <= traffic.label_time[AT + 500]


def test_a_short_burst_of_misses_does_not_page(random):
    traffic = steady(random, 8000).but(served=np.where(np.arange(8000) // 100 == 50, 0.0, 1.645))
    assert not play(traffic).episodes()


@pytest.mark.parametrize(
    ("kind", "served", "method"), [("served", 1.645, "adaptive"), ("adaptive", np.nan, "split")]
)
def test_intervals_that_do_not_adapt_still_page_once_the_break_has_settled(random, kind, served, method):
    played = play(scaled(steady(random, 30_000), 3, AT).but(served=served), method=method)
    (broken,), (low,) = played.episodes(BROKEN), played.episodes(COVERAGE)
    assert broken.end is not None
    assert (low.kind, low.severity, low.end) == (kind, "page", None)


def test_coverage_that_is_low_in_spells_too_short_for_a_streak_pages(random):
    """Fixed intervals cover 90% of 400 labels, then 59% of the next 400, and so on."""
    traffic = steady(random, 14_000)
    bad = (np.arange(14_000) // 400 % 2 == 1) & after(traffic, 3000)
    played = play(traffic.but(residual=traffic.residual * np.where(bad, 2, 1)), method="split")
    (episode,) = played.episodes(COVERAGE)
    assert episode.start < traffic.time[8500]
    assert (episode.end, episode.value) == (None, pytest.approx(0.75, abs=0.06))


@pytest.mark.parametrize("spell", [500, 1000])
def test_coverage_that_comes_and_goes_does_not_page_for_each_spell(random, spell):
    traffic, label = steady(random, 16_000), np.arange(16_000)
    bad = (label // spell % 2 == 1) & (label > 3000) & (label < 12_000)
    _, last = play(traffic.but(served=np.where(bad, 0.8, 2.6))).episodes(COVERAGE)
    assert last.value < 0.88
    assert traffic.time[13_900] < last.end < traffic.time[14_500]


def test_a_segment_that_was_idle_while_the_whole_model_paged_pages_again(random):
    part = np.arange(24_000) // 6000
    segment = np.where((np.arange(24_000) % 8 == 0) & (part % 3 == 0), 0, 1)
    traffic = steady(random, 24_000).but(
        segment=segment, served=np.where((segment == 0) | (part == 1), 0.8, 2.2)
    )
    episodes = play(traffic, segment_by=["region"]).episodes(COVERAGE)
    assert [(each.segment, each.end is None) for each in episodes] == [
        ("s0", False),
        ("", False),
        ("s0", True),
    ]


@pytest.mark.parametrize(
    ("kind", "scale", "shift"), [("higher", 1, 0.7), ("lower", 0.2, -5), ("more spread out", 2, 0)]
)
def test_predictions_shift_before_any_label_comes(random, kind, scale, shift):
    traffic = steady(random, 9000, delay=np.nan)
    prediction = np.where(after(traffic), traffic.prediction * scale + shift, traffic.prediction)
    (episode,) = play(traffic.but(prediction=prediction)).episodes()
    assert (episode.alert, episode.kind, episode.severity) == ("PredictionsShifted", kind, "warning")


def test_daily_and_weekly_rhythms_of_predictions_are_normal(random):
    traffic = steady(random, 23_000)
    days = (traffic.time - START) / DAY
    played = play(
        traffic.but(prediction=traffic.prediction + np.sin(2 * np.pi * days) + 0.5 * (days % 7 >= 5))
    )
    assert played.view.prediction_alarms > 10
    assert not played.episodes()


def test_a_break_is_seen_though_labels_that_took_milliseconds_take_a_few_more(random):
    """As when a client posts batches of predictions and labels in turn, and its machine gets busy."""
    traffic = scaled(steady(random, 4000), 3, 3000)
    time = START + 0.05 * (np.arange(4000) // 250)
    delay = np.where(after(traffic, 3000), 0.02, 0.004)
    (episode,) = play(traffic.but(time=time, label_time=time + delay)).episodes(BROKEN)
    assert episode.severity == "page"
