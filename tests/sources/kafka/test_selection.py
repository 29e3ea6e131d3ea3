import pytest

from monitor.cluster.layout import shard_settings
from monitor.config.load import parse_settings
from monitor.sources.kafka.selection import Selection
from monitor.sources.kafka.survey import Layout


@pytest.mark.parametrize(
    ("entry", "own", "other", "read", "unread", "missing"),
    [
        pytest.param([], [0, 1], [2], [0, 1], [3], (), id="one is in no list"),
        pytest.param([], [0, 1], None, [0, 1], [], (), id="another shard reads them all"),
        pytest.param([1, 2], [0, 1], [2], [1], [], (), id="the entry leaves it out on purpose"),
        pytest.param([], [0, 9], None, [0], [], ("t",), id="its own list names one too many"),
        pytest.param([0, 9], [0], [9], [0], [], (), id="the missing one is another shard's"),
    ],
)
def test_a_shard_with_part_of_a_topic_of_four_partitions(entry, own, other, read, unread, missing):
    shards = [
        {"name": name, "models": [name], "partitions": {"t": listed} if listed else {}}
        for name, listed in (("own", own), ("other", other))
    ]
    kafka = {"brokers": ["127.0.0.1:1"], "topics": [{"name": "t", "kind": "labels", "partitions": entry}]}
    settings = parse_settings({"kafka": kafka, "failover": {"shards": shards}})
    settings = shard_settings(settings, settings.failover.shards[0])
    selection, layouts = Selection(settings, settings.kafka.topics, "own"), {"t": Layout("id", 4)}
    assert [where.partition for where in selection.among(layouts)] == read
    assert [where.partition for where in selection.unread(layouts)] == unread
    assert selection.missing(layouts) == missing
