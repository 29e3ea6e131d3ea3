"""The client's queue and its HTTP manners, against a server that misbehaves on cue."""

import json
import math
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from monitor.errors import MonitorError
from monitor.models import Client, Http, Kafka
from tests.support.servers import wait_for

POINT = {"prediction": 1.0}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"models": self.server.models})

    def do_POST(self):
        server = self.server
        events = json.loads(self.rfile.read(int(self.headers["Content-Length"])), parse_constant=pytest.fail)
        server.requests.append((time.monotonic(), self.path, self.headers))
        server.open.wait()
        status, headers = server.script.pop(0) if server.script else (200, {})
        if len(json.dumps(events)) > server.limit:
            status = 413
        if status == 200:
            server.events += events
        if status:
            self.reply(status, {"rejected": []}, headers)

    def reply(self, status, content, headers=()):
        self.send_response(status)
        for header in dict(headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.events, server.requests, server.models = [], [], [], {}
        server.limit, server.open, server.url = (
            math.inf,
            threading.Event(),
            f"http://127.0.0.1:{server.server_port}",
        )
        server.open.set()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.open.set()
        server.shutdown()


def ids(server):
    return [event["id"] for event in server.events]


def test_faults_are_retried_in_order_and_retry_after_is_honoured(server):
    server.script = [(503, {"Retry-After": "1"}), (None, {}), (401, {}), (307, {"Location": "/elsewhere"})]
    with Client(Http(server.url)) as client:
        for number in range(50):
            client.serve(number, POINT)
        assert client.flush(60)
    assert ids(server) == list(range(50))
    assert server.requests[1][0] - server.requests[0][0] >= 1
    assert {path for _, path, _ in server.requests} == {"/v1/predictions"}
    assert (client.counts.sent, client.counts.retries, client.counts.queued) == (50, 4, 0)


def test_a_hung_monitor_blocks_no_request_and_a_full_queue_counts_its_drops(server):
    server.open.clear()
    with Client(Http(server.url), queue_bytes=2000) as client:
        assert {client.serve(number, POINT).status for number in range(500)} == {"warming"}
        kept = client.counts.queued
        assert 0 < kept < 50
        assert client.counts.dropped == 500 - kept
        assert not client.flush(0.1)
        server.open.set()
        assert client.flush(60)
        client.serve("later", POINT)
    assert (len(ids(server)), ids(server)[0], ids(server)[-1]) == (kept + 1, 0, "later")


def test_close_gives_up_at_its_timeout_and_counts_what_it_drops(server):
    server.open.clear()
    client = Client(Http(server.url))
    client.serve(1, POINT)
    assert not client.close(0.2)
    client.label(1, 2.0)
    assert (client.counts.dropped, client.counts.queued, client.flush()) == (2, 0, False)


def test_a_batch_that_is_too_large_is_split_and_only_a_huge_event_is_lost(server):
    server.limit = 1000
    with Client(Http(server.url)) as client:
        for number in range(40):
            client.serve(number, POINT, note="x" * 2000 * (number == 7))
    assert ids(server) == [number for number in range(40) if number != 7]
    assert (client.counts.sent, client.counts.rejected) == (39, 1)


def test_events_are_strict_json_whatever_they_are_given(server):
    with Client(
        Http(f"{server.url}/behind/proxy/", token="sesame", label_source="a b"), "m", version="2"
    ) as client:
        unbounded = {
            "prediction": np.float32(0.5),
            "served_lower": -math.inf,
            "served_upper": np.float64("inf"),
        }
        assert client.serve(np.int64(1), unbounded, time=5, shop=np.str_("a")).upper == math.inf
        client.label(1, np.bool_(True), time=datetime(2030, 1, 1, tzinfo=UTC))
        for unfit in (None, 3.5, np.ones(2), {"prediction": object()}):
            client.serve(2, unfit)
        client.serve(3, {})
    served = {"served_lower": "-Infinity", "served_upper": "Infinity"}
    assert server.events == [
        {"id": 1, "model": "m", "version": "2", "time": 5, "shop": "a", "prediction": 0.5, **served},
        {"id": 1, "model": "m", "time": "2030-01-01T00:00:00Z", "label": True},
    ]
    _, path, headers = server.requests[-1]
    assert (path, headers["Authorization"]) == ("/behind/proxy/v1/labels?source=a+b", "Bearer sesame")
    assert client.counts.rejected == 4


def test_many_threads_lose_and_repeat_nothing(server):
    with Client(Http(server.url)) as client, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: (client.serve(number, POINT), client.label(number, 1)), range(5000)))
    assert Counter(ids(server)) == dict.fromkeys(range(5000), 2)


def test_a_fork_sends_its_own_events_only_and_exit_flushes(server):
    server.script = [(503, {"Retry-After": "1"})]
    program = f"""
import os, sys, time
from monitor.models import Client, Http
client = Client(Http({server.url!r}))
client.label("before", 1)
while not client.counts.retries:
    time.sleep(0.01)
if os.fork() == 0:
    client.label("child", 1)
    sys.exit()
assert os.wait()[1] == 0
client.label("parent", 1)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=240)
    assert sorted(ids(server)) == ["before", "child", "parent"]


def test_thresholds_of_a_later_format_are_not_served(server):
    server.models = {"default": {"format": 2, "status": "ready"}}
    with Client(Http(server.url)) as client:
        wait_for(lambda: "format 2" in client.counts.last_error, "the refusal")
        assert client.serve(1, POINT).status == "warming"


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda: Http("127.0.0.1:9655"), "http://HOST:PORT"),
        (lambda: Http(token="two\nlines"), "control character"),
        (lambda: Kafka("kafka://127.0.0.1"), "host:port"),
        (lambda: Client(Http(), refresh=0), "above zero"),
    ],
)
def test_a_wrong_set_up_fails_at_once(misuse, cause):
    with pytest.raises(MonitorError, match=cause):
        misuse()
