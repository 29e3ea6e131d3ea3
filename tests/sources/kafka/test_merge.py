import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from monitor.events.batch import LABEL, PREDICTION, Batch, Context, blank_rows
from monitor.sources.kafka import merge
from monitor.sources.kafka.merge import LOOKAHEAD, Lane


def record(name, time, kind=PREDICTION, key=0, rows=1, rejected=False, retimed=False):
    return SimpleNamespace(**locals(), value=b"")


def add(lane, records, first_offset=0):
    origins = np.repeat(np.arange(len(records)), [each.rows for each in records])
    rows = blank_rows(len(origins))
    for column, field in {"time": "time", "kind": "kind", "key": "key", "reason": "rejected"}.items():
        rows[column] = [getattr(records[origin], field) for origin in origins]
    rows["retimed"] = [records[origin].retimed for origin in origins]
    notes = np.array([records[origin].name for origin in origins], object)
    batch = Batch(rows, [Context()], np.empty(0), np.empty(0, np.int64), notes)
    lane.add(batch, origins, first_offset + np.arange(len(records)), records)


def merged(partitions, draws=None):
    """The rows' names, through fetches, batches and restarts that `draws` chooses."""
    draws = draws or random.Random(0)
    lanes, read, names = [Lane() for _ in partitions], [0] * len(partitions), []
    total = sum(each.rows for partition in partitions for each in partition)
    while len(names) < total:
        place = draws.randrange(len(lanes))
        if fetched := partitions[place][read[place] :][: draws.choice([1, 7, 90, 400])]:
            add(lanes[place], fetched, read[place])
            read[place] += len(fetched)
        for lane, position, partition in zip(lanes, read, partitions, strict=True):
            lane.waiting = position < len(partition)
        batch, records = merge.take(lanes, draws.choice([1, 20, 1000]))
        assert [each.name for each in records] == list(batch.notes)
        assert not names or not len(batch) or names[-1] != batch.notes[0], "a record was split"
        names += list(batch.notes)
        if draws.random() < 0.03:
            read = [int(lane.offsets[0]) if len(lane) else at for lane, at in zip(lanes, read, strict=True)]
            lanes = [Lane() for _ in partitions]
    return names


def naive(partitions):
    def head(place):
        first, *rest = left[place][: LOOKAHEAD + 1]
        times = [each.time for each in rest if not (each.rejected or each.retimed)]
        if first.rejected or first.retimed or 2 * sum(time < first.time for time in times) > len(times):
            return -math.inf, 0, 0, place
        return first.time, first.kind, first.key, place

    left, names = [list(partition) for partition in partitions], []
    while any(left):
        first = left[min(head(place) for place, rest in enumerate(left) if rest)[-1]].pop(0)
        names += [first.name] * first.rows
    return names


@pytest.mark.parametrize("seed", range(25))
def test_any_fetches_and_restarts_give_the_order_of_a_naive_merge(seed):
    draws = random.Random(seed)
    jitter = draws.choice([0, 3, 200])
    partitions = [
        [
            record(
                f"{place}.{offset}",
                draws.choices([offset // 3 + draws.randint(0, jitter), 1e9, -1e9], [96, 2, 2])[0],
                kind=draws.choice([PREDICTION, LABEL]),
                key=draws.randint(-2, 1) << 62,
                rows=draws.choice([1, 1, 1, 4]),
                rejected=draws.random() < 0.05,
                retimed=draws.random() < 0.02,
            )
            for offset in range(draws.choice([0, 5, 300]))
        ]
        for place in range(draws.randint(1, 5))
    ]
    assert merged(partitions, draws) == naive(partitions)


def test_sorted_partitions_come_out_sorted_with_predictions_first():
    draws = random.Random(1)
    keys = sorted(
        (draws.randrange(40), draws.randrange(2), draws.getrandbits(64) - 2**63) for _ in range(900)
    )
    partitions = [[], [], []]
    for name, key in enumerate(keys):
        draws.choice(partitions).append(record(name, *key))
    assert merged(partitions) == list(range(900))


@pytest.mark.parametrize(
    "odd",
    [
        [record("odd", 1e9)],
        [record(f"odd{n}", 1e9 + n) for n in range(LOOKAHEAD // 2 - 1)],
        [record(f"odd{n}", -1e9) for n in range(LOOKAHEAD // 2 - 1)],
        [record(f"odd{n}", 1e9, retimed=True) for n in range(500)],
        [record(f"odd{n}", 1e9, rejected=True) for n in range(500)],
    ],
    ids=["future", "a run in the future", "a run in the past", "retimed", "garbage"],
)
def test_odd_times_do_not_move_the_records_around_them(odd):
    predictions = [record(time, time) for time in range(0, 600, 2)]
    labels = [record(time, time, LABEL) for time in range(1, 600, 2)]
    names = merged([predictions, labels[:100] + odd + labels[100:]])
    assert [name for name in names if isinstance(name, int)] == list(range(600))


def test_nothing_passes_a_partition_that_is_waited_for_or_the_horizon():
    full, empty = Lane(), Lane()
    add(full, [record(time, time) for time in range(10)])
    full.waiting = False
    assert not len(merge.take([full, empty], 100).batch)
    empty.waiting = False
    assert list(merge.take([full, empty], 100, horizon=4).batch.notes) == [0, 1, 2, 3, 4]
    assert merge.earliest([full, empty]) == 5
