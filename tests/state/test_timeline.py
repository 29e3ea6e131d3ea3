from typing import Protocol

import numpy as np
import pytest

from monitor.records import Int32, record_dtype, zeros
from monitor.state import timeline
from monitor.state.store import Store, Writes
from monitor.state.timeline import Timeline


class Item(Protocol):
    time: float
    key: int
    owner: Int32


ITEM = record_dtype(Item)


def triples(rows):
    return [(int(row.owner), float(row.time), int(row.key)) for row in rows]


@pytest.mark.parametrize("seed", range(8))
def test_it_is_a_sorted_list_through_checkpoints_and_restarts(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(timeline, "_RUN_ROWS", 5)
    monkeypatch.setattr(timeline, "_CHUNK_ROWS", 12)
    random = np.random.default_rng(seed)
    store = Store(tmp_path, durable=False)
    line, expected = Timeline(store, b"t", ITEM), []
    for turn in range(150):
        rows = zeros(ITEM, random.integers(30))
        rows["owner"] = random.integers(3, size=len(rows))
        rows["time"] = turn - 40 + random.integers(-5, 40, size=len(rows))
        rows["key"] = random.integers(-9, 9, size=len(rows))
        line.add(rows)
        expected += triples(rows)
        if random.random() < 0.3:
            until = turn - 40.0 - random.integers(20, size=3)
            taken = [item for chunk in line.take(until) for item in triples(chunk)]
            due = sorted(item for item in expected if item[1] <= until[item[0]])
            assert sorted(taken, key=lambda item: item[0]) == due
            expected = [item for item in expected if item[1] > until[item[0]]]
        if random.random() < 0.03:
            line.drop(1)
            expected = [item for item in expected if item[0] != 1]
        if random.random() < 0.3:
            writes = Writes()
            line.flush(writes)
            store.commit(writes)
            assert len(line) == 0
            line = Timeline(store, b"t", ITEM) if random.random() < 0.5 else line
    rest = [item for chunk in line.take(np.full(3, np.inf)) for item in triples(chunk)]
    assert sorted(rest) == sorted(expected)
