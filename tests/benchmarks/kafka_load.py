"""Made-up traffic on a real broker: keyed JSON with UUIDs, with labels a fixed number of events late."""

import time
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
import numpy as np
import xxhash

from tests.support.kafka import unique

PARTITIONS = 4
_SPACING = 0.01  # seconds of event time between predictions
_VARIANTS = 4099  # distinct outputs; a prime, so that they spread evenly over the models
_HEAD = 'id = "meta.id", time = "meta.time"'
_NESTED = {"predictions": f'{_HEAD}, prediction = "output.prediction"', "labels": _HEAD}


@dataclass(frozen=True)
class Shape:
    predictions: int
    late: int = 100_000
    classes: int = 0
    models: int = 1
    name: str = "model"
    nested: bool = False  # in an envelope, which takes a mapping


class Traffic:
    """Step `n` is prediction `n`, then the label of prediction `n - late`, where each exists."""

    def __init__(self, shape, topics=("predictions", "labels")):
        self.shape, self.topics = shape, topics
        self._start = int(time.time() - (shape.predictions + shape.late) * _SPACING)
        self._random = np.random.default_rng(0)
        self._outputs, self._truths = self._variants()

    def messages(self, start, stop):
        shape, found = self.shape, []
        errors = self._random.normal(size=stop - start).round(4).tolist()
        for step, error in zip(range(start, stop), errors, strict=True):
            stamp = self._start * 1000 + round(step * _SPACING * 1000)
            if step < shape.predictions:
                output = self._outputs[step % _VARIANTS]
                fields = {"model": f"{shape.name}-{step % shape.models}"}
                fields |= {"output": output} if shape.nested else output
                found.append(self._message(self.topics[0], step, stamp, fields))
            if (number := step - shape.late) >= 0:
                truth = self._truths[number % _VARIANTS]
                label = truth if shape.classes else round(truth + error, 4)
                found.append(self._message(self.topics[1], number, stamp, {"label": label}))
        return found

    def _message(self, topic, number, stamp, fields):
        digits = xxhash.xxh3_128_hexdigest(f"{self.shape.name}{number}".encode())
        key = f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
        head = {"id": key, "time": stamp / 1000}
        return (
            topic,
            key,
            msgspec.json.encode(({"meta": head} if self.shape.nested else head) | fields),
            stamp,
        )

    def _variants(self):
        if not self.shape.classes:
            values = self._random.normal(20, 5, _VARIANTS).round(4).tolist()
            return [{"prediction": value} for value in values], values
        names = [f"c{number}" for number in range(self.shape.classes)]
        tables = self._random.dirichlet(np.full(len(names), 3 / len(names)), _VARIANTS)
        outputs = [
            msgspec.json.encode(dict(zip(names, row.round(5).tolist(), strict=True))) for row in tables
        ]
        truths = [names[self._random.choice(len(names), p=row)] for row in tables]
        return [{"probabilities": msgspec.Raw(output)} for output in outputs], truths


class Load(Traffic):
    def __init__(self, broker, shape):
        super().__init__(shape, [broker.create_topic(unique(kind), PARTITIONS) for kind in "pl"])
        self.broker, self.sent, self.labels = broker, 0, 0

    def settings(self, group, extra=""):
        """The default settings but for the topics. `extra` is more TOML."""
        entries = ", ".join(
            f'{{ name = "{name}", kind = "{kind}", fields = {{ {_NESTED[kind] * self.shape.nested} }} }}'
            for name, kind in zip(self.topics, ("predictions", "labels"), strict=True)
        )
        return (
            f'[kafka]\nbrokers = ["{self.broker.address}"]\ngroup = "{group}"\ntopics = [{entries}]\n{extra}'
        )

    def fill(self, start=0, stop=None):
        stop = self.shape.predictions + self.shape.late if stop is None else stop
        with self.sender() as send:
            for first in range(start, stop, 2000):
                send(self.messages(first, min(first + 2000, stop)))
        return self

    def delete(self):
        with self.broker.admin() as admin:
            admin.delete_topics(self.topics)

    @contextmanager
    def sender(self):
        from confluent_kafka import Producer  # comes with Quix Streams, and is ten times as quick

        producer = Producer({"bootstrap.servers": self.broker.address, "enable.idempotence": True})

        def send(messages):
            while len(producer) > 20_000:
                producer.poll(0.01)
            for topic, key, value, stamp in messages:
                producer.produce(topic, value, key, timestamp=stamp)
            producer.poll(0)
            self.sent += len(messages)
            self.labels += sum(message[0] == self.topics[1] for message in messages)

        yield send
        assert not producer.flush(300)
