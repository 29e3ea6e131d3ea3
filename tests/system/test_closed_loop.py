"""A model serves the monitor's thresholds over real Kafka, the data drifts, and served coverage returns."""

import numpy as np
import pytest
from river import linear_model, preprocessing
from sklearn.linear_model import Ridge

from monitor.models import Client, Kafka, RiverAdapter, SklearnAdapter
from tests.support.daemon import Daemon
from tests.support.kafka import unique
from tests.support.servers import wait_for

# Predictions before the drift, after it, and judged at the end. The controller first repays the misses of the
# drift, by covering about 0.92 for some thousands of labels.
CALM, DRIFTED, LAST = 3000, 17_000, 5000
ROUND = 500  # predictions between two looks at the thresholds; their labels come a round later


@pytest.fixture
def loop(broker, tmp_path):
    group, predictions, labels = (
        unique("loop"),
        broker.create_topic(partitions=3),
        broker.create_topic(partitions=2),
    )
    settings = f"""
        [kafka]
        brokers = ["{broker.address}"]
        group = "{group}"
        topics = [
            {{ name = "{predictions}", kind = "predictions" }},
            {{ name = "{labels}", kind = "labels" }},
        ]
    """
    kafka = Kafka(broker.address, predictions=predictions, labels=labels, thresholds=f"{group}-thresholds")
    with Daemon(tmp_path, settings) as daemon, Client(kafka, "price", refresh=0.05) as client:
        yield daemon, client


def drifting_data():
    """At the drift the noise triples and one coefficient changes sign."""
    random = np.random.default_rng(0)
    features = random.normal(size=(CALM + DRIFTED, 3))
    drifted = np.arange(len(features)) >= CALM
    signal = features @ [2.0, -1.0, 0.0] + features[:, 2] * np.where(drifted, -1, 1)
    return features, signal + random.normal(size=len(features)) * np.where(drifted, 3, 1)


def run(daemon, client, labels, predict, learn=lambda row: None):
    """Whether each interval that was served covered its label; NaN where none was served."""
    covered = np.full(len(labels), np.nan)
    for start in range(0, len(labels) + ROUND, ROUND):
        for row in range(start, start + ROUND):
            if row < len(labels):
                served = client.serve(row, predict(row))
                if served.status == "ready":
                    covered[row] = served.lower <= labels[row] <= served.upper
            if row >= ROUND:
                client.label(row - ROUND, labels[row - ROUND])
                learn(row - ROUND)
        if start:
            wait_until_followed(daemon, client, matched=start)
    return covered


def wait_until_followed(daemon, client, matched):
    """The loop runs in step, so that the result does not depend on the machine's speed."""
    wait_for(lambda: daemon.scrape().total("predictions_total", outcome="matched") == matched, "the join")
    threshold = daemon.thresholds()["price"]["targets"][0]["threshold"]
    wait_for(lambda: client.build({"prediction": 0.0}).threshold == threshold, "the client to follow")


def check(daemon, client, covered):
    before, dip, after = (
        np.nanmean(covered[:CALM]),
        covered[CALM : CALM + ROUND].mean(),
        covered[-LAST:].mean(),
    )
    scrape = daemon.scrape()
    frozen = scrape.total("coverage_ratio", interval="frozen")
    print(f"served coverage: {before:.3f}, then {dip:.3f}, then {after:.3f}; frozen ends at {frozen:.3f}")
    assert before == pytest.approx(0.9, abs=0.03)
    assert dip < 0.6
    assert after == pytest.approx(0.9, abs=0.02)
    assert frozen < 0.75
    # The monitor audited exactly what the application served.
    assert scrape.total("scored_total", interval="served") == np.isfinite(covered).sum()
    assert scrape.total("covered_total", interval="served") == np.nansum(covered)
    assert client.flush(60)
    assert (client.counts.sent, client.counts.dropped) == (2 * len(covered), 0)


def test_a_scikit_learn_model(loop):
    features, labels = drifting_data()
    history = np.random.default_rng(1).normal(size=(500, 4))
    model = Ridge().fit(history[:, :3], history @ [2.0, -1.0, 1.0, 1.0])
    outputs = SklearnAdapter(model).predict(features)
    check(*loop, run(*loop, labels, outputs.__getitem__))


def test_a_river_model_that_learns_online(loop):
    features, labels = drifting_data()
    rows = [dict(enumerate(row)) for row in features.tolist()]
    model = preprocessing.StandardScaler() | linear_model.LinearRegression()
    adapter = RiverAdapter(model)
    for row in np.random.default_rng(1).normal(size=(500, 4)):
        model.learn_one(dict(enumerate(row[:3])), row @ [2.0, -1.0, 1.0, 1.0])
    covered = run(
        *loop,
        labels,
        lambda row: adapter.predict_one(rows[row]),
        lambda row: model.learn_one(rows[row], labels[row]),
    )
    check(*loop, covered)
    assert model["LinearRegression"].weights[2] < 0  # it has learned the new sign
