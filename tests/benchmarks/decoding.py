"""CPU time from bytes to a batch: `python -m tests.benchmarks.decoding`."""

import functools
import json
import time
import timeit
import uuid
from datetime import UTC, datetime

import numpy as np

from monitor.events.batch import PREDICTION
from monitor.events.decoder import RequestDecoder
from tests.events.records import NOW, decoder_of, reasons, record, settings_of

NESTED = '[kafka.topics.fields]\nid = "meta.id"\ntime = "meta.time"\nprediction = "output.prediction"'


def cases(count=1000):
    """Each case's name, its number of events, and a call that decodes them."""
    random = np.random.default_rng(0)
    base = [{"id": str(uuid.UUID(bytes=random.bytes(16))), "time": NOW - row / 8} for row in range(count)]
    numbers = [{**each, "model": "eta", "prediction": random.normal()} for each in base]

    def kafka(events, **options):
        records = [record(event) for event in events]
        return len(events), functools.partial(decoder_of(**options).decode, records, NOW)

    def classes(width, rows):
        names = [f"class{n}" for n in range(width)]
        tables = (
            dict(zip(names, random.dirichlet(np.ones(width)).round(6), strict=True)) for _ in range(rows)
        )
        return [{**each, "probabilities": table} for each, table in zip(base, tables, strict=False)]

    yield "predictions", *kafka(numbers)
    yield "labels", *kafka([{**each, "label": random.normal()} for each in base], kind="labels")
    yield (
        "class labels",
        *kafka([{**each, "label": f"c{n % 10}"} for n, each in enumerate(base)], kind="labels"),
    )
    body, requests = json.dumps(numbers).encode(), RequestDecoder(settings_of())
    yield "HTTP array", count, lambda: (requests.decode(body, PREDICTION, NOW),)
    dated = [{**each, "time": datetime.fromtimestamp(each["time"], UTC).isoformat()} for each in numbers]
    yield "RFC 3339 times", *kafka(dated)
    yield "1,000 models", *kafka([{**each, "model": f"m{n}"} for n, each in enumerate(numbers)])
    yield "one bad record", *kafka([*numbers[:500], b"\xff", *numbers[501:]])
    yield "10 classes", *kafka(classes(10, count))
    yield "1,000 classes", *kafka(classes(1000, 100))
    yield "nested, mapped", *kafka([{"meta": each, "output": each} for each in numbers], mapping=NESTED)
    yield "a batch of one", *kafka(numbers[:1])


def main():
    for name, count, call in cases():
        assert reasons(call()[0]).count("") >= count - (name == "one bad record")
        best = min(timeit.repeat(call, timer=time.process_time, number=5, repeat=20)) / 5
        print(f"{name:16} {best / count * 1e6:8.2f} µs an event")


if __name__ == "__main__":
    main()
