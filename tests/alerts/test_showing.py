"""What fires by the wall clock."""

import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace

from monitor.alerts.showing import Showing
from monitor.config.load import parse_settings
from monitor.engine.scratch import scratch_engine
from monitor.views.alerts import Episode
from monitor.views.snapshot import IntakeView, ShardView
from tests.benchmarks import alerts_streams
from tests.support.shared import shared_file
from tests.support.traffic import DAY, HOUR, MINUTE, START, Traffic, play, steady

NOW = START + 10 * DAY
BREAK = Episode(alert="ExchangeabilityBroken", model="default", start=NOW - 10)


@pytest.fixture(scope="module")
def snapshot():
    """Ten days of steady traffic, received until NOW, with labels still owed."""
    batch = steady(np.random.default_rng(1), 14_400, delay=600.0).batch()
    batch = batch.take(np.flatnonzero(batch.rows["time"] < NOW))
    return play(dataclasses.replace(batch, received=NOW)).snapshot


def fired(showing, snapshot, now, *episodes, **intake):
    view = ShardView(
        name="default",
        snapshot=replace(snapshot, episodes=episodes),
        intake=IntakeView(**{"caught_up": now} | intake),
    )
    return {each.alert: each.severity for each in showing.update(view, now)}


def receiving(snapshot, predictions, labels):
    model = replace(snapshot.models[0], prediction_received=predictions, label_received=labels)
    return replace(snapshot, models=(model,))


def test_an_episode_that_comes_and_goes_between_two_looks_shows_for_five_minutes(snapshot):
    showing, closed = Showing(), replace(BREAK, end=NOW - 5)
    snapshot = receiving(snapshot, 0.0, 0.0)
    assert not fired(showing, snapshot, NOW)
    assert [bool(fired(showing, snapshot, NOW + later, closed)) for later in (1, 300, 302)] == [
        True,
        True,
        False,
    ]


def test_a_long_episode_goes_when_it_closes(snapshot):
    showing, snapshot = Showing(), receiving(snapshot, 0.0, 0.0)
    assert fired(showing, snapshot, NOW, BREAK) == fired(showing, snapshot, NOW + HOUR, BREAK) != {}
    assert not fired(showing, snapshot, NOW + HOUR + 1, replace(BREAK, end=NOW + HOUR))


def test_a_late_page_gets_five_minutes_of_its_own(snapshot):
    showing, snapshot, page = Showing(), receiving(snapshot, 0.0, 0.0), replace(BREAK, severity="page")
    fired(showing, snapshot, NOW, BREAK)
    fired(showing, snapshot, NOW + HOUR, page)
    assert fired(showing, snapshot, NOW + HOUR + 200, replace(page, end=NOW + HOUR)) == {BREAK.alert: "page"}


def test_a_warning_does_not_cut_a_short_page_short(snapshot):
    showing, snapshot = Showing(), receiving(snapshot, 0.0, 0.0)
    episodes = replace(BREAK, severity="page", end=NOW - 5), replace(BREAK, start=NOW - 5)
    fired(showing, snapshot, NOW)
    seen = [fired(showing, snapshot, NOW + later, *episodes)[BREAK.alert] for later in (1, 300, 302)]
    assert seen == ["page", "page", "warning"]


def test_nothing_old_shows_during_or_after_a_catch_up(snapshot):
    showing, now, closed = Showing(), NOW + HOUR, replace(BREAK, end=NOW - 5)
    still_open = replace(BREAK, alert="CoverageBelowTarget", severity="page")
    assert not fired(showing, snapshot, now, catching_up=True)
    assert not fired(showing, snapshot, now + 1, BREAK, catching_up=True)
    assert fired(showing, snapshot, now + 2, closed, still_open) == {"CoverageBelowTarget": "page"}
    assert fired(showing, snapshot, now + 400, closed, still_open, catching_up=True) == {
        "CoverageBelowTarget": "page"
    }


def test_a_restart_does_not_show_closed_episodes_again(snapshot):
    showing = Showing()
    assert not any(fired(showing, snapshot, NOW + later, replace(BREAK, end=NOW - 5)) for later in (0, 1))


def test_a_total_silence_fires_though_event_time_stands_still(snapshot):
    showing = Showing()
    assert not any(fired(showing, snapshot, NOW + later) for later in (0, 4 * MINUTE))
    assert fired(showing, snapshot, NOW + 6 * MINUTE) == {
        "PredictionsStopped": "warning",
        "LabelsStopped": "warning",
    }
    assert not fired(showing, receiving(snapshot, NOW + HOUR, NOW + HOUR), NOW + HOUR)


def test_silent_labels_page_while_predictions_come(snapshot):
    showing = Showing()
    fired(showing, snapshot, NOW)
    assert fired(showing, receiving(snapshot, NOW + HOUR, NOW), NOW + HOUR) == {"LabelsStopped": "page"}


def test_a_dead_broker_is_lag_and_not_silence(snapshot):
    showing = Showing()
    seen = [fired(showing, snapshot, NOW + later, caught_up=NOW, broker_up=False) for later in (0, 600, HOUR)]
    assert seen == [{}, {"MonitorLagging": "warning"}, {"MonitorLagging": "page"}]


def test_delivery_in_daily_uploads_is_learned(snapshot):
    showing, days = Showing(), []
    for day in range(5):
        received = receiving(snapshot, NOW + day * DAY, NOW + day * DAY)
        fired(showing, received, NOW + day * DAY)
        days.append(bool(fired(showing, received, NOW + (day + 0.9) * DAY)))
    assert days == [True, True, False, False, False]


def silences(batch, every):
    """The days on which a silence shows when the events are received as they happen."""
    showing, times, days = Showing(), batch.rows["time"], set()
    with scratch_engine(parse_settings({})) as engine:
        for now in np.arange(times[0], min(times[-1], times[0] + 30 * DAY), every) + every:
            part = batch.take(slice(*np.searchsorted(times, [now - every, now])))
            if len(part):
                engine.process(dataclasses.replace(part, received=part.rows["time"][-1]))
            if fired(showing, engine.snapshot(), now):
                days.add(int((now - 1 - times[0]) // DAY))
    return days


def test_a_job_that_runs_on_working_days_is_normal_after_its_first_night():
    day, second = np.divmod(np.arange(3000), 100)
    time = (START + day * DAY + second)[day % 7 < 5]
    assert silences(Traffic(time, np.zeros(len(time)), time + 60).batch(), 4 * HOUR) <= {0}


@pytest.mark.parametrize("name", ["flights_delay", "covid_tests"])
def test_real_nights_are_normal(name):
    shared_file("streams")
    assert not silences(alerts_streams.streams()[name], 2 * HOUR)
