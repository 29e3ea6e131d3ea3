"""From Kafka to a webhook: the real daemon, Prometheus and Alertmanager, on the shipped files."""

import json
import time
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import numpy as np
import pytest

from tests.support.daemon import Daemon
from tests.support.deploy import dashboard_queries
from tests.support.kafka import unique
from tests.support.prometheus import Alertmanager, Prometheus, Webhook
from tests.support.servers import wait_for

SPEED = 15  # a scrape each second, and MonitorDown after eight
BROKEN = {"alertname": "ExchangeabilityBroken", "model": "eta"}
DOWN = {"alertname": "MonitorDown"}
SETTINGS = """
[kafka]
brokers = ["{broker}"]
group = "{group}"
topics = [{{ name = "{predictions}", kind = "predictions" }}, {{ name = "{labels}", kind = "labels" }}]

[models.eta]
score = "signed"
segment_by = ["city"]
"""
FAILOVER = "[failover]\n"


class Traffic:
    """A regression model, `eta`, and a classifier that stays healthy, `pets`: a label a second each.

    Event time starts hours ago, so that the story need not be told in real time.
    """

    def __init__(self, broker):
        self._broker, self._random = broker, np.random.default_rng(5)
        self.topics = {kind: broker.create_topic(partitions=2) for kind in ("predictions", "labels")}
        self._time, self.labels = int(time.time()) - 20 * 3600, 0

    def send(self, minutes, error=1.0):
        with closing(self._broker.producer()) as producer:
            for _ in range(minutes):
                for _ in range(60):
                    self._time += 1
                    for pair in (self._eta(error), self._pet()):
                        for topic, event in zip(self.topics.values(), pair, strict=True):
                            producer.send(topic, json.dumps(event).encode())
                        self.labels += 1
                producer.flush(120)  # or one topic would run so far ahead that the other had "stopped"

    def send_garbage(self):
        self._broker.produce(self.topics["predictions"], [b"not JSON"])

    def _eta(self, error):
        point = self._random.normal(30, 5)
        fields = {"prediction": point, "served_lower": point - 6 * error, "served_upper": point + 6 * error}
        fields["city"] = ("north", "south")[self._time % 2]
        return self._pair("eta", fields, point + self._random.normal(0, 3 * error))

    def _pet(self):
        chances = dict(zip(("cat", "dog", "fox"), self._random.dirichlet([1, 1, 1]).tolist(), strict=True))
        return self._pair(
            "pets", {"probabilities": chances}, str(self._random.choice([*chances], p=[*chances.values()]))
        )

    def _pair(self, model, fields, label):
        common = {"id": f"{model}-{self._time}", "model": model}
        return common | fields | {"time": self._time, "version": "v1"}, common | {
            "time": self._time + 0.5,
            "label": label,
        }


class Stack:
    def __init__(self, broker, folder, undo, processes=1):
        self.traffic = Traffic(broker)
        settings = SETTINGS.format(broker=broker.address, group=unique("group"), **self.traffic.topics)
        settings += FAILOVER if processes > 1 else ""
        self.daemons = [undo.enter_context(Daemon(folder / str(each), settings)) for each in range(processes)]
        self.webhook = undo.enter_context(Webhook())
        alertmanager = undo.enter_context(Alertmanager(folder, SPEED, webhook=self.webhook.address))
        monitors = [daemon.listen for daemon in self.daemons]
        self.prometheus = undo.enter_context(
            Prometheus(folder, SPEED, monitors=monitors, alertmanager=alertmanager.address)
        )

    def wait_until_settled(self):
        """Prometheus has seen every label, and takes the daemon at its word."""
        counted = f'sum(conformal_labels_total{{outcome="matched"}}) == {self.traffic.labels}'
        expr = f"{counted} and on () instance:conformal_settled:present"
        wait_for(lambda: self.prometheus.query(expr), "the daemon to settle", timeout=180, interval=0.5)


def empty_panels(prometheus, since):
    """The queries that have data for no model. Any query that fails for either one is an error."""
    variables = {"job": "conformal-monitor", "segment": "()", "__rate_interval": "10s"}

    def values(query, model):
        expr = query.filled(model=model, **variables)
        if query.instant:
            return [series["value"][1] for series in prometheus.query(expr)]
        found = prometheus.api("query_range", query=expr, start=since, end=time.time(), step=1)["result"]
        return [value for series in found for _, value in series["values"]]

    queries = list(dashboard_queries())
    assert len(queries) > 90
    return [query.place for query in queries if not {*values(query, "eta"), *values(query, "pets")} - {"NaN"}]


@pytest.mark.timeout(900)
def test_a_break_is_delivered_outlasts_an_outage_and_resolves(broker, tmp_path):
    with ExitStack() as undo:
        began, stack = time.time(), Stack(broker, tmp_path, undo)
        traffic, webhook, prometheus, (daemon,) = (
            stack.traffic,
            stack.webhook,
            stack.prometheus,
            stack.daemons,
        )
        stack.wait_until_settled()
        traffic.send(minutes=130)
        stack.wait_until_settled()
        assert webhook.delivered() == []

        traffic.send(minutes=20, error=3.0)
        traffic.send_garbage()
        page = webhook.wait_for("firing", severity="page", **BROKEN)
        assert page.receiver == "pages"
        assert "errors larger, and the old threshold now covers " in page.annotations["summary"]
        assert page.annotations["summary"].endswith("% (target 90%).")
        runbook = prometheus.http.get(urlsplit(page.annotations["runbook_url"]).path)
        assert runbook.text.startswith("# ExchangeabilityBroken")

        stack.wait_until_settled()
        assert empty_panels(prometheus, began) == []

        opened = 'max(ALERTS_FOR_STATE{alertname="ExchangeabilityBroken", severity="page"})'
        first_opened = prometheus.query(opened)[0]["value"][1]
        assert daemon.stop() == 0
        down = webhook.wait_for("firing", **DOWN)
        assert (down.receiver, down.labels["reason"]) == ("pages", "unreachable")
        daemon.start()
        webhook.wait_for("resolved", **DOWN)
        stack.wait_until_settled()
        assert prometheus.query(opened)[0]["value"][1] == first_opened
        assert webhook.delivered("resolved", **BROKEN) == []

        # A running daemon shows an episode for at least five minutes, but not one that ended in a backlog.
        assert daemon.stop() == 0
        traffic.send(minutes=130)
        daemon.start()
        assert webhook.wait_for("resolved", severity="page", **BROKEN).receiver == "pages"

        assert webhook.delivered(model="pets") == []
        health = {rule["health"] for group in prometheus.api("rules")["groups"] for rule in group["rules"]}
        assert health == {"ok"}


@pytest.mark.timeout(900)
def test_a_standby_is_silent_a_failover_warns_and_losing_both_pages(broker, tmp_path):
    with ExitStack() as undo:
        stack = Stack(broker, tmp_path, undo, processes=2)
        stack.traffic.send(minutes=1)
        stack.wait_until_settled()
        standby, owner = sorted(stack.daemons, key=lambda daemon: daemon.scrape().total("shards"))
        assert stack.webhook.delivered() == []

        assert owner.stop() == 0
        lost = stack.webhook.wait_for("firing", reason="member_lost", **DOWN)
        assert (lost.receiver, lost.labels["instance"]) == ("warnings", owner.listen)
        assert stack.webhook.delivered(severity="page") == []

        assert standby.stop() == 0
        stack.webhook.wait_for("firing", severity="page", instance=standby.listen, **DOWN)
