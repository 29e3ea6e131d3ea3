"""The Kafka daemon beside Quix Streams on one broker: `python -m tests.benchmarks.kafka_speed [--long]`.

Rates are messages per CPU-second of the whole process, its last checkpoint included, less its start-up.
It reads /proc, so it needs Linux.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.benchmarks.kafka_load import Load, Shape
from tests.support.daemon import Daemon
from tests.support.kafka import Broker, unique
from tests.support.servers import wait_for

_MATCHED = re.compile(r'^conformal_labels_total\{[^}]*outcome="matched"[^}]*\} (\S+)', re.MULTILINE)


class Row(NamedTuple):
    """The target is met when `ratio` reaches it. For a limit, `peer` is the limit and `ratio` the room."""

    name: str
    ours: float
    peer: float
    ratio: float
    target: float


class Run(NamedTuple):
    rate: float
    megabytes: float


def rows(broker, scale=1.0, long=False):
    """`scale` shrinks every input. `long` adds ten million pending predictions."""

    def shape(predictions, late, **options):
        return Shape(int(predictions * scale), int(late * scale), **options)

    cases = {
        "regression": shape(600_000, 100_000),
        "10 classes": shape(400_000, 100_000, classes=10),
        "1,000 classes": shape(20_000, 5000, classes=1000),
        "1,000 streams": shape(600_000, 100_000, models=1000),
    }
    found = []
    for name, case in cases.items():
        load = Load(broker, case).fill()
        found.append(_against(f"Kafka, {name} (messages/CPU-s)", run_daemon(load).rate, run_peer(load), 2.5))
        if case.models > 1:
            found.append(_under("Slowest scrape of 1,000 streams, full load (s)", slowest_scrape(load), 0.5))
        load.delete()
    rate = found[0].ours
    latency, idle = live(broker, rate / 2, 20 * scale)
    found.append(_under("Label to gauge at half load, 99th percentile (s)", latency, 1.0))
    found.append(_under("Idle (% of a core)", 100 * idle, 2.0))
    if long:
        run = with_many_pending(broker, shape(11_000_000, 10_000_000))
        found.append(_against("Kafka, 10 million pending (messages/CPU-s)", run.rate, rate, 0.5))
        found.append(_under("Kafka, 10 million pending (MB resident)", run.megabytes, 600))
    return found


def run_daemon(load, extra=""):
    """The daemon reads all of `load`. `extra` is more TOML for its settings."""
    with tempfile.TemporaryDirectory() as folder:
        group = unique("speed")
        daemon = Daemon(Path(folder), load.settings(group, extra))
        return _measure(daemon, load, group, load.sent)


def run_peer(load, exactly_once=False):
    with tempfile.TemporaryDirectory() as folder:
        names = dict(zip(("predictions", "labels"), load.topics, strict=True))
        job = {"broker": load.broker.address, "state": folder, "messages": load.sent, **names}
        job["exactly_once"] = exactly_once
        command = [sys.executable, "-m", "tests.benchmarks.quix_join", json.dumps(job)]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert result["matched"] == load.labels, result
    return load.sent / result["seconds"]


def with_many_pending(broker, shape):
    """The rate once `shape.late` predictions are pending and labels flow, and the peak memory throughout."""
    load, group = Load(broker, shape), unique("speed")
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), load.settings(group))
        filling = _measure(daemon, load.fill(0, shape.late), group, shape.late)
        load.fill(shape.late, shape.predictions)
        steady = _measure(daemon, load, group, load.sent - shape.late)
    load.delete()
    return Run(steady.rate, max(filling.megabytes, steady.megabytes))


def slowest_scrape(load):
    seconds = []

    def scraped_all():
        started = time.monotonic()
        matched = _matched(daemon)
        seconds.append(time.monotonic() - started)
        return matched == load.labels

    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder), load.settings(unique("s"))) as daemon:
        wait_for(scraped_all, "every label", timeout=1800, interval=1.0)
    return max(seconds)


def live(broker, rate, seconds):
    """At `rate` messages a second: the 99th percentile of the time from sending a label to the end of the
    first scrape that counts it. Then the share of a core that the daemon takes once the traffic stops."""
    tick = 0.02
    steps, ticks = max(1, int(rate * tick / 2)), int(seconds / tick)
    load = Load(broker, Shape(steps * ticks, late=steps * ticks // 10))
    bursts = [load.messages(n * steps, (n + 1) * steps) for n in range(ticks)]
    sent, seen = [], []

    def produce():
        with load.sender() as send:
            started = time.monotonic()
            for number, burst in enumerate(bursts):
                time.sleep(max(0, started + number * tick - time.monotonic()))
                now = time.monotonic()
                send(burst)
                sent.append((load.labels, now))

    def seen_all():
        finished = producing.done()
        seen.append((_matched(daemon), time.monotonic()))
        return finished and seen[-1][0] == load.labels

    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder), load.settings(unique("s"))) as daemon:
        wait_for(lambda: daemon.scrape().values("caught_up_timestamp_seconds"), "the daemon to connect")
        with ThreadPoolExecutor(1) as pool:
            producing = pool.submit(produce)
            wait_for(seen_all, "every label", timeout=600, interval=0.05)
            producing.result()
        time.sleep(seconds / 5)
        before = _cpu_so_far(daemon)
        time.sleep(seconds)
        idle = (_cpu_so_far(daemon) - before) / seconds
    load.delete()
    counts, times = np.array(seen).T
    delays = [times[counts.searchsorted(count)] - when for count, when in sent if count]
    return float(np.quantile(delays, 0.99)), idle


def _measure(daemon, load, group, messages):
    start_up = _start_up_seconds()
    before = _cpu_of_children()
    with daemon, load.broker.admin() as admin:
        # Watching the group costs the daemon nothing, as scraping it would.
        def finished():
            assert daemon.process.poll() is None, daemon.log
            return sum(at.offset for at in admin.list_group_offsets(group)[group].values()) == load.sent

        wait_for(lambda: "ready" in daemon.log and _coordinated(finished), "the last record", 3600, 0.5)
        wait_for(lambda: _matched(daemon) == load.labels, "every label to show as matched", 30, 1.0)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())
        assert daemon.stop() == 0, daemon.log
    return Run(messages / (_cpu_of_children() - before - start_up), int(peak[1]) / 1024)


def _coordinated(check):
    from kafka.errors import RetriableError

    try:
        return check()
    except RetriableError:  # a new broker has no group coordinator yet
        return False


def _start_up_seconds():
    """The least of two starts and stops with no input: the first may have to compile."""
    seconds = []
    for _ in range(2):
        before = _cpu_of_children()
        with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as daemon:
            daemon.stop()
        seconds.append(_cpu_of_children() - before)
    return min(seconds)


def _matched(daemon):
    return sum(map(float, _MATCHED.findall(daemon.http.get("/metrics").raise_for_status().text)))


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _cpu_so_far(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _against(name, ours, peer, target):
    return Row(name, ours, peer, ours / peer, target)


def _under(name, ours, limit):
    return Row(name, ours, limit, limit / max(ours, 1e-9), 1.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true", help="add the run with ten million pending")
    parser.add_argument("--scale", type=float, default=1.0, help="shrink or grow every input")
    options = parser.parse_args()
    with Broker() as broker:
        found = rows(broker, options.scale, options.long)
    print(f"{'':52}{'ours':>12}{'peer/limit':>12}{'ratio':>8}{'target':>8}")
    for name, ours, peer, ratio, target in found:
        figures = "".join(f"{value:12,.{0 if value >= 100 else 2}f}" for value in (ours, peer))
        print(f"{name:52}{figures}{ratio:8.2f}{target:8.2f}  {'met' if ratio >= target else 'MISSED'}")


if __name__ == "__main__":
    main()
