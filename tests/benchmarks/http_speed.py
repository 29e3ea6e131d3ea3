"""HTTP intake and start-up, on the real daemon."""

import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmarks.kafka_load import Traffic
from tests.benchmarks.processes import cpu_of_children, matched, start_up_seconds
from tests.benchmarks.table import under
from tests.support.daemon import COMMAND, Daemon

_BATCH = 1000


def intake_rate(shape):
    """Events per CPU-second, for the traffic of the Kafka benchmark posted by one client."""
    traffic, start_up, sent = Traffic(shape), start_up_seconds(), 0
    before = cpu_of_children()
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as daemon:
        for start in range(0, shape.predictions + shape.late, _BATCH):
            messages = traffic.messages(start, min(start + _BATCH, shape.predictions + shape.late))
            for kind in traffic.topics:
                if values := [value for topic, _, value, _ in messages if topic == kind]:
                    daemon.http.post(f"/v1/{kind}", content=b"[%b]" % b",".join(values)).raise_for_status()
            sent += len(messages)
        assert matched(daemon) == shape.predictions
        assert daemon.stop() == 0
    return sent / (cpu_of_children() - before - start_up)


def start_up_rows():
    def start():
        with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)):
            pass

    def ask_for_help():
        subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)

    yield under("Start to ready, with a warm cache (s)", _median_seconds(start), 3.0)
    yield under("`--help` (s)", _median_seconds(ask_for_help), 0.3)


def _median_seconds(work):
    seconds = []
    for _ in range(5):
        started = time.monotonic()
        work()
        seconds.append(time.monotonic() - started)
    return sorted(seconds)[2]
