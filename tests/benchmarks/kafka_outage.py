"""Outages too long for the tests: `python -m tests.benchmarks.kafka_outage`."""

import tempfile
import time
from pathlib import Path

from tests.support.daemon import Daemon
from tests.support.feed import labels, predictions
from tests.support.kafka import Broker, unique
from tests.support.servers import wait_for
from tests.system.test_kafka import matched, outlast_broker, read_to_the_end, settings


def outlast_one_of_two(first, folder):
    """The second broker dies. It led a replicated partition, and one that has no other copy."""
    made, answered = unique("predictions"), unique("labels")
    with Broker(joining=first) as second:
        with first.admin() as admin:
            layouts = {made: {0: [1, 2], 1: [2, 1]}, answered: {0: [1], 1: [2]}}
            admin.create_topics({name: {"assignments": each} for name, each in layouts.items()})
            admin.wait_for_topics(list(layouts), timeout_ms=60_000)
        first.produce(made, predictions(range(100)))
        first.produce(answered, labels(range(100)))
        with Daemon(folder, settings(first.address, made, answered)) as daemon:
            read_to_the_end(daemon, 100)
            second.stop(kill=True)
            killed = time.monotonic()
            first.produce(made, predictions(range(100, 200)))
            first.produce(answered, labels(range(100, 200)), partition=0)
            wait_for(lambda: matched(daemon) == 200, "the other partitions to go on", interval=0.5)
            print(
                f"one of two brokers dead: the other partitions went on in {time.monotonic() - killed:.0f} s"
            )
            assert "a partition is unavailable" in daemon.log
            second.start()
            first.produce(made, predictions(range(200, 300)))
            first.produce(answered, labels(range(200, 300)))
            scrape = read_to_the_end(daemon, 300)
            assert scrape.total("labels_total") == scrape.total("predictions_total") == 300
            wait_for(lambda: "every partition is available" in daemon.log, "the recovery to be logged")


if __name__ == "__main__":
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        outlast_broker(broker, Path(folder) / "alone", seconds=120)
        print("the only broker dead for two minutes: alive, reported, and every record counted once")
        outlast_one_of_two(broker, Path(folder) / "pair")
