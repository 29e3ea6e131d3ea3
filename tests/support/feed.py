"""A Kafka feed and its shard on a thread, with a record of what the shard was given."""

import threading
from contextlib import closing

from monitor.config.load import parse_settings
from monitor.daemon.kafka_feed import KafkaFeed
from monitor.daemon.shard import Shard
from monitor.engine.warmup import warm_up
from monitor.state.store import Store
from tests.support.events import START
from tests.support.kafka import unique
from tests.support.servers import wait_for


def predictions(numbers, **fields):
    return [{"id": n, "time": START + 10 * n, "prediction": 0.0, **fields} for n in numbers]


def labels(numbers):
    return [{"id": n, "time": START + 10 * n + 5, "label": n % 97} for n in numbers]


def kafka_settings(broker, predictions, labels=None, defaults=None, **kafka):
    topics = [{"name": predictions, "kind": "predictions"}]
    topics += [{"name": labels, "kind": "labels"}] if labels else []
    table = {"brokers": [broker.address], "topics": topics, "group": unique("group"), **kafka}
    return parse_settings({"kafka": table, "defaults": defaults or {}})


class _RecordingShard(Shard):
    def apply(self, batch, *rest):
        result = super().apply(batch, *rest)
        self.batches.append(batch)
        return result


class RunningFeed:
    def __init__(self, folder, settings, afresh=False):
        warm_up()
        self._stop, self._store, self.error = threading.Event(), Store(folder), None
        self.shard = _RecordingShard(self._store, settings, {}, self._stop)
        self.shard.batches = []
        self.feed = KafkaFeed(self.shard, settings, afresh=afresh)
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        with closing(self._store):
            self._stop.set()
            self._thread.join(60)
        assert not self._thread.is_alive()
        if self.error and not exception[0]:
            raise self.error

    @property
    def view(self):
        return self.feed.view()

    @property
    def notes(self):
        """Each row's id, or its fault, in the order counted."""
        return [note for batch in self.shard.batches for note in batch.notes]

    def until(self, check, what):
        wait_for(lambda: self.error or check(), what)
        if self.error:
            raise self.error

    def until_read(self, rows):
        def done():
            return len(self.notes) >= rows and all(each.lag == 0 for each in self.view.partitions)

        self.until(lambda: done() and self.view.caught_up, f"{rows} rows")
        assert len(self.notes) == rows

    def _run(self):
        try:
            self.feed.run(self._stop)
        except Exception as error:
            self.error = error
