"""Labels that stop or stop matching, and records that are refused."""

import numpy as np
import pytest

from monitor.events.batch import REASONS, Fault
from tests.support import traffic
from tests.support.traffic import DAY, HOUR, START, play, steady


@pytest.fixture
def random():
    return np.random.default_rng(31)


def test_labels_that_stop_page_until_they_resume(random):
    stop, resume = START + 2 * DAY, START + 3 * DAY
    played = play(traffic.outage(random, steady(random, 6000), stop, resume, true_times=True, order="time"))
    (episode,) = played.episodes()
    assert (episode.alert, episode.severity) == ("LabelsStopped", "page")
    assert stop < episode.start < stop + HOUR
    assert episode.end == pytest.approx(resume, abs=180)


def test_a_nightly_batch_is_missed_only_when_nights_go_by_without_it(random):
    nightly = traffic.nightly(random, steady(random, 3000, every=600.0), true_times=False, order="time")
    stopped = np.where(nightly.arrival < START + 15 * DAY, nightly.arrival, np.nan)
    (episode,) = play(nightly.but(arrival=stopped, label_time=stopped)).episodes()
    assert episode.alert == "LabelsStopped"
    assert 1.5 * DAY < episode.start - np.nanmax(stopped) < 2.5 * DAY


def test_labels_that_never_begin(random):
    (episode,) = play(steady(random, 3000, delay=np.nan), deadline="1d").episodes()
    assert (episode.alert, episode.kind) == ("LabelsStopped", "none yet")


def test_a_gap_in_traffic_comes_back_as_a_gap_in_slow_labels(random):
    assert not play(traffic.gap(steady(random, 30_000, delay=5 * DAY), 15_000, 2 * DAY)).episodes()


def test_ids_that_never_match_warn_and_then_page(random):
    played = play(steady(random, 2000).but(id_offset=1))
    told = [(each.alert, each.model, each.kind, each.severity) for each in played.changes]
    assert told == [("JoinFailing", "default", "never matched", severity) for severity in ("warning", "page")]


def joined_late(random, days, delay, share=1.0, **changes):
    """Topics that were live before the monitor read them: its first labels are of earlier predictions."""
    count = int((days * DAY + delay) / 120)
    time = np.sort(random.uniform(START - delay, START + days * DAY, count))
    whole = traffic.Traffic(time, random.normal(size=count), time + delay * random.uniform(0.8, 1, count))
    batch = traffic.sparse(random, whole, share).but(**changes).batch()
    return batch.take(np.flatnonzero(batch.rows["time"] >= START))


@pytest.mark.parametrize("share", [1.0, 0.3])
def test_a_first_start_on_live_topics_is_quiet(random, share):
    played = [play(joined_late(random, 1.5, 20 * HOUR, share)) for _ in range(20)]
    assert all(each.snapshot.models[0].predictions["matched"] > 50 for each in played)
    assert sum(bool(each.episodes()) for each in played) <= 4  # up to 1 in 10 looks like a fresh start


def test_labels_slower_than_a_day_never_page_at_a_first_start_and_a_hold_back_keeps_them_quiet(random):
    batch = joined_late(random, 5, 3 * DAY, 0.5)
    assert [(each.alert, each.severity) for each in play(batch).episodes()] == [("JoinFailing", "warning")]
    assert not play(batch, alerts={"hold_back": "3d"}).episodes()


def test_ids_that_never_match_on_live_topics_warn_after_a_day_and_page_at_the_deadline(random):
    (episode,) = play(joined_late(random, 4, HOUR, 0.5, id_offset=1), deadline="3d").episodes()
    assert (episode.alert, episode.kind) == ("JoinFailing", "never matched")
    assert (episode.start, episode.paged) == pytest.approx((START + DAY, START + 3 * DAY), abs=HOUR)


@pytest.mark.parametrize("delay", [600.0, DAY])
def test_ids_that_never_match_warn_at_once_where_labels_begin_after_the_predictions(random, delay):
    (episode,) = play(steady(random, 2000, delay=delay).but(id_offset=1)).episodes()
    assert episode.start < START + delay + HOUR


@pytest.mark.parametrize("share", [1.0, 0.95])
def test_a_join_that_breaks_is_one_page(random, share):
    broken = (np.arange(6000) // 2000 == 1) & (random.random(6000) < share)
    healthy = steady(random, 6000)
    episodes = play(healthy.but(id_offset=broken * 1)).episodes()
    assert [(each.alert, each.severity) for each in episodes] == [("JoinFailing", "page")]
    assert healthy.time[2000] < episodes[0].start < healthy.time[2300]
    assert healthy.time[4000] < episodes[0].end < healthy.time[4200]


def test_a_source_that_has_always_carried_other_ids_is_normal(random):
    healthy = steady(random, 20_000)
    assert not play(healthy.but(id_offset=(random.random(20_000) < 0.8) * 1)).episodes()


def rejecting(batch, rows):
    batch.rows["reason"][rows] = REASONS.index("bad_number")
    for row in rows:
        batch.notes[row] = Fault("not a number")
    return batch


@pytest.mark.parametrize(("kind", "model"), [(0, "default"), (1, "")])
def test_a_run_of_rejected_records_warns(random, kind, model):
    batch = rejecting(steady(random, 6000).batch(), range(2000 + kind, 3000, 10))
    (episode,) = play(batch).episodes()
    assert (episode.alert, episode.model, episode.severity) == ("RecordsRejected", model, "warning")
    assert episode.value == pytest.approx(0.1, abs=0.02)
    assert episode.end


def test_a_trickle_of_rejected_records_does_not(random):
    assert not play(rejecting(steady(random, 20_000).batch(), range(0, 40_000, 301))).episodes()
