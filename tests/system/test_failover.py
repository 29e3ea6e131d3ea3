"""Standbys, shards and moves, on real Kafka."""

import os
import signal
import subprocess
import threading

import pytest

from monitor.cluster.log import TOPIC_CONFIGS, KafkaLog, changelog_topic
from monitor.config.kafka import KafkaSettings, Topic
from monitor.errors import MonitorError, UnavailableError
from tests.benchmarks.faults import Campaign
from tests.support.daemon import COMMAND, Daemon
from tests.support.fleet import counted, daemons, figures, fleet_settings, topics_for, traffic
from tests.support.kafka import unique
from tests.support.servers import wait_for


def produce(broker, pair, events):
    for topic, values in zip(pair, events, strict=True):
        broker.produce(topic, values)
    return sum(map(len, events))


def reaches(daemon, total):
    return wait_for(lambda: counted(found := figures(daemon.scrape())) >= total and found, f"{total} records")


def of_models(found):
    return {key: value for key, value in found.items() if dict(key[1:]).get("model")}


@pytest.fixture
def changelog(broker):
    topics = (Topic(name="unused", kind="labels"),)
    kafka = KafkaSettings(brokers=(broker.address,), topics=topics, group=unique("group"))
    broker.create_topic(changelog_topic(kafka, "one"), configs=TOPIC_CONFIGS)
    return lambda patience=60: KafkaLog(kafka, "one", patience, threading.Event())


def test_a_new_owner_fences_the_old_and_reads_all_that_it_wrote(changelog):
    old, large = changelog(), bytes(range(256)) * 10_000
    first = old.append([b"trimmed"])
    second = old.append([b"before", large])
    new = changelog()
    with pytest.raises(UnavailableError):
        old.append([b"from a former owner"])
    assert [entry for _, entry in new.read(first)] == [b"trimmed", b"before", large]
    new.trim(second)
    assert list(new.read(None)) == [(second, large)]
    old.close()
    new.close()


def test_a_commit_that_stays_blocked_is_fatal(broker, changelog):

    changelog().close()  # the broker's first transaction is slow
    log = changelog(patience=5)
    os.kill(broker.pid, signal.SIGSTOP)
    try:
        with pytest.raises(MonitorError, match=r"blocked for 5 s.*standby"):
            log.append([b"stuck"])
    finally:
        os.kill(broker.pid, signal.SIGCONT)
        log.close()


@pytest.mark.timeout(600)
def test_a_short_fault_campaign_loses_nothing(broker, tmp_path):
    campaign = Campaign(broker, tmp_path, seed=0, kinds=["wipe", "pause", "kill", "scale", "broker"])
    campaign.filled(faults=2, predictions=40_000)
    campaign.live(faults=3)
    assert not campaign.failures, campaign.tally
    assert campaign.tally["filled runs equal"]
    assert campaign.tally["live runs equal"]


def test_a_second_process_with_the_same_settings_stands_by_and_takes_over(broker, tmp_path):
    topics = topics_for(broker, ["m"])
    total = produce(broker, topics["m"], traffic("m", range(2000)))
    with daemons(tmp_path, fleet_settings(broker, topics, {}, unique("group")), 2) as (first, second):
        expected = reaches(first.start(), total)
        second.start()
        wait_for(lambda: second.scrape().values("group_member") == [1], "the second to join")
        wait_for(lambda: sum(each.scrape().total("shards") for each in (first, second)) == 1, "one owner")
        owner, standby = (first, second) if first.scrape().total("shards") else (second, first)
        assert not figures(standby.scrape())
        assert "owns the shard default" in standby.http.post("/v1/retire?model=m").json()["error"]
        assert owner.stop() == 0
        assert reaches(standby, total) == expected


def test_a_lone_monitor_grows_into_shards_and_a_model_moves_again(broker, tmp_path):
    shared, apart = topics_for(broker, ["ab", "c"]).values()
    topics, group, total = {"a": shared, "b": shared, "c": apart}, unique("group"), 0
    by_site = '[defaults]\nsegment_by = ["site"]\n'

    def more(numbers):
        """Labels come a stage late, so that each move carries pending predictions."""
        nonlocal total
        for model, pair in topics.items():
            predictions = [each | {"site": n % 3} for n, each in enumerate(traffic(model, numbers)[0])]
            earlier = range(numbers.start - len(numbers), numbers.start)
            labels = traffic(model, earlier, late=len(numbers))[1] if numbers.start else []
            labels = [each | {"model": model} for each in labels if each["label"] is not None]
            total += produce(broker, pair, (predictions, labels))

    with Daemon(
        tmp_path / "still", fleet_settings(broker, topics, None, unique("group"), more=by_site)
    ) as still:
        moving = Daemon(tmp_path / "moving", fleet_settings(broker, topics, None, group, more=by_site))
        for stage, shards in enumerate([None, {"x": ["a"], "y": ["b", "c"]}, {"x": ["a", "b"], "y": ["c"]}]):
            moving.config.write_text(fleet_settings(broker, topics, shards, group, more=by_site))
            if shards:
                assert moving.start(wait=False).process.wait(120) == 1
                assert "conformal-monitor reshard" in moving.log.splitlines()[-1]
                words = [*COMMAND, "reshard", "--config", moving.config, "--state", moving.state]
                done = subprocess.run(words, capture_output=True, text=True)
                assert "moved 'b'" in done.stdout, done.stderr
            more(range(stage * 1500, (stage + 1) * 1500))
            expected = of_models(reaches(still, total))
            counts = {key: value for key, value in expected.items() if "predictions" in key[0]}
            with moving:
                wait_for(
                    lambda wanted=counts: wanted.items() <= figures(moving.scrape()).items(), "equal counts"
                )
                assert moving.scrape().total("rejected_records_total") == 0
                assert moving.thresholds()["b"]["segments"].keys() == {"0", "1", "2"}
                assert moving.stop() == 0


def test_a_model_in_no_shard_or_on_the_wrong_topic_is_rejected_with_the_remedy(broker, tmp_path):
    topics = topics_for(broker, ["a", "b"])
    broker.produce(
        topics["a"][0], [{"id": 1, "model": model, "prediction": 0} for model in ("a", "b", "new")]
    )
    with Daemon(
        tmp_path, fleet_settings(broker, topics, {"x": ["a"], "y": ["b"]}, unique("group"))
    ) as daemon:
        wait_for(
            lambda: daemon.scrape().total("predictions_total", outcome="rejected") == 2, "two rejections"
        )
        assert daemon.thresholds().keys() == {"a"}
        assert "the model 'new' is in no shard: add it" in daemon.log
        assert "the model 'b' is in the shard y: have that shard read" in daemon.log


def test_a_partition_that_no_shard_lists_is_reported(broker, tmp_path):
    topics = topics_for(broker, ["a"])
    made = topics["a"][0]
    settings = fleet_settings(broker, topics, {"x": ["a"]}, unique("group"))
    broker.produce(made, traffic("a", range(10))[0])
    with Daemon(tmp_path, f"{settings}partitions = {{ {made} = [0] }}\n") as daemon:
        wait_for(lambda: daemon.scrape().total("pending_predictions") == 5, "the listed partition")
        wait_for(lambda: f"{made}[1]" in daemon.log, "the complaint")
        scrape = daemon.scrape()
    assert (
        scrape.values("unread_partition")
        == scrape.values("unread_partition", topic=made, partition="1")
        == [1]
    )
