import json
import subprocess
import sys
import time

import pytest

from monitor.models import Client, Kafka, Sasl, Secret, Tls
from tests.support.kafka import PASSWORD, USER, unique
from tests.support.servers import wait_for

POINT = {"prediction": 10.0}


@pytest.fixture
def topics(broker):
    return {name: broker.create_topic() for name in ("predictions", "labels", "thresholds")}


def ids(broker, topic):
    return [json.loads(record.value)["id"] for record in broker.read(topic)]


def publish(broker, topic, model, threshold, age=0):
    document = {
        "format": 1,
        "model": model,
        "time": 0,
        "status": "warming" if threshold is None else "ready",
        "score": "absolute",
        "method": "adaptive",
        "window_size": 100,
        "targets": [{"coverage": 0.9, "threshold": threshold}],
    }
    with broker.producer() as producer:
        stamp = int((time.time() - age) * 1000)
        producer.send(topic, json.dumps(document).encode(), key=model.encode(), timestamp_ms=stamp).get(60)


def test_a_new_client_serves_its_own_models_latest_threshold_with_its_true_age(broker, topics, monkeypatch):
    for model, threshold in (("m", 1.0), ("m", 2.0), ("other", 3.0)):
        publish(broker, topics["thresholds"], model, threshold, age=3600)
    monkeypatch.setenv("PASSWORD", PASSWORD)
    sasl = Sasl(mechanism="SCRAM-SHA-512", username=USER, password=Secret(env="PASSWORD"))
    kafka = Kafka(broker.sasl_address, **topics, tls=Tls(ca_file=broker.certificate), sasl=sasl)
    with Client(kafka, "m", refresh=0.05) as client:
        assert client.wait_ready(120)
        served = client.serve(1, POINT)
        assert (served.lower, served.upper) == (8, 12)
        assert served.age >= 3600
        publish(broker, topics["thresholds"], "m", "Infinity")
        wait_for(lambda: client.age < 3600, "the new threshold")
        client.serve(2, POINT)
        assert client.flush(120)
    assert [json.loads(record.value)["served_upper"] for record in broker.read(topics["predictions"])] == [
        12,
        "Infinity",
    ]


def test_events_wait_out_a_missing_topic_and_a_dead_broker(broker, topics):
    topics["predictions"] = unique("later")
    publish(broker, topics["thresholds"], "default", 1.0)
    with Client(Kafka(broker.address, **topics), refresh=0.1) as client:
        assert client.wait_ready(120)
        client.serve(0, POINT)
        client.serve("huge", POINT, note="x" * 2**21)
        wait_for(lambda: topics["predictions"] in client.counts.last_error, "the topic to be missed")
        broker.create_topic(topics["predictions"])
        assert client.flush(120)
        try:
            broker.stop()
            assert {client.serve(number, POINT).upper for number in range(1, 100)} == {11}
            assert not client.flush(1)
        finally:
            broker.start()
        assert client.flush(120)
        publish(broker, topics["thresholds"], "default", 2.0)
        wait_for(lambda: client.build(POINT).upper == 12, "the follower to recover")
    assert set(ids(broker, topics["predictions"])) == set(range(100))
    assert (client.counts.sent, client.counts.rejected, client.counts.dropped) == (100, 1, 0)


def test_an_event_over_the_topics_limit_costs_no_other(broker, topics):
    topics["labels"] = broker.create_topic(configs={"max.message.bytes": "4000"})
    with Client(Kafka(broker.address, **topics)) as client:
        for number in range(200):
            client.label(number, "x" * 5000 if number == 50 else 1)
        assert client.flush(120)
    assert sorted(ids(broker, topics["labels"])) == [number for number in range(200) if number != 50]
    assert (client.counts.sent, client.counts.rejected) == (199, 1)


def test_a_fork_and_an_exit_without_close(broker, topics):
    program = f"""
import os, sys
from monitor.models import Client, Kafka
client = Client(Kafka({broker.address!r}, **{topics!r}))
client.label("before", 1)
client.flush()
if os.fork() == 0:
    client.label("child", 1)
    assert client.flush(120)
    sys.exit()
assert os.wait()[1] == 0
client.label("parent", 1)
"""
    done = subprocess.run([sys.executable, "-c", program], timeout=240, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ids(broker, topics["labels"]) == ["before", "child", "parent"]
