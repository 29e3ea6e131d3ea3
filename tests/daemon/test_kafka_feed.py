"""Reading: order, transactions, and topics that change."""

import json
import time

import numpy as np
import pytest
from kafka import TopicPartition

from monitor.errors import MonitorError
from monitor.sources.kafka import clients, source
from monitor.sources.kafka.merge import LOOKAHEAD
from tests.support.feed import RunningFeed, kafka_settings, labels, predictions
from tests.support.kafka import unique
from tests.support.servers import free_port, wait_for


def ids(numbers):
    return [str(number) for number in numbers]


def test_a_backlog_is_merged_by_time_in_bounded_batches(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BATCH_ROWS", 3000)
    made, answered = broker.create_topic(partitions=3), broker.create_topic(partitions=2)
    broker.produce(made, predictions(range(30_000), padding="x" * 100), partition=0)
    broker.produce(made, predictions(range(30_000, 30_100)), partition=1)
    broker.produce(answered, labels(range(30_100)))
    held = []
    take = source.merge.take
    monkeypatch.setattr(source.merge, "take", lambda *a: held.append(max(map(len, a[0]))) or take(*a))
    started = time.time()
    with RunningFeed(tmp_path, kafka_settings(broker, made, answered)) as run:
        run.until_read(60_200)
        assert not run.view.catching_up
        assert run.view.caught_up >= started
    assert run.notes == ids(np.repeat(range(30_100), 2))
    assert max(map(len, run.shard.batches)) == 3000
    assert max(held) <= 3000 + 2 * 4000 + LOOKAHEAD
    assert all(batch.received >= started for batch in run.shard.batches if len(batch))


def test_every_codec(broker, tmp_path):
    topic = broker.create_topic()
    for n, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        broker.produce(topic, predictions(range(100 * n, 100 * n + 100)), compression_type=codec)
    with RunningFeed(tmp_path, kafka_settings(broker, topic)) as run:
        run.until_read(500)
    assert run.notes == ids(range(500))


def test_markers_aborts_and_an_open_transaction_hold_nothing_up(broker, tmp_path):
    topic = broker.create_topic(partitions=3)
    producer = broker.producer(transactional_id=topic)
    producer.init_transactions()
    for number, end in enumerate([producer.commit_transaction, producer.abort_transaction, None]):
        producer.begin_transaction()
        producer.send(topic, json.dumps(predictions([number])[0]).encode(), partition=number).get(60)
        if end:
            end()
    broker.produce(topic, predictions([3]), partition=2)
    with RunningFeed(tmp_path, kafka_settings(broker, topic)) as run:
        run.until(lambda: [each.offset for each in run.view.partitions] == [2, 2, 0], "the markers")
        run.until_read(1)
        producer.commit_transaction()
        run.until_read(3)
    producer.close(10)
    assert run.notes == ["0", "2", "3"]


def test_topics_and_partitions_that_appear_later(broker, tmp_path):
    topic = unique("late")
    with RunningFeed(tmp_path, kafka_settings(broker, topic)) as run:
        run.until(lambda: run.view.missing_topics == (topic,), "the topic to be missed")
        broker.create_topic(topic)
        broker.produce(topic, predictions(range(5)))
        run.until_read(5)
        with broker.admin() as admin:
            admin.create_partitions({topic: 2})
        run.until(lambda: len(run.view.partitions) == 2, "the new partition")
        broker.produce(topic, predictions(range(5, 10)), partition=1)
        run.until_read(10)
        assert run.view.missing_topics == ()
    assert run.notes == ids(range(10))


def test_a_reload_adds_partitions_and_repeats_nothing(broker, tmp_path):
    topic, group = broker.create_topic(partitions=3), unique("group")
    broker.produce(topic, predictions(range(9)))

    def reading(*choices):
        topics = [{"name": topic, "kind": "predictions", "partitions": numbers} for numbers in choices]
        return kafka_settings(broker, topic, topics=topics, group=group)

    with RunningFeed(tmp_path, reading([0])) as run:
        run.until_read(3)
        run.feed.reload(reading([1]))
        run.until_read(6)
        run.feed.reload(reading([0, 1], []))
        run.until_read(9)
    assert run.notes == ids([0, 3, 6, 1, 4, 7, 2, 5, 8])


def test_records_lost_to_retention_are_counted_once_and_logged(broker, tmp_path, caplog):
    topic = broker.create_topic()
    settings = kafka_settings(broker, topic)

    def delete_before(offset):
        with broker.admin() as admin:
            admin.delete_records({TopicPartition(topic, 0): offset})

    broker.produce(topic, predictions(range(10)))
    delete_before(4)
    with RunningFeed(tmp_path, settings) as run:
        run.until_read(6)
        assert run.view.partitions[0].lost == 0, "what was gone before the first start was never ours"
    broker.produce(topic, predictions(range(10, 30)))
    delete_before(25)
    for rows in (5, 0):
        with RunningFeed(tmp_path, settings) as run:
            run.until_read(rows)
            assert (run.view.partitions[0].offset, run.view.partitions[0].lost) == (30, 15)
    assert [line.lost for line in caplog.records if "retention deleted" in line.message] == [15]


@pytest.mark.parametrize("running", [True, False], ids=["while running", "while stopped"])
def test_a_topic_made_again_is_read_from_its_beginning(broker, tmp_path, caplog, running):
    topic = broker.create_topic()
    settings = kafka_settings(broker, topic)

    def make_again():
        with broker.admin() as admin:
            admin.delete_topics([topic])
            wait_for(lambda: topic not in admin.list_topics(), "the topic to go")
        broker.create_topic(topic)
        broker.produce(topic, predictions(range(5, 25)))  # past the old offset, which is thus still in range

    broker.produce(topic, predictions(range(5)))
    with RunningFeed(tmp_path, settings) as run:
        run.until_read(5)
        if running:
            make_again()
            run.until_read(25)
    if not running:
        make_again()
        with RunningFeed(tmp_path, settings) as run:
            run.until_read(20)
    assert run.notes[-20:] == ids(range(5, 25))
    assert "deleted and made again" in caplog.text


def test_a_record_that_the_client_cannot_parse_is_skipped_and_counted(broker, tmp_path, caplog):
    class Latin(str):
        def encode(self, *_):
            return super().encode("latin-1")

    topic = broker.create_topic(partitions=2)
    broker.produce(topic, predictions(range(4)))
    producer = broker.producer()
    producer.send(topic, b"{}", headers=[(Latin("clé"), b"")], partition=0).get(60)
    producer.close(10)
    broker.produce(topic, predictions(range(4, 8)))
    with RunningFeed(tmp_path, kafka_settings(broker, topic)) as run:
        run.until_read(8)
        assert [each.lost for each in run.view.partitions] == [1, 0]
    assert run.notes == ids(range(8))
    assert "cannot parse" in caplog.text


def test_the_others_go_on_without_an_unavailable_partition_but_not_far(broker, tmp_path, monkeypatch):
    made, answered = broker.create_topic(), broker.create_topic()
    broker.produce(made, predictions(range(100)))
    broker.produce(answered, labels(range(100)))
    # One node cannot lose one leader, so the partition is hidden from the survey and from the consumer.
    away = {TopicPartition(answered, 0)}
    survey, pause = source.take_survey, source.Reader.pause

    def partial_survey(*arguments):
        whole = survey(*arguments)
        return whole._replace(ends={where: end for where, end in whole.ends.items() if where not in away})

    def unanswered(reader, track, paused):
        pause(reader, track, paused)
        hidden = paused or track.partition in away
        (reader._consumer.pause if hidden else reader._consumer.resume)(track.partition)

    monkeypatch.setattr(source, "take_survey", partial_survey)
    monkeypatch.setattr(source.Reader, "pause", unanswered)
    monkeypatch.setattr(source, "_PATIENCE", 1.5)
    with RunningFeed(tmp_path, kafka_settings(broker, made, answered, {"deadline": 400})) as run:
        run.until(lambda: run.notes, "the others to go on")
        assert run.notes == ids(range(21))  # half a deadline's worth
        assert run.view.caught_up is None
        away.clear()
        run.until_read(200)
        assert run.shard.snapshot().models[0].predictions["matched"] == 100


def test_a_lost_state_is_refused_until_asked_to_start_afresh(broker, tmp_path):
    topic = broker.create_topic()
    settings = kafka_settings(broker, topic)
    broker.produce(topic, predictions(range(7)))
    with RunningFeed(tmp_path / "first", settings) as run, broker.admin() as admin:
        run.until_read(7)
        group = settings.kafka.group
        committed = wait_for(lambda: admin.list_group_offsets(group)[group], "the group's offsets")
        assert committed[TopicPartition(topic, 0)].offset == 7
    for _ in range(2):  # a refusal leaves nothing behind that would let the next start pass
        with (
            pytest.raises(MonitorError, match="--start-afresh"),
            RunningFeed(tmp_path / "new", settings) as run,
        ):
            run.until_read(7)
    for rows in (7, 0):  # and the flag never discards a state
        with RunningFeed(tmp_path / "new", settings, afresh=True) as run:
            run.until_read(rows)


def test_a_stop_does_not_wait_for_a_broker_that_is_down(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(clients, "CONNECT_MS", 100_000)  # longer than the feed is given to stop
    settings = kafka_settings(broker, "predictions", brokers=[f"127.0.0.1:{free_port()}"])
    with RunningFeed(tmp_path, settings) as run:
        time.sleep(0.3)
        assert run.view.broker_up is False
        assert run.view.caught_up is None
