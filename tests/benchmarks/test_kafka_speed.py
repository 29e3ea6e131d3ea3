import pytest

from tests.benchmarks.kafka_load import Load, Shape
from tests.benchmarks.kafka_speed import run_daemon, run_peer


def test_the_daemon_and_its_peer_match_every_label(broker):
    """Each run checks its own count of matches."""
    pytest.importorskip("quixstreams", reason="the benchmarks' peers are in the `bench` extra")
    load = Load(broker, Shape(2000, late=500, classes=10, models=3)).fill()
    assert load.labels == 2000
    assert run_daemon(load).megabytes > 0
    assert run_peer(load) > 0
