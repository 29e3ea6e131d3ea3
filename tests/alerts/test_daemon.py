"""Episodes as on-call meets them: on a real daemon's metrics and in its log."""

import time

import numpy as np

from tests.support.daemon import Daemon


def send(daemon, errors, first=0, times=None):
    """Predictions and then their labels, 250 at a time. Without `times` they take their receipt times."""
    for start in range(0, len(errors), 250):
        ids = range(start, min(start + 250, len(errors)))
        events = [{"id": first + at} | ({"time": times[at]} if times else {}) for at in ids]
        assert daemon.post("predictions", [event | {"prediction": 0.0} for event in events]).is_success
        labels = [event | {"label": errors[at]} for event, at in zip(events, ids, strict=True)]
        assert daemon.post("labels", labels).is_success


def comes_to_fire(daemon, alert, metric="alert"):
    deadline = time.monotonic() + 60
    while not daemon.scrape().total(metric, alert=alert) and time.monotonic() < deadline:
        time.sleep(0.2)
    return daemon.scrape().total(metric, alert=alert) == 1


def test_a_break_pages_and_survives_a_kill(tmp_path):
    errors = np.random.default_rng(1).normal(size=4000)
    with Daemon(tmp_path) as daemon:
        send(daemon, errors[:3000].tolist())
        assert set(daemon.scrape().values("alert")) == {0}
        send(daemon, (3 * errors[3000:]).tolist(), first=3000)
        assert comes_to_fire(daemon, "ExchangeabilityBroken", "alert_paging")
        assert "Errors have grown" in daemon.log
        daemon.kill()
        daemon.start()
        assert comes_to_fire(daemon, "ExchangeabilityBroken")


def test_a_total_silence_fires(tmp_path):
    with Daemon(tmp_path, '[defaults.alerts]\nshortest_silence = "1s"\n') as daemon:
        send(daemon, [0.0] * 200, times=(time.time() - 1 + np.arange(200) / 200).tolist())
        assert comes_to_fire(daemon, "PredictionsStopped")
