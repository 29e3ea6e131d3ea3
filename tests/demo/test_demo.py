import contextlib
import json
import os
import signal
import statistics
import subprocess
import time

import httpx
import pytest

from monitor.demo import flights
from tests.support.daemon import COMMAND, Scrape
from tests.support.servers import free_port, wait_for


@contextlib.contextmanager
def demo(folder, *flags):
    """The command in a process of its own, and a function that gives what it has printed."""
    (folder / "temporary").mkdir(exist_ok=True)
    env = os.environ | {"TMPDIR": str(folder / "temporary")}
    with (folder / "output").open("w") as output:
        process = subprocess.Popen(
            [*COMMAND, "demo", *flags], stdout=output, stderr=output, cwd=folder, env=env
        )

    def printed():
        text = (folder / "output").read_text()
        assert process.poll() is None, text
        return text

    try:
        yield process, printed
    finally:
        process.kill()
        process.wait()


def test_the_data_is_small_and_its_labels_come_after_their_flights():
    assert flights.FILE.stat().st_size < 2_000_000
    delays = [flight.arrived - flight.departed for flight in flights.load_flights() if flight.arrived]
    assert 0 < min(delays) < 3600 < statistics.median(delays) < max(delays) < 86400


def test_the_story_plays_and_the_page_stays_up(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with demo(tmp_path, "--listen", address, "--speed", "1e6") as (process, printed):
        wait_for(lambda: "Done." in printed(), "the story's end", timeout=280)
        text = printed()
        scrape = Scrape(httpx.get(f"http://{address}/metrics", trust_env=False, timeout=60).text)
        assert httpx.get(f"http://{address}/", trust_env=False).status_code == 200
        process.terminate()
        assert process.wait(60) == 0
    assert "\x1b" not in text
    assert f"http://{address}" in text
    assert not list((tmp_path / "temporary").iterdir())

    before, fault = text.split("fault removed")[0].split("INJECTED FAULT")
    assert "(page)" not in before
    assert "ExchangeabilityBroken (page)" in fault
    assert scrape.total("predictions_total", outcome="matched") > 45_000
    assert (
        scrape.total("predictions_total", outcome="rejected")
        + scrape.total("predictions_total", outcome="duplicate")
        == 0
    )

    def coverage(interval):
        own = {"interval": interval, "segment": ""}
        return scrape.total("covered_total", **own) / scrape.total("scored_total", **own)

    assert coverage("adaptive") == pytest.approx(0.9, abs=0.02)
    assert coverage("served") == pytest.approx(0.9, abs=0.03)
    assert coverage("frozen") < 0.7


def test_beyond_loopback_it_feeds_itself_and_lets_nobody_else_post(tmp_path):
    port = free_port()
    with demo(tmp_path, "--listen", f"0.0.0.0:{port}") as (process, printed):
        wait_for(lambda: "12 Oct" in printed(), "figures", timeout=280)
        assert httpx.post(f"http://127.0.0.1:{port}/v1/labels", json=[], trust_env=False).status_code == 401
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


def test_ctrl_c_during_a_cold_start_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    with demo(tmp_path, "--listen", "127.0.0.1:0") as (process, printed):
        wait_for(lambda: "compiling" in printed(), "the start")
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
    assert "Traceback" not in (tmp_path / "output").read_text()
    assert not list((tmp_path / "temporary").iterdir())


def test_the_feed_waits_for_a_broker(tmp_path):
    with demo(tmp_path, "--feed-kafka", f"127.0.0.1:{free_port()}") as (process, printed):
        wait_for(lambda: "Waiting for the broker" in printed(), "the notice")
        process.terminate()
        assert process.wait(60) == 0


def test_the_feed_produces_the_flights_at_the_present_time(tmp_path, broker):
    began = time.time()
    with demo(tmp_path, "--feed-kafka", broker.address, "--speed", "30000") as (process, printed):
        wait_for(lambda: printed() and len(broker.read("labels")) > 100, "labels", interval=1)
        process.terminate()
        assert process.wait(60) == 0
    predictions, labels = (
        {event["id"]: event for event in (json.loads(record.value) for record in broker.read(topic))}
        for topic in ("predictions", "labels")
    )
    assert all(
        began < predictions[name]["time"] < label["time"] < time.time() for name, label in labels.items()
    )
    assert {event["origin"] for event in predictions.values()} == {"EWR", "JFK", "LGA"}
