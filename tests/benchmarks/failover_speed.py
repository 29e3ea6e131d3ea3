"""What failover costs: the time to take over, and the CPU of a second shard."""

import tempfile
import time
from functools import partial
from pathlib import Path

from tests.benchmarks.kafka_load import Load, Shape
from tests.benchmarks.processes import cpu_of_children, matched, start_up_seconds
from tests.benchmarks.table import medians, under
from tests.support.fleet import daemons, fleet_settings
from tests.support.kafka import unique
from tests.support.servers import wait_for


def rows(broker, scale):
    pending = int(1_000_000 * scale)
    yield under(
        f"A standby takes over {pending:,} pending after `kill -9` (s)", takeover(broker, pending), 30
    )
    shapes = [Shape(int(300_000 * scale), int(50_000 * scale), name=name) for name in "ab"]
    loads = [Load(broker, shape).fill() for shape in shapes]
    one, two = medians([partial(cpu_seconds, loads, shards) for shards in ({}, {"a": ["a-0"], "b": ["b-0"]})])
    yield under("CPU of two shards over that of one", two / one, 1.25)


def takeover(broker, pending):
    """From the owner's death to a scrape of the standby, whose disk is empty, that shows them all."""
    load = Load(broker, Shape(pending, late=pending)).fill(0, pending)

    def has_all(daemon):
        return daemon.scrape().total("pending_predictions") == pending

    with (
        tempfile.TemporaryDirectory() as folder,
        daemons(Path(folder), load.settings(unique("takeover"), "[failover]"), 2) as (owner, standby),
    ):
        owner.start()
        wait_for(lambda: has_all(owner), "the owner to read everything", 600, 1.0)
        standby.start()
        wait_for(lambda: standby.scrape().values("group_member") == [1], "the standby to join")
        time.sleep(3)
        assert has_all(owner)
        assert not list(standby.state.glob("default*"))
        owner.kill()
        killed = time.monotonic()
        wait_for(lambda: has_all(standby), "the standby to take over", 600, 0.25)
        seconds = time.monotonic() - killed
    load.delete()
    return seconds


def cpu_seconds(loads, shards):
    topics = {f"{load.shape.name}-0": tuple(load.topics) for load in loads}
    settings, start_up = (
        fleet_settings(loads[0].broker, topics, shards, unique("cpu"), "10s"),
        start_up_seconds(),
    )
    before = cpu_of_children()
    with tempfile.TemporaryDirectory() as folder, daemons(Path(folder), settings, 1) as (daemon,):
        daemon.start()
        wait_for(lambda: matched(daemon) == sum(load.labels for load in loads), "every label", 600, 1.0)
        assert daemon.stop() == 0
    return cpu_of_children() - before - start_up
