"""The Kafka daemon beside Quix Streams on one broker.

Rates are messages per CPU-second of the whole process, its last checkpoint included, less its start-up.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.benchmarks.http_speed import intake_rate
from tests.benchmarks.kafka_load import Load, Shape
from tests.benchmarks.processes import cpu_of_children, cpu_so_far, matched, peak_megabytes, start_up_seconds
from tests.benchmarks.table import Profile, against, medians, under
from tests.support.daemon import Daemon
from tests.support.kafka import unique
from tests.support.servers import wait_for


class Run(NamedTuple):
    rate: float
    megabytes: float


def rows(broker, scale):
    def shape(predictions, late, **options):
        return Shape(int(predictions * scale), int(late * scale), **options)

    cases = {
        "regression": shape(600_000, 100_000),
        "regression, small": shape(60_000, 10_000),
        "10 classes": shape(400_000, 100_000, classes=10),
        "1,000 classes": shape(20_000, 5000, classes=1000),
        "1,000 streams": shape(600_000, 100_000, models=1000),
        "nested, with a mapping": shape(400_000, 100_000, nested=True),
    }
    rates = {}
    for name, case in cases.items():
        load = Load(broker, case).fill()
        rates[name] = yield from _beside_peers(name, load)
        load.delete()
    latency, idle = live(broker, rates["regression"] / 2, 20 * scale)
    yield under("Label to gauge at half load, 99th percentile (s)", latency, 1.0)
    yield under("Idle (% of a core)", 100 * idle, 2.0)
    many = shape(12_000_000, 10_000_000)
    run, seconds = with_many_pending(broker, many)
    yield against(f"Kafka, {many.late:,} pending, against itself", run.rate, rates["regression"], 0.5)
    yield Profile(f"{many.late:,} pending", seconds, run.rate / rates["regression"])
    yield under(f"Kafka, {many.late:,} pending (MB resident)", run.megabytes, 600)


def _beside_peers(name, load):
    """The rows for one load. Returns the daemon's rate."""
    runs = [lambda: run_daemon(load).rate, lambda: run_peer(load)]
    runs += [lambda: intake_rate(load.shape)] * (not load.shape.nested)  # HTTP takes no mapping
    ours, peer, *over_http = medians(runs)
    yield against(f"Kafka, {name}, against Quix Streams", ours, peer, 2.5)
    yield Profile(name, libraries(load), ours / peer)
    for rate in over_http:
        yield against(f"HTTP, {name}, against Kafka", rate, ours, 1)
    if name == "regression":
        both = medians(
            [lambda: run_daemon(load, "[failover]").rate, lambda: run_peer(load, exactly_once=True)]
        )
        yield against("Kafka with the changelog, against Quix Streams, exactly-once", *both, 2)
        yield Profile("regression, with the changelog", libraries(load, "[failover]"), both[0] / both[1])
    if load.shape.models > 1:
        seconds = scrape_seconds(load)
        yield under("A scrape of 1,000 streams under full load, median (s)", np.median(seconds), 0.5)
        yield under("The slowest of those scrapes (s)", max(seconds), 0.5)
    return ours


def libraries(load, extra=""):
    """The daemon's CPU-seconds on `load`, by library."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "monitor.toml")
        config.write_text(load.settings(unique("profile"), extra))
        return _ask("libraries", config, Path(folder, "state"), str(load.sent))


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
        result = _ask("quix_join", json.dumps(job))
    assert result["matched"] == load.labels, result
    return load.sent / result["seconds"]


def with_many_pending(broker, shape):
    """The rate once `shape.late` predictions are pending and labels flow, and the peak memory throughout.

    The rate is of the first half of that flow. Also gives the CPU-seconds of the second, by library.
    """
    load, group, half = Load(broker, shape), unique("speed"), (shape.late + shape.predictions) // 2
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), load.settings(group))
        filling = _measure(daemon, load.fill(0, shape.late), group, shape.late)
        load.fill(shape.late, half)
        steady = _measure(daemon, load, group, load.sent - shape.late)
        before, config = load.sent, Path(folder, "profile.toml")
        config.write_text(load.fill(half, shape.predictions).settings(group))
        seconds = _ask("libraries", config, daemon.state, str(load.sent - before))
    load.delete()
    return Run(steady.rate, max(filling.megabytes, steady.megabytes)), seconds


def scrape_seconds(load):
    seconds = []

    def scraped_all():
        started = time.monotonic()
        count = matched(daemon)
        seconds.append(time.monotonic() - started)
        return count == load.labels

    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder), load.settings(unique("s"))) as daemon:
        wait_for(scraped_all, "every label", timeout=1800, interval=1.0)
    return seconds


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
        seen.append((matched(daemon), time.monotonic()))
        return finished and seen[-1][0] == load.labels

    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder), load.settings(unique("s"))) as daemon:
        wait_for(lambda: daemon.scrape().values("caught_up_timestamp_seconds"), "the daemon to connect")
        with ThreadPoolExecutor(1) as pool:
            producing = pool.submit(produce)
            wait_for(seen_all, "every label", timeout=600, interval=0.05)
            producing.result()
        time.sleep(seconds / 5)
        before = cpu_so_far(daemon)
        time.sleep(seconds)
        idle = (cpu_so_far(daemon) - before) / seconds
    load.delete()
    counts, times = np.array(seen).T
    delays = [times[counts.searchsorted(count)] - when for count, when in sent if count]
    return float(np.quantile(delays, 0.99)), idle


def _ask(program, *arguments):
    command = [sys.executable, "-m", f"tests.benchmarks.{program}", *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _measure(daemon, load, group, messages):
    idle = f'[kafka]\nbrokers = ["{load.broker.address}"]\ntopics = [{{ name = "none", kind = "labels" }}]'
    start_up = start_up_seconds(idle)
    before = cpu_of_children()
    with daemon, load.broker.admin() as admin:
        # Watching the group costs the daemon nothing, as scraping it would.
        def finished():
            assert daemon.process.poll() is None, daemon.log
            return sum(at.offset for at in admin.list_group_offsets(group)[group].values()) == load.sent

        wait_for(lambda: "ready" in daemon.log and _coordinated(finished), "the last record", 3600, 0.5)
        wait_for(lambda: matched(daemon) == load.labels, "every label to show as matched", 30, 1.0)
        peak = peak_megabytes(daemon.process)
        assert daemon.stop() == 0, daemon.log
    return Run(messages / (cpu_of_children() - before - start_up), peak)


def _coordinated(check):
    from kafka.errors import RetriableError

    try:
        return check()
    except RetriableError:  # a new broker has no group coordinator yet
        return False
