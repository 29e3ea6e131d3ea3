"""The daemon over HTTP, as a process."""

import itertools
import json
import random
import resource
import subprocess
import threading
import time

import httpx
import pytest

from tests.support.daemon import COMMAND, Daemon
from tests.support.servers import free_port, wait_for


def predictions(ids, model="default"):
    return [{"id": id, "model": model, "prediction": 0} for id in ids]


def labels(ids):
    return [{"id": id, "label": random.Random(id).gauss(0, 1)} for id in ids]


def command(*words, env=None):
    return subprocess.run([*COMMAND, *words], capture_output=True, text=True, env=env, timeout=120)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon"), "[limits]\nrequest_bytes = 200_000") as running:
        yield running


def test_what_is_acknowledged_shows_at_once(daemon):
    for start in range(0, 3000, 100):
        ids = range(start, start + 100)
        assert daemon.post("predictions", predictions(ids, "eta")).json() == {"accepted": 100, "rejected": []}
        daemon.post("labels", labels(ids)).raise_for_status()
    scrape = daemon.scrape()
    assert scrape.total("predictions_total", model="eta", outcome="matched") == 3000
    assert scrape.total("coverage_ratio", model="eta", interval="adaptive") == pytest.approx(0.9, abs=0.03)
    assert daemon.thresholds()["eta"]["targets"][0]["threshold"] == scrape.total("threshold", model="eta")
    assert daemon.http.get("/").status_code == daemon.http.get("/v1/page").status_code == 200


def test_bad_events_are_listed_and_the_rest_go_on(daemon):
    events = [*predictions(["ok"], "bad"), {"id": "x", "prediction": "many"}, None, {"prediction": 1}]
    reply = daemon.post("predictions", events)
    assert (reply.status_code, reply.json()["accepted"]) == (200, 1)
    assert [each["index"] for each in reply.json()["rejected"]] == [1, 2, 3]
    assert all(each["reason"] and each["message"] for each in reply.json()["rejected"])
    unfit = daemon.post("labels", {"id": "ok", "label": "cat"})
    assert (unfit.status_code, unfit.json()["rejected"][0]["reason"]) == (422, "unfit_for_model")
    assert daemon.http.post("/v1/labels", content=b"\xff{").status_code == 422
    assert daemon.post("labels", []).status_code == 200
    assert daemon.post("labels", labels(["ok"]), params={"source": "nowhere"}).status_code == 400


def test_a_body_past_the_limit_is_refused(daemon):
    assert daemon.http.post("/v1/labels", content=b" " * 200_001).status_code == 413
    assert daemon.http.post("/v1/labels", content=iter([b" " * 150_000] * 2)).status_code == 413


def test_a_flood_of_faults_is_not_a_flood_of_log_lines(daemon):
    daemon.post("predictions", [{"id": id, "prediction": "private words"} for id in range(2000)])
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert 1 <= sum(line["message"].startswith("rejected") for line in lines) <= 60
    assert "private words" not in daemon.log


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://pages.example"}, {"Host": "rebound.example"}, {"X-Forwarded-For": "192.0.2.1"}],
)
def test_a_web_page_cannot_use_the_browser_to_post(daemon, headers):
    assert daemon.post("predictions", predictions([1]), headers=headers).status_code == 401
    assert daemon.http.get("/metrics", headers=headers).status_code == 200


def test_a_second_process_on_the_folder_is_refused(daemon):
    second = command("run", "--state", daemon.state, "--listen", f"127.0.0.1:{free_port()}")
    assert second.returncode == 1
    assert f"in use by another conformal-monitor (process {daemon.process.pid})" in second.stderr


def test_commands_are_durable_and_explain_failure(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.post("predictions", predictions([1], "a/b c") + predictions([2], "kept"))
        assert "accepted as normal" in command("rebaseline", "kept", "--url", daemon.url).stdout
        assert "1 predictions pending" in command("retire", "a/b c", "--url", daemon.url).stdout
        daemon.kill()
        assert "no monitor answered" in command("retire", "kept", "--url", daemon.url).stderr
        assert daemon.start().thresholds().keys() == {"kept"}
        missing = command("retire", "a/b c", "--url", daemon.url)
        assert (missing.returncode, "no model named 'a/b c'" in missing.stderr) == (1, True)


def test_beyond_loopback_writes_and_raw_records_need_the_token(tmp_path):
    with Daemon(tmp_path, host="0.0.0.0") as daemon:
        assert "CONFORMAL_MONITOR_TOKEN" in daemon.post("labels", labels([1])).json()["error"]
        (tmp_path / "token").write_text("open-sesame\n")
        daemon.reload("token = { file = 'token' }")
        right = {"Authorization": "Bearer open-sesame"}
        broken = [{"id": "private-id", "prediction": "private words"}, *predictions(["private-too"])]
        wait_for(lambda: daemon.post("predictions", broken, headers=right).is_success, "the token to work")
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert daemon.post("labels", labels([1]), headers=headers).status_code == 401
            assert daemon.http.post("/v1/retire?model=default", headers=headers).status_code == 401
            for path in ("/v1/page", "/v1/page?model=default", "/metrics", "/v1/thresholds"):
                assert "private" not in daemon.http.get(path, headers=headers).raise_for_status().text
        assert "private words" in daemon.http.get("/v1/page", headers=right).text
        environment = daemon.env | {"CONFORMAL_MONITOR_TOKEN": "open-sesame"}
        assert command("rebaseline", "default", "--url", daemon.url, env=environment).returncode == 0
        assert "open-sesame" not in daemon.log + daemon.scrape().text


def test_settings_change_by_reload_and_by_restart(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.post("predictions", predictions(range(300)))
        daemon.post("labels", labels(range(200)))
        daemon.reload("[defaults]\ncoverage = 'high'")
        wait_for(lambda: daemon.scrape().values("settings_ok") == [0], "the refusal to show")
        assert daemon.scrape().values("target_coverage_ratio") == [0.9]
        daemon.reload("[defaults]\ncoverage = 0.8")
        wait_for(lambda: daemon.scrape().values("settings_ok") == [1], "the reload")
        assert daemon.scrape().values("target_coverage_ratio") == [0.8]
        assert daemon.thresholds()["default"]["window_size"] == 200
        assert daemon.stop() == 0

        daemon.config.write_text("[defaults]\ncoverage = 0.8\nscore = 'signed'")
        daemon.start().post("labels", labels(range(200, 300)))
        assert "score changed; reset: " in daemon.log
        assert daemon.scrape().total("predictions_total", outcome="matched") == 300


def test_no_acknowledged_event_is_lost_to_kill_9(tmp_path):
    chance, numbers, acknowledged = random.Random(0), itertools.count(), []

    def send(daemon):
        with httpx.Client(base_url=daemon.url, trust_env=False) as http:
            while True:
                ids = [next(numbers) for _ in range(20)]
                try:
                    http.post("/v1/predictions", json=predictions(ids)).raise_for_status()
                except httpx.HTTPError:
                    return
                acknowledged.extend(ids)

    with Daemon(tmp_path) as daemon:
        for _ in range(10):
            senders = [threading.Thread(target=send, args=[daemon]) for _ in range(3)]
            for sender in senders:
                sender.start()
            time.sleep(chance.uniform(0.05, 0.4))
            daemon.kill()
            for sender in senders:
                sender.join()
            daemon.start()
        daemon.post("labels", labels(acknowledged)).raise_for_status()
        scrape = daemon.scrape()
    assert scrape.total("labels_total", outcome="matched") == len(acknowledged) > 0
    assert scrape.total("predictions_total", outcome="duplicate") == 0


def test_a_full_disk_stops_acknowledgements_and_loses_nothing(tmp_path):
    with Daemon(tmp_path) as daemon:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        for start in range(0, 100_000, 500):
            if start == 1500:  # from here on, not even a new log file can be written
                resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
            if (reply := daemon.post("predictions", predictions(range(start, start + 500)))).is_error:
                break
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert "File too large" in reply.json()["error"]
        time.sleep(3)  # past a retry
        assert daemon.post("labels", labels([0])).status_code == 503
        assert daemon.scrape().values("store_ok") == [0]
        assert daemon.http.get("/healthz").status_code == 200
        assert "nothing is taken until the state can be written" in daemon.log

        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        resent = predictions(range(start, start + 500))
        wait_for(lambda: daemon.post("predictions", resent).is_success, "intake to resume")
        daemon.kill()
        daemon.start().post("labels", labels(range(start + 500)))
        scrape = daemon.scrape()
    assert scrape.total("labels_total", outcome="matched") == start + 500
    assert scrape.total("pending_predictions") == 0
