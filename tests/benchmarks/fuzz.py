"""Feeds the decoders damaged records: `python -m tests.benchmarks.fuzz --seconds 600`.

It fails on any exception, on a batch that breaks its contract, and on a row that depends on its neighbours.
"""

import argparse
import json
import math
import random
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np

from monitor.events.batch import ACCEPTED, LABEL, PREDICTION, Fault
from monitor.events.decoder import RequestDecoder
from monitor.events.times import EARLIEST
from monitor.events.validation import LARGEST, PREDICTION_NUMBERS
from tests.events.examples import EXAMPLES
from tests.events.records import NOW, decoder_of, described, reasons, record, settings_of

SETTINGS = """timezone = "Pacific/Auckland"
[defaults]
segment_by = ["city", "version"]
[models.m]
identity = ["horizon"]
segment_by = ["probabilities"]
"""
EVENTS = [
    {"id": "a", "model": "m", "time": 1.7e9, "prediction": 1.5, "std": 2, "horizon": 3, "weight": 1},
    {"id": 7, "lower": 1, "upper": 2, "served_lower": 0, "served_upper": 3, "city": "Oslo", "version": 2},
    {
        "id": "b",
        "time": "2024-02-29T01:02:03.5+01:00",
        "probabilities": {"x": 0.25, "y": 0.75},
        "served_set": ["y"],
    },
    {"id": "a", "label": 2.5, "time": "2024-02-29 01:02:03", "score": 0.5},
    {"id": "b", "label": ["x", 1], "model": "m", "time": "29-02-2024"},
]
NAMES = sorted({name for event in EVENTS for name in event})
VALUES = [
    *(
        None,
        True,
        False,
        0,
        -1,
        1,
        -0.0,
        0.5,
        1e-320,
        1e100,
        1.7e308,
        -1.7e308,
        2**63,
        2**64,
        10**400,
        -(10**30),
    ),
    *(
        math.nan,
        math.inf,
        "",
        " ",
        "nan",
        "-inf",
        "null",
        "1e999",
        "1_0",
        "\u0661",
        "0x1",
        "\0",
        "\ud800",
        "é" * 300,
    ),
    *(
        "0001-01-01T00:00:00",
        "9999-12-31T23:59:59.9999999",
        "9999-12-31T23:59:59-23:59",
        "1000-01-01",
        "2024-W01-1",
    ),
    *(
        "2024-13-01",
        "2016-12-31T23:59:60Z",
        1700000000123456789,
        'a,b\n"c',
        "e30=",
        "[" * 200,
        '{"score": NaN}',
    ),
    *(
        [],
        {},
        [[]],
        [None],
        [math.nan],
        [10**400],
        ["\ud800"],
        [0.5, 0.5],
        {"": 1},
        {"1": 0, "true": 1},
        {"x": "1"},
    ),
]
TOKENS = [
    b"[",
    b"]",
    b"{",
    b"}",
    b'"',
    b"\\",
    b",",
    b":",
    b"\xff",
    b"\0",
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"NaN",
    b"9" * 5000,
    b"[" * 3000,
]


def damaged_value(chance, value):
    """The JSON value with one part replaced, added or removed."""
    if isinstance(value, dict) and value and chance.random() < 0.95:
        name = chance.choice(list(value) if chance.random() < 0.8 else NAMES)
        if chance.random() < 0.1:
            return {key: each for key, each in value.items() if key != name}
        return {**value, name: damaged_value(chance, value.get(name))}
    if isinstance(value, list) and value and chance.random() < 0.7:
        place = chance.randrange(len(value))
        return [*value[:place], damaged_value(chance, value[place]), *value[place + chance.randint(0, 1) :]]
    if isinstance(value, str) and chance.random() < 0.3:
        return damaged_bytes(chance, value.encode(errors="replace")).decode(errors="replace")
    return chance.choice(VALUES)


def damaged_bytes(chance, raw):
    start = chance.randint(0, len(raw))
    stop = start + chance.choice([0, 0, 1, 1, 4, len(raw)])
    other = chance.choice(
        [b"", chance.randbytes(1), b"%d" % chance.randrange(100), chance.choice(TOKENS), raw[:start]]
    )
    return raw[:start] + other + raw[stop:]


def damaged(chance, original):
    result = original
    for _ in range(chance.choice([0, 1, 1, 1, 2, 3])):
        roll, raw = chance.random(), result.value or b""
        if roll < 0.1:
            headers = [(name, chance.choice([text, None, b"\xff", b""])) for name, text in result.headers]
            stamp = chance.choice([None, -1, 0, 2**63 - 1])
            result = result._replace(
                key=chance.choice([None, b"", b"\xff"]), headers=headers, timestamp=stamp
            )
        elif roll < 0.12:
            result = result._replace(value=None)
        else:
            result = result._replace(value=_damaged_text(chance, raw, roll < 0.7))
    return result


def _damaged_text(chance, raw, structurally):
    try:
        if structurally:
            return json.dumps(damaged_value(chance, json.loads(raw))).encode()
    except (ValueError, RecursionError):
        pass
    return damaged_bytes(chance, raw)


def check_contract(batch):
    rows = batch.rows
    assert len(batch.notes) == len(rows)
    assert ((rows["time"] >= EARLIEST) & (rows["time"] <= NOW + 3600)).all()
    assert [isinstance(note, Fault) for note in batch.notes] == (rows["reason"] != ACCEPTED).tolist()
    assert all(len(part) <= 1024 for note in batch.notes if isinstance(note, Fault) for part in note)
    msgspec.json.encode([batch.contexts, batch.notes.tolist()])  # all text can be stored and shown
    assert ((batch.probabilities >= 0) & (batch.probabilities <= 1)).all()
    good = batch.take(np.flatnonzero(rows["reason"] == ACCEPTED))  # fails if a row points outside its lists
    for column in {*PREDICTION_NUMBERS.values(), "score"} - {"served_lower", "served_upper"}:
        assert not (np.abs(good.rows[column]) > LARGEST).any()
    assert all(good.contexts[row.context].model for row in good.rows if row.kind == PREDICTION)


def try_records(decoder, records):
    batch, origins = decoder.decode(records, NOW)
    check_contract(batch)
    assert len(origins) == len(batch)
    assert (np.diff(origins) >= 0).all()
    assert set(origins.tolist()) == set(range(len(records)))
    alone = [row for each in records for row in described(decoder.decode([each], NOW)[0])]
    assert described(batch) == alone, [
        pair for pair in zip(described(batch), alone, strict=True) if pair[0] != pair[1]
    ]
    return batch


def targets(folder):
    """Decoders, each with the sound records that are damaged for it."""
    flat = [record(event) for event in EVENTS]
    for kind in ("predictions", "labels"):
        for mapping in ("", 'time_format = "%d-%m-%Y"', 'time_format = "days"', "classes = [0, 1]"):
            yield decoder_of(kind, mapping, SETTINGS), flat
    yield decoder_of(), flat[2:3]  # steady classes
    for example in EXAMPLES.values():
        _, decoders, records = example.load(folder)
        for topic, decoder in decoders.items():
            yield decoder, [each for each in records if each.topic == topic]


def fuzz(seed, more):
    """Run rounds while `more(rounds so far)`, and return the count of each outcome."""
    chance, outcomes, rounds = random.Random(seed), Counter(), 0
    requests = RequestDecoder(settings_of(SETTINGS))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="error"):
        cases = list(targets(Path(folder)))
        while more(rounds):
            rounds += 1
            decoder, sound = chance.choice(cases)
            records = [damaged(chance, chance.choice(sound)) for _ in range(chance.choice([1, 2, 8]))]
            body = b"[" + b",".join(each.value or b"null" for each in records) + b"]"
            body = damaged_bytes(chance, body) if chance.random() < 0.2 else body
            try:
                posted = requests.decode(body, chance.choice([PREDICTION, LABEL]), NOW)
                check_contract(posted)
                outcomes.update(reasons(try_records(decoder, records)) + reasons(posted))
            except Exception as error:
                error.add_note(f"seed {seed}, round {rounds}: {records!r:.3000}\nbody: {body!r:.1000}")
                raise
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    end = time.monotonic() + arguments.seconds
    outcomes = fuzz(arguments.seed, lambda _: time.monotonic() < end)
    for reason, count in outcomes.most_common():
        print(f"{reason or 'accepted':14} {count:12,}")
    print(f"No error in {outcomes.total():,} events and {time.process_time():.0f} CPU-seconds.")


if __name__ == "__main__":
    main()
