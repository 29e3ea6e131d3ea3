"""Twenty million events with expiry running and the changelog on: `make soak`.

Memory, disk and changelog all rise and fall with checkpoints, compactions and passes, so each is judged by
its peak: that of the last third must be within a quarter of that of the third before.
"""

import argparse
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from monitor.threads import in_thread
from tests.benchmarks.kafka_load import Load, Shape
from tests.benchmarks.processes import matched, resident_megabytes
from tests.support.daemon import Daemon
from tests.support.kafka import Broker, unique
from tests.support.servers import wait_for

_STEPS = 120
_SAMPLE_SECONDS = 0.05
_GROWTH = 1.25


def soak(broker, folder, events):
    """The most megabytes of memory, disk and changelog in each of the run's steps."""
    load, group = Load(broker, Shape(events // 2, late=events // 400)), unique("soak")
    # A deadline of a twentieth of the run, in which the predictions come a hundred a second.
    more = f"[failover]\n[defaults]\ndeadline = {events / 2 / 100 / 20}"
    samples, step = [], events // 2 // _STEPS
    with Daemon(folder, load.settings(group, more)) as daemon:
        changelog = broker.folder / "data" / f"{group}.changelog.default-0"

        def measure():
            memory = resident_megabytes(daemon.process)
            return memory, _megabytes(daemon.state), _megabytes(changelog, "*.log")

        for start in range(0, step * _STEPS, step):
            with _peaks(measure) as peaks:
                load.fill(start, start + step)
                wait_for(lambda: matched(daemon) == load.labels, "the daemon to catch up", 600, 0.2)
            samples.append(peaks)
        assert daemon.stop() == 0
    return samples


@contextmanager
def _peaks(measure):
    """The highest of each figure meanwhile. A compaction's peak is over in a fraction of a second."""
    peaks, done = list(measure()), threading.Event()

    def watch():
        while not done.wait(_SAMPLE_SECONDS):
            peaks[:] = map(max, peaks, measure())

    watching = in_thread("soak", watch)
    try:
        yield peaks
    finally:
        done.set()
    watching.result()


def _megabytes(folder, pattern="*"):
    try:
        return sum(file.stat().st_size for file in folder.rglob(pattern)) / 2**20
    except FileNotFoundError:  # a file went while we looked
        return _megabytes(folder, pattern)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--events", type=int, default=20_000_000)
    events = options.parse_args().events
    # By default a broker keeps what was trimmed for up to five minutes, which is most of this run.
    prompt = {"log.retention.check.interval.ms": 1000}
    with Broker(**prompt) as broker, tempfile.TemporaryDirectory() as folder:
        samples = soak(broker, Path(folder), events)
    print(f"peak MB in each third of {events:,} events")
    third, grew = _STEPS // 3, []
    for name, series in zip(("memory", "disk", "changelog"), zip(*samples, strict=True), strict=True):
        peaks = [max(series[start : start + third]) for start in range(0, _STEPS, third)]
        grew += [name] * (peaks[2] > _GROWTH * peaks[1])
        print(f"{name:10}" + "".join(f"{peak:8,.0f}" for peak in peaks))
    print(f"grew: {', '.join(grew)}" if grew else "flat")
    sys.exit(bool(grew))


if __name__ == "__main__":
    main()
