"""`run` on a real broker: real streams, crashes, bad records, outages and credentials."""

import csv
import gzip
import json
import random
import subprocess
import time
import zlib

import pytest

from tests.support.daemon import COMMAND, Daemon
from tests.support.feed import labels, predictions
from tests.support.kafka import PASSWORD, USER, unique
from tests.support.servers import wait_for
from tests.support.shared import shared_file

FLIGHTS = 131_525


def settings(address, made, answered, extra=""):
    return f"""
[kafka]
brokers = ["{address}"]
group = "{unique("group")}"
topics = [{{ name = "{made}", kind = "predictions" }}, {{ name = "{answered}", kind = "labels" }}]
{extra}
"""


def matched(daemon):
    return daemon.scrape().total("labels_total", outcome="matched")


def read_to_the_end(daemon, count):
    def finished():
        scrape = daemon.scrape()
        done = scrape.total("labels_total", outcome="matched") >= count and not scrape.total("lag_records")
        return done and scrape

    return wait_for(finished, f"{count} labels", timeout=280, interval=0.5)


def counts(scrape):
    """In the form of `replay --json`."""
    found = {"predictions": {"pending": scrape.total("pending_predictions")}, "labels": {}}
    found["labels"]["waiting"] = scrape.total("waiting_labels")
    for kind, outcomes in found.items():
        for sample in scrape.samples:
            if sample.name == f"conformal_{kind}_total":
                outcome = sample.labels["outcome"]
                outcomes[outcome] = outcomes.get(outcome, 0) + sample.value
    return found


def coverage(scrape):
    whole = {"interval": "adaptive", "segment": ""}
    return scrape.total("covered_total", **whole) / scrape.total("scored_total", **whole)


def produce_flights(broker, path):
    """Each kind in time order, spread by id over 6 and 4 partitions."""
    made, answered = [], []
    with gzip.open(path, "rt", newline="") as file:
        for row in csv.DictReader(file):
            event = {"id": row["id"], "time": int(row["time"])}
            if classes := {name[2:]: float(value) for name, value in row.items() if name.startswith("p_")}:
                event["probabilities"] = classes
            else:
                event |= {name: float(row[name]) for name in ("prediction", "std", "lower", "upper")}
            made.append(event)
            if row["label"]:  # a cancelled flight has none
                label = row["label"] if classes else float(row["label"])
                answered.append({"id": row["id"], "time": int(row["label_time"]), "label": label})
    topics = broker.create_topic(partitions=6), broker.create_topic(partitions=4)
    producer = broker.producer()
    for topic, partitions, events in zip(topics, (6, 4), (made, answered), strict=True):
        for event in sorted(events, key=lambda event: event["time"]):
            partition = zlib.crc32(event["id"].encode()) % partitions
            producer.send(topic, json.dumps(event).encode(), partition=partition)
    producer.close(240)
    return topics


@pytest.fixture(scope="module")
def flights(broker, tmp_path_factory):
    """For a stream's name: its file, its topics, and the scrape and thresholds of an undisturbed run."""
    runs = {}

    def run(name):
        if name not in runs:
            path = shared_file(f"streams/{name}.csv.gz")
            topics = produce_flights(broker, path)
            with Daemon(tmp_path_factory.mktemp(name), settings(broker.address, *topics)) as daemon:
                runs[name] = path, topics, read_to_the_end(daemon, FLIGHTS), daemon.thresholds()
                assert daemon.stop() == 0
        return runs[name]

    return run


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", ["flights_delay", "flights_status"])
def test_a_real_stream_is_covered_and_counted_as_in_a_replay(flights, name):
    path, _, scrape, _ = flights(name)
    replay = subprocess.run([*COMMAND, "replay", path, "--json"], capture_output=True, check=True)
    replayed = json.loads(replay.stdout)
    print(f"{name}: coverage {coverage(scrape):.5f}, and {replayed['coverage']:.5f} in a replay")
    assert scrape.total("labels_total", outcome="matched") == FLIGHTS
    assert coverage(scrape) == pytest.approx(0.9, abs=0.01)
    for kind, outcomes in counts(scrape).items():
        assert {k: n for k, n in outcomes.items() if n} == {k: n for k, n in replayed[kind].items() if n}


@pytest.mark.timeout(900)
def test_ten_kills_change_no_count_and_no_threshold(broker, flights, tmp_path):
    _, topics, undisturbed, thresholds = flights("flights_delay")
    daemon, draws = Daemon(tmp_path, settings(broker.address, *topics)), random.Random(2)
    reached = []
    for goal in sorted(draws.randrange(FLIGHTS * 3 // 4) for _ in range(10)):
        with daemon:
            wait_for(lambda goal=goal: matched(daemon) >= goal, "the moment", interval=0.03)
            time.sleep(draws.uniform(0, 0.25))
            reached.append(matched(daemon))
    print("killed at", reached)
    assert reached == sorted(reached), "a count that was shown was lost"
    assert len(set(reached) - {0, FLIGHTS}) >= 3, "too few kills came in mid-stream"
    with daemon:
        scrape = read_to_the_end(daemon, FLIGHTS)
        assert daemon.thresholds() == thresholds
    assert counts(scrape) == counts(undisturbed)
    for name in ("scored_total", "covered_total", "threshold", "alpha", "exchangeability_alarms_total"):
        assert scrape.values(name) == undisturbed.values(name) != []


def test_bad_records_in_mid_stream_are_counted_by_reason(broker, tmp_path):
    made, answered = broker.create_topic(), broker.create_topic()
    bad = [b"\x00\xfe\xff garbage", None, {"id": "x", "prediction": {"a": 1}}]
    broker.produce(made, predictions(range(100)) + bad + predictions(range(100, 200)))
    broker.produce(answered, labels(range(200)))
    with Daemon(tmp_path, settings(broker.address, made, answered)) as daemon:
        scrape = read_to_the_end(daemon, 200)
    assert scrape.total("predictions_total", outcome="rejected") == 3
    for reason in ("malformed", "null_value", "wrong_type"):
        assert scrape.total("rejected_records_total", reason=reason) == 1
    assert f"{made}[0]@100" in daemon.log


def test_it_waits_out_a_dead_broker(broker, tmp_path):
    outlast_broker(broker, tmp_path, seconds=3)


def outlast_broker(broker, folder, seconds):
    made, answered = broker.create_topic(partitions=2), broker.create_topic()
    broker.produce(made, predictions(range(200)))
    broker.produce(answered, labels(range(100)))
    with Daemon(folder, settings(broker.address, made, answered)) as daemon:
        read_to_the_end(daemon, 100)
        broker.stop(kill=True)
        try:
            wait_for(lambda: daemon.scrape().values("broker_up") == [0], "the outage to show")
            caught_up = daemon.scrape().total("caught_up_timestamp_seconds")
            time.sleep(seconds)
            assert daemon.scrape().total("caught_up_timestamp_seconds") == caught_up
            assert daemon.http.get("/healthz").status_code == 200
        finally:
            broker.start()
        broker.produce(answered, labels(range(100, 200)))
        scrape = read_to_the_end(daemon, 200)
        assert scrape.values("broker_up") == [1]
        assert scrape.total("labels_total") == scrape.total("predictions_total") == 200
        assert daemon.stop() == 0
    said = [json.loads(line)["message"] for line in daemon.log.splitlines()]
    assert said.index("cannot read from Kafka; trying again") < said.index("reading from Kafka again")


def test_scram_over_tls_works_and_a_wrong_password_is_named(broker, tmp_path):
    made, answered = broker.create_topic(), broker.create_topic()
    broker.produce(made, predictions(range(50)))
    broker.produce(answered, labels(range(50)))
    security = f"""
tls = {{ ca_file = "{broker.certificate}" }}
sasl = {{ mechanism = "SCRAM-SHA-512", username = "{USER}", password = {{ env = "KAFKA_PASSWORD" }} }}
"""
    text = 'log_level = "debug"' + settings(broker.sasl_address, made, answered, security)
    with Daemon(tmp_path / "right", text, env={"KAFKA_PASSWORD": PASSWORD}) as daemon:
        read_to_the_end(daemon, 50)
        shown = [daemon.http.get(path).text for path in ("/", "/metrics", "/v1/page", "/v1/thresholds")]
        assert daemon.stop() == 0
    assert not any(PASSWORD in each for each in [*shown, daemon.log])
    assert not any(
        PASSWORD.encode() in each.read_bytes() for each in daemon.state.rglob("*") if each.is_file()
    )

    daemon = Daemon(tmp_path / "wrong", text, env={"KAFKA_PASSWORD": "mistyped-secret"}).start(wait=False)
    try:
        assert daemon.process.wait(120) != 0
    finally:
        daemon.kill()
    assert f"refused the user {USER}: authentication failed" in daemon.log
    assert "mistyped-secret" not in daemon.log
    assert "Traceback" not in daemon.log
