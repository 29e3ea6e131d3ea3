"""The changelog's own logic, on a list in place of a topic. tests/system/test_failover.py uses Kafka."""

import random
import shutil

import msgspec
import pytest

from monitor.state import changelog
from monitor.state.changelog import Replica
from monitor.state.formats import OWN_KEYS, POSITIONS
from monitor.state.store import Store, StoreError, Writes


class ListLog:
    name = "the-log"

    def __init__(self):
        self.entries, self.end, self.reads = {}, 0, 0

    def read(self, offset):
        for at, entry in list(self.entries.items()):
            if offset not in self.entries or at >= offset:
                self.reads += 1
                yield at, entry

    def append(self, entries):
        for entry in entries:
            self.end += 2
            self.entries[self.end] = entry
        return self.end

    def trim(self, offset):
        self.entries = {at: entry for at, entry in self.entries.items() if at >= offset}


@pytest.fixture(autouse=True)
def small_passes(monkeypatch):
    monkeypatch.setattr(changelog, "_PASS_FLOOR", 2000)
    monkeypatch.setattr(changelog, "_LEAST_WEIGHT", 100)
    monkeypatch.setattr(changelog, "_MOST_SLICE", 1000)


def contents(store):
    return {key: value for key, value in store.scan(b"", b"\xff") if key not in OWN_KEYS}


def work(store, commits, chance, expected=None):
    expected = {} if expected is None else expected
    for _ in range(commits):
        writes = Writes([POSITIONS], [chance.randbytes(4)])
        if chance.random() < 0.05:
            writes.ranges.append((b"k3", b"k4"))
            writes.deletes += [key for key in expected if b"k3" <= key < b"k4"][:1]
            expected = {key: value for key, value in expected.items() if not b"k3" <= key < b"k4"}
        writes.deletes += [b"k%d" % chance.randrange(200) for _ in range(2)]
        for _ in range(3):
            writes.put(b"k%d" % chance.randrange(200), chance.randbytes(50))
        store.commit(writes)
        expected = {key: value for key, value in expected.items() if key not in writes.deletes}
        expected |= zip(writes.keys, writes.values, strict=True)
    return expected


@pytest.mark.parametrize("seed", range(3))
def test_any_machine_takes_over_exactly_and_the_log_stays_bounded(tmp_path, seed):
    chance, log, expected, ways = random.Random(seed), ListLog(), {}, set()
    for _ in range(30):
        folder = tmp_path / chance.choice("abc")
        if chance.random() < 0.2:
            shutil.rmtree(folder, ignore_errors=True)
        store = Replica(folder, log)
        assert contents(store) == expected
        expected = work(store, chance.choice([1, 5, 60]), chance, expected)
        ways.add(store.restored_from)
        store.close()
        assert sum(map(len, log.entries.values())) < 12 * 200 * 55
    assert len(ways) == 3
    assert min(log.entries) > log.end / 2


def test_a_warm_folder_reads_only_the_tail(tmp_path):
    log = ListLog()
    store = Replica(tmp_path / "a", log)
    work(store, 100, random.Random(0))
    store.close()
    store = Replica(tmp_path / "b", log)
    store.commit(Writes([b"new"], [b"1"]))
    log.reads = 0
    assert Replica(tmp_path / "a", log).get(b"new") == b"1"
    assert log.reads <= 3


def test_a_lone_store_seeds_the_log_even_if_a_standby_got_there_first(tmp_path):
    log, alone = ListLog(), Store(tmp_path / "alone")
    expected = work(alone, 100, random.Random(0))
    alone.close()
    standby = Replica(tmp_path / "standby", log)
    standby.commit(Writes([b"empty engine"], [b""]))
    standby.close()
    Replica(tmp_path / "alone", log).close()
    assert contents(Replica(tmp_path / "standby", log)) == expected


def test_work_on_both_sides_is_refused(tmp_path):
    log, alone = ListLog(), Store(tmp_path / "alone")
    expected = work(alone, 3, random.Random(0))
    alone.close()
    work(Replica(tmp_path / "other", log), 3, random.Random(1))
    with pytest.raises(StoreError, match="each hold work"):
        Replica(tmp_path / "alone", log)
    assert contents(Store(tmp_path / "alone")) == expected


def lose_the_start(log):
    log.trim(sorted(log.entries)[-3])


def lose_one(log):
    del log.entries[sorted(log.entries)[-3]]


def garble(log):
    log.entries[log.end] = b"\xc1"


def outdate(log):
    entry = msgspec.msgpack.decode(log.entries[log.end])
    log.entries[log.end] = msgspec.msgpack.encode({"place": entry["place"] | {"format": 99}})


@pytest.mark.parametrize(
    ("harm", "cause"),
    [(lose_the_start, "not whole"), (lose_one, "missing"), (garble, "damaged"), (outdate, "format 99")],
)
def test_a_damaged_log_is_refused_by_name(tmp_path, harm, cause):
    log = ListLog()
    work(Replica(tmp_path / "a", log), 100, random.Random(0))
    harm(log)
    with pytest.raises(StoreError, match=f"the-log.*{cause}"):
        Replica(tmp_path / "b", log)


def test_a_local_failure_does_not_log_a_commit_twice(tmp_path, monkeypatch):
    log = ListLog()
    store, writes = Replica(tmp_path / "a", log), Writes([POSITIONS], [b"1"])

    def full(*_):
        raise StoreError("no space")

    with monkeypatch.context() as patch, pytest.raises(StoreError):  # noqa: PT012
        patch.setattr(Store, "commit", full)
        store.commit(writes)
    logged = log.end
    store.commit(writes)
    assert (log.end, store.get(POSITIONS)) == (logged, b"1")
