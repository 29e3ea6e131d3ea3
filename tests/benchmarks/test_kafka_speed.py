import pytest

from tests.benchmarks.kafka_load import Load, Shape
from tests.benchmarks.kafka_speed import libraries, run_daemon, run_peer
from tests.benchmarks.table import PARTS


def test_the_daemon_and_its_peer_match_every_label(broker):
    """Each run checks its own count of matches."""
    pytest.importorskip("quixstreams", reason="the benchmarks' peers are in the `bench` extra")
    load = Load(broker, Shape(2000, late=500, classes=10, models=3)).fill()
    assert load.labels == 2000
    assert run_daemon(load).megabytes > 0
    assert run_peer(load) > 0


def test_the_profile_finds_time_in_every_library(broker):
    pytest.importorskip("quixstreams", reason="the benchmarks' producer is in the `bench` extra")
    seconds = libraries(Load(broker, Shape(2000, late=500, nested=True)).fill())
    assert all(seconds[part] > 0 for part in PARTS)
