"""The room that waiting letters take. tests/daemon/test_kafka_outputs.py sends them to a real broker."""

import threading
import time
from contextlib import closing

import pytest
from kafka import errors

from monitor.config.kafka import KafkaSettings, Topic
from monitor.events.batch import Fault
from monitor.sources.kafka import dead_letters
from monitor.sources.kafka.dead_letters import DeadLetters, stored_letters
from monitor.state.store import Store, Writes
from tests.events.records import Record
from tests.support.servers import wait_for

KAFKA = KafkaSettings(
    brokers=("unused:1",), topics=(Topic(name="events", kind="predictions"),), dead_letter_topic="dead"
)
ROOM = 10  # letters


class Destination:
    def __init__(self):
        self.open, self.taken = threading.Event(), []

    def send(self, _, letters):
        if not self.open.is_set():
            raise errors.TopicAuthorizationFailedError
        time.sleep(0.02)
        self.taken += [int(letter.key) for letter in letters]


@pytest.fixture
def destination(monkeypatch):
    destination = Destination()
    monkeypatch.setattr(dead_letters, "_send", destination.send)
    monkeypatch.setattr(dead_letters, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(dead_letters, "_MOST_LETTERS", 1)
    monkeypatch.setattr(dead_letters, "_ROOM_BYTES", ROOM * 10_000)
    return destination


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path, durable=False)) as store:
        yield store


def commit(letters, store, *offsets):
    records, writes = [Record(b"x" * 10_000, b"%d" % offset, offset=offset) for offset in offsets], Writes()
    letters.add_to(writes, records, dict.fromkeys(range(len(records)), ("malformed", Fault("not JSON"))))
    store.commit(writes)


def drain(letters, store):
    wait_for(lambda: commit(letters, store) or not stored_letters(store), "the letters to leave")


def test_a_failing_topic_fills_the_room_and_no_more_even_after_a_restart(destination, store, caplog):
    for first in (0, 100):
        with closing(DeadLetters(store, KAFKA)) as letters:
            if not first:
                commit(letters, store, 0)
            commit(letters, store)
            wait_for(lambda: letters.undelivered, "a refusal")
            for offset in range(first + 1, first + 30):
                commit(letters, store, offset)
            assert letters.undelivered == len(stored_letters(store)) == ROOM
    assert [each.origin for each in caplog.records if "dropped" in each.msg] == [
        "events[0]@10",
        "events[0]@101",
    ]
    destination.open.set()
    with closing(DeadLetters(store, KAFKA)) as letters:
        commit(letters, store, 200)
        drain(letters, store)
    assert sorted(set(destination.taken)) == [*range(ROOM), 200]


def test_a_slow_topic_sets_the_pace_and_loses_nothing(destination, store):
    destination.open.set()
    with closing(DeadLetters(store, KAFKA)) as letters:
        for offset in range(30):
            commit(letters, store, offset)
            assert len(stored_letters(store)) <= ROOM
        drain(letters, store)
    assert destination.taken == list(range(30))
