"""What the client builds from published thresholds is what the engine issues."""

import csv
import math
import time
from decimal import Decimal
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge

from monitor.config.load import parse_settings
from monitor.engine.scratch import scratch_engine
from monitor.errors import MonitorError
from monitor.export.thresholds import thresholds
from monitor.models import Client, CVPlus, Http, SklearnAdapter, write_calibration_file
from monitor.models.serving import Builder
from monitor.models.transport import News, read_thresholds
from monitor.sources.files import read_calibration
from tests.support.daemon import Daemon
from tests.support.events import batch_of
from tests.support.servers import free_port, wait_for

CLASSES = ("a", "b", "c", "rare")


def example(random, sets, shop):
    """An output and its label. Shops differ, so that a wrong segment gives a wrong answer."""
    if sets:
        chances = random.dirichlet(np.array([1, 1, 1, 0.004]) * (1 + shop))
        return {"probabilities": dict(zip(CLASSES, chances.tolist(), strict=True))}, str(
            random.choice(CLASSES, p=chances)
        )
    centre, spread = random.normal(), random.uniform(0.5, 2)
    output = {"prediction": centre, "std": spread, "lower": centre - spread, "upper": centre + spread}
    return output, centre + spread * (1 + shop) * (random.exponential() - 0.5)


@pytest.fixture
def trained(request):
    """An engine that has learned, with a warm, a warming and a pooled segment, and what it publishes."""
    own = {"segment_by": ["shop"], "coverage": [0.9, 0.5]} | request.param
    settings = parse_settings({"defaults": own, "limits": {"segments": 2}})
    sets = own["score"] in ("lac", "aps", "raps", "multilabel")
    random, events = np.random.default_rng(0), []
    for number, shop in enumerate([0, 1] * 5 + [0, 2, 3] * 200):
        output, label = example(random, sets, shop)
        events += [
            {"id": number, "time": number, "shop": shop, **output},
            {"id": number, "time": number, "label": label},
        ]
    with scratch_engine(settings) as engine:
        engine.process(batch_of(events, settings))
        published = read_thresholds(msgspec.json.encode(thresholds(engine.snapshot())["default"]))

        def issue(number, shop):
            output, _ = example(random, sets, shop or 0)
            result = engine.process(
                batch_of([{"id": f"new{number}", "time": 700, "shop": shop, **output}], settings)
            )
            outcome = (result.outcomes if shop is None else result.segment_outcomes)[0]
            return output, outcome, engine.sets(result.steps)[0]

        yield published, issue


def scores(*names, **more):
    return pytest.mark.parametrize(
        "trained", [{"score": name, **more} for name in names], indirect=True, ids=names
    )


SHOPS = [0, 1, 2, 9, None] * 8


@scores("absolute", "signed", "normalised", "cqr")
def test_intervals_are_the_engines(trained):
    published, issue = trained
    for number, shop in enumerate(SHOPS):
        output, outcome, _ = issue(number, shop)
        served = Builder().build(published, output, None, {"shop": shop})
        assert (served.status, served.lower, served.upper) == ("ready", outcome.lower, outcome.upper)


@pytest.mark.parametrize(
    "trained",
    [{"score": "lac"}, {"score": "multilabel"}, {"score": "lac", "per_class": True, "class_series": 1}],
    indirect=True,
)
def test_sets_are_the_engines(trained):
    published, issue = trained
    for number, shop in enumerate(SHOPS):
        output, _, expected = issue(number, shop)
        assert set(Builder().build(published, output, None, {"shop": np.array([shop])[0]}).classes) == set(
            expected
        )


@scores("aps", "raps", raps_penalty=0.3, raps_free_ranks=1)
def test_randomised_sets_lie_around_the_engines(trained):
    published, issue = trained
    builder = Builder()
    for number, shop in enumerate(SHOPS):
        output, _, expected = issue(number, shop)
        ours = {frozenset(builder.build(published, output, None, {"shop": shop}).classes) for _ in range(20)}
        assert all(len(each ^ set(expected)) <= 1 for each in ours)  # the draw decides one class at most


@scores("normalised")
def test_other_targets_and_unfit_outputs(trained):
    published, _ = trained
    output = {"prediction": 0.0, "std": 2.0}
    half = Builder().build(published, output, 0.5, {})
    assert (
        half.upper == 2 * published.targets[1].threshold < Builder().build(published, output, 0.9, {}).upper
    )
    with pytest.raises(MonitorError, match=r"0\.9, 0\.5"):
        Builder().build(published, output, 0.8, {})
    for unfit in (
        {"prediction": 0.0},
        {"prediction": math.nan, "std": 1.0},
        {"prediction": 0.0, "std": -1.0},
    ):
        with pytest.raises(MonitorError, match="normalised"):
            Builder().build(published, unfit, None, {})


@pytest.mark.parametrize(
    ("score", "method"), [("absolute", "rolling"), ("signed", "split"), ("cqr", "adaptive")]
)
def test_a_heavy_prediction_is_served_a_wider_interval_as_the_engine_issues(score, method):
    settings = parse_settings({"defaults": {"score": score, "method": method, "window": 200}})
    random, events = np.random.default_rng(0), []
    for number in range(300):
        output, label = example(random, False, 0)
        events += [
            {"id": number, "time": number, "weight": 1.0, **output},
            {"id": number, "time": number, "label": label},
        ]
    with scratch_engine(settings) as engine:
        engine.process(batch_of(events, settings))
        published = read_thresholds(msgspec.json.encode(thresholds(engine.snapshot())["default"]))

        def issued(weight):
            event = {"id": f"w{weight}", "time": 300, "weight": weight, **output}
            outcome = engine.process(batch_of([event], settings)).outcomes[0]
            return outcome.lower, outcome.upper

        with following(published) as client:
            for weight, rung in ((0.5, 1), (3, 4), (7.9, 8), (1000, 1024)):
                served = client.build(output | {"weight": weight})
                assert (served.lower, served.upper) == issued(rung)
                lower, upper = issued(weight)
                assert served.lower <= lower < upper <= served.upper
            assert client.build(output, weight=np.float32(8)).upper > client.build(output).upper
            assert client.build(output, weight=1e30).upper == math.inf
            for weight in ("8", Decimal(8)):
                assert client.build(output, weight=weight).upper == client.build(output, weight=8).upper
            assert {client.build(output, weight=weight).status for weight in (-1, "heavy")} == {"failed"}


def following(published):
    """A client that has these thresholds, and reports nothing."""
    follower = SimpleNamespace(fetch=lambda: News(published, time.time()), close=lambda: None)
    client = Client(SimpleNamespace(follower=lambda _: follower))
    assert client.wait_ready(60)
    return client


@scores("absolute")
def test_a_segment_field_may_be_part_of_the_output(trained):
    published, issue = trained
    output, outcome, _ = issue(0, 0)
    with following(published) as client:
        assert client.build(output | {"shop": 0}).upper == outcome.upper != client.build(output).upper


def test_a_client_through_a_warm_start_an_outage_and_a_restart(tmp_path):
    features, labels = make_regression(300, 3, noise=10, random_state=0)
    model = Ridge().fit(features[:100], labels[:100])
    outputs = SklearnAdapter(model).predict(features)
    write_calibration_file(tmp_path / "held-out.csv", outputs[100:199], labels[100:199])
    expected = np.sort(np.abs(labels - model.predict(features))[100:199])[89]
    settings = '[models.m]\nmethod = "split"\ncalibration_file = "held-out.csv"'

    with Daemon(tmp_path, settings, env={"CONFORMAL_MONITOR_TOKEN": "sesame"}) as daemon:
        client = Client(Http(daemon.url, token="sesame"), "m", refresh=0.05)
        assert client.wait_ready(60)  # before any prediction
        client.serve(0, outputs[0])
        first = client.build(outputs[0])
        assert (first.threshold, first.upper) == (expected, outputs[0]["prediction"] + expected)
        assert client.serve("bad", {"prediction": math.nan}).status == "failed"
        assert client.flush(60)
        assert (client.counts.sent, client.counts.rejected) == (1, 1)
        assert "bad_number" in client.counts.last_error

        daemon.kill()
        wait_for(lambda: client.age > 1, "the threshold to age")
        during = [client.serve(row, outputs[row]) for row in range(200, 250)]
        assert all(served.threshold == expected and served.age > 1 for served in during)
        own = CVPlus(Ridge(), coverage=0.5).fit(features[:100], labels[:100]).predict(features[250:])
        during += [client.serve(row, output) for row, output in enumerate(own, 250)]
        for row in range(200, 300):
            client.label(row, labels[row])

        daemon.start()
        wait_for(lambda: client.age < 1, "a fresh threshold")
        assert client.close(120)
        scrape = daemon.scrape()
    covered = sum(
        served.lower <= label <= served.upper for served, label in zip(during, labels[200:], strict=True)
    )
    assert scrape.total("scored_total", interval="served") == 100
    assert (
        scrape.total("covered_total", interval="served")
        == covered
        < scrape.total("covered_total", interval="adaptive")
    )


def test_a_classifiers_calibration_file(tmp_path):
    features, labels = make_classification(30, random_state=0)
    outputs = SklearnAdapter(LogisticRegression().fit(features, labels)).predict(features)
    outputs[0] = {"probabilities": {"1": 1.0}}
    write_calibration_file(tmp_path / "c.csv", outputs, labels, {"shop": ['a,"b'] * 30})
    first, second, *_ = csv.DictReader((tmp_path / "c.csv").read_text().splitlines())
    assert (first["p_0"], first["shop"], first["label"]) == ("0.0", 'a,"b', str(labels[0]))
    assert float(second["p_1"]) == outputs[1]["probabilities"]["1"]
    with pytest.raises(MonitorError, match="30 predictions but 29 values of `label`"):
        write_calibration_file(tmp_path / "c.csv", outputs, labels[1:])


def test_a_multi_label_calibration_file_can_be_read_back(tmp_path):
    labels = [["a", "b"], ("b",), {"a"}, np.array(["a", "b"]), []]
    write_calibration_file(tmp_path / "c.csv", [{"probabilities": {"a": 0.5, "b": 0.5}}] * 5, labels)
    batch = read_calibration(tmp_path / "c.csv", parse_settings({}), "m")
    assert batch.rows["token_count"][1::2].tolist() == [2, 1, 1, 2, 0]


def test_a_bare_number_or_address_is_named(tmp_path):
    with pytest.raises(MonitorError, match="an output is a dict"):
        write_calibration_file(tmp_path / "c.csv", np.ones(3), np.ones(3))
    with pytest.raises(MonitorError, match=r"Http\(url\)"):
        Client("http://127.0.0.1:1")
    with Client(Http(f"http://127.0.0.1:{free_port()}"), refresh=60) as client:
        wait_for(lambda: client.counts.last_error, "the first fetch to fail")
        assert client.serve(1, [{"prediction": 1.0}]).status == "failed"
        assert "an output is a dict" in client.counts.last_error
