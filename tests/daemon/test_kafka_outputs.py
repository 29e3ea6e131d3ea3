"""Writing: thresholds, dead letters, and permissions that are withheld."""

import json
import random

import msgspec
import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ConfigResource, ResourcePattern, ResourceType

from monitor.cluster.reshard import reshard
from monitor.config.failover import Failover, ShardSettings
from monitor.daemon.worker import Worker
from monitor.errors import MonitorError
from monitor.export.thresholds import thresholds
from monitor.sources.kafka.dead_letters import stored_letters
from tests.support.feed import RunningFeed, kafka_settings, labels, predictions
from tests.support.kafka import PASSWORD, USER, unique
from tests.support.servers import wait_for


def latest(broker, topic):
    return {record.key.decode(): record.value for record in broker.read(topic)}


def signed_in(broker, monkeypatch):
    monkeypatch.setenv("TEST_KAFKA_PASSWORD", PASSWORD)
    return {
        "brokers": [broker.sasl_address],
        "tls": {"ca_file": str(broker.certificate)},
        "sasl": {"mechanism": "PLAIN", "username": USER, "password": {"env": "TEST_KAFKA_PASSWORD"}},
    }


def allow_only(broker, operation, name, kind=ResourceType.TOPIC):
    """A resource with no rule is open to all on the test broker, so the first rule closes the rest."""
    rule = ACL(f"User:{USER}", "*", operation, ACLPermissionType.ALLOW, ResourcePattern(kind, name))
    with broker.admin() as admin:
        assert not admin.create_acls([rule])["failed"]
        wait_for(lambda: admin.describe_acls(rule)[0], "the rule to take effect")


def test_thresholds_reach_a_compacted_topic_and_a_retired_model_leaves_it(broker, tmp_path):
    made, answered = broker.create_topic(), broker.create_topic()
    broker.produce(made, predictions(range(300), model="a") + predictions([300], model="b"))
    broker.produce(answered, labels(range(300)))
    settings = kafka_settings(broker, made, answered)
    topic = f"{settings.kafka.group}-thresholds"
    with RunningFeed(tmp_path, settings) as run:
        run.until_read(601)
        wanted = {name: msgspec.json.encode(each) for name, each in thresholds(run.shard.snapshot()).items()}
        assert json.loads(wanted["a"])["targets"][0]["threshold"] > 0
        wait_for(lambda: latest(broker, topic) == wanted, "the thresholds", interval=0.5)
        written = len(broker.read(topic))
        run.shard.retire("b")
        wait_for(lambda: latest(broker, topic)["b"] is None, "the tombstone", interval=0.5)
    assert len(broker.read(topic)) == written + 1, "what has not changed is not sent again"
    with broker.admin() as admin:
        configs = admin.describe_configs([ConfigResource("topic", topic)])
    assert configs["topic"][topic]["cleanup.policy"]["value"] == "compact"


def test_counting_goes_on_where_nothing_may_be_written(broker, tmp_path, monkeypatch, caplog):
    topic, closed, group = broker.create_topic(), broker.create_topic(), unique("group")
    allow_only(broker, ACLOperation.READ, closed)
    allow_only(broker, ACLOperation.DESCRIBE, group, ResourceType.GROUP)
    broker.produce(topic, predictions(range(5)))
    settings = kafka_settings(
        broker, topic, thresholds_topic=closed, group=group, **signed_in(broker, monkeypatch)
    )
    with RunningFeed(tmp_path, settings) as run:
        for complaint in ("cannot write thresholds", "cannot commit offsets"):
            run.until(lambda complaint=complaint: complaint in caplog.text, complaint)
        broker.produce(topic, predictions(range(5, 10)))
        run.until_read(10)


@pytest.mark.parametrize("granted", [ACLOperation.DESCRIBE, ACLOperation.CREATE])
def test_a_topic_that_may_not_be_read_is_refused_by_name(broker, tmp_path, monkeypatch, granted):
    topic = broker.create_topic()
    allow_only(broker, granted, topic)
    settings = kafka_settings(broker, topic, **signed_in(broker, monkeypatch))
    with pytest.raises(MonitorError, match=f"read {topic}: grant"), RunningFeed(tmp_path, settings) as run:
        run.until_read(1)


def test_rejected_records_are_copied_with_their_reason(broker, tmp_path):
    topic, dead = broker.create_topic(), broker.create_topic(configs={"max.message.bytes": "20000"})
    unfit = {"id": "unfit", "probabilities": {"a": 1.0}}  # sound in itself: the engine is what rejects it
    large = b"x" + random.Random(0).randbytes(50_000)
    broker.produce(topic, [*predictions([0]), b"\xff garbage", None, unfit, large, *predictions([1])])
    with RunningFeed(tmp_path, kafka_settings(broker, topic, dead_letter_topic=dead)) as run:
        run.until_read(6)
        run.until(lambda: not stored_letters(run.shard.store), "the letters to leave")
    letters = {dict(each.headers)["conformal.origin"].decode(): each for each in broker.read(dead)}
    assert {
        origin: (letter.value, dict(letter.headers)["conformal.reason"]) for origin, letter in letters.items()
    } == {
        f"{topic}[0]@1": (b"\xff garbage", b"malformed"),
        f"{topic}[0]@2": (None, b"null_value"),
        f"{topic}[0]@3": (json.dumps(unfit).encode(), b"unfit_for_model"),
        f"{topic}[0]@4": (None, b"malformed"),
    }
    assert ("conformal.omitted", b"too large") in letters[f"{topic}[0]@4"].headers


def closed_dead_letters(broker, monkeypatch):
    topic, dead = broker.create_topic(), broker.create_topic()
    allow_only(broker, ACLOperation.READ, dead)
    broker.produce(topic, [*predictions([0]), b"garbage"])
    return (
        topic,
        dead,
        kafka_settings(broker, topic, dead_letter_topic=dead, **signed_in(broker, monkeypatch)),
    )


def test_dead_letters_that_cannot_be_written_stop_nothing_and_outlast_a_restart(
    broker, tmp_path, monkeypatch
):
    topic, dead, settings = closed_dead_letters(broker, monkeypatch)
    with RunningFeed(tmp_path, settings) as run:
        run.until_read(2)
        run.until(lambda: run.view.undelivered == 1, "the letter to be refused")
        broker.produce(topic, [b"more garbage", *predictions([1])])
        run.until_read(4)
        assert run.view.undelivered == 2
    allow_only(broker, ACLOperation.WRITE, dead)
    with RunningFeed(tmp_path, settings) as run:
        run.until(lambda: not stored_letters(run.shard.store), "the letters to leave")
        assert (run.view.undelivered, run.notes) == (0, [])
        assert b"garbage" not in b"".join(value for _, value in run.shard.store.scan(b"x", b"y"))
    assert [letter.value for letter in broker.read(dead)] == [b"garbage", b"more garbage"]


@pytest.mark.parametrize("dropped", [False, True])
def test_a_reload_sends_waiting_dead_letters_elsewhere_or_drops_them(broker, tmp_path, monkeypatch, dropped):
    settings, other = closed_dead_letters(broker, monkeypatch)[2], broker.create_topic()
    kafka = msgspec.structs.replace(settings.kafka, dead_letter_topic="" if dropped else other)
    with RunningFeed(tmp_path, settings) as run:
        run.until(lambda: run.view.undelivered == 1, "the letter to be refused")
        Worker(run.shard, run.feed).reload(msgspec.structs.replace(settings, kafka=kafka), {})
        run.until(lambda: not stored_letters(run.shard.store), "the letter to leave")
    assert [letter.value for letter in broker.read(other)] == ([] if dropped else [b"garbage"])


def test_reshard_does_not_remove_a_shard_that_holds_dead_letters(broker, tmp_path, monkeypatch):
    settings = closed_dead_letters(broker, monkeypatch)[2]
    with RunningFeed(tmp_path / "default", settings) as run:
        run.until_read(2)
    failover = Failover(shards=(ShardSettings(name="new", models=("*",)),))
    with pytest.raises(MonitorError, match="the shard default still holds dead letters"):
        list(reshard(msgspec.structs.replace(settings, state=tmp_path, failover=failover)))
