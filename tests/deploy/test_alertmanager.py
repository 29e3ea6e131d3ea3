"""The example's routing, grouping and inhibition, on a real Alertmanager."""

import uuid
from datetime import UTC, datetime

import pytest

from monitor.config.types import Duration
from tests.support.deploy import read_yaml, tool
from tests.support.prometheus import SHIPPED, Alertmanager, Webhook


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alertmanager")
    with Webhook() as webhook, Alertmanager(folder, speed=60, webhook=webhook.address) as alertmanager:
        yield alertmanager, webhook


class Job:
    """Alerts that no other test's can touch."""

    def __init__(self, alertmanager, webhook):
        self.name, self._alertmanager, self.webhook = uuid.uuid4().hex, alertmanager, webhook

    def send(self, *alerts, ended=()):
        now = datetime.now(UTC).isoformat()
        body = [{"labels": {"job": self.name, **labels}} for labels in alerts]
        body += [{"labels": {"job": self.name, **labels}, "endsAt": now} for labels in ended]
        self._alertmanager.http.post("/api/v2/alerts", json=body).raise_for_status()

    def wait_for(self, labels, status="firing"):
        return self.webhook.wait_for(status, job=self.name, **labels)

    def held_back(self):
        found = self._alertmanager.http.get("/api/v2/alerts", params={"filter": f'job="{self.name}"'}).json()
        return [
            {name: value for name, value in each["labels"].items() if name != "job"}
            for each in found
            if each["status"]["inhibitedBy"]
        ]


@pytest.fixture
def job(servers):
    return Job(*servers)


def alert(name, severity="warning", model="eta", **labels):
    return {"alertname": name, "severity": severity, **({"model": model} if model else {}), **labels}


def test_amtool_accepts_the_example():
    assert "SUCCESS" in tool("amtool", "check-config", SHIPPED / "alertmanager.yml")


def test_a_models_alerts_share_one_notification(job):
    alerts = [alert("ExchangeabilityBroken", segment="north"), alert("IntervalsWidened")]
    other = alert("IntervalsWidened", model="fraud")
    job.send(*alerts, other)
    first, second, third = (job.wait_for(each) for each in (*alerts, other))
    assert first.notification == second.notification != third.notification
    assert first.receiver == "warnings"


def test_a_warning_that_becomes_a_page_is_delivered_as_one_and_never_as_resolved(job):
    warning, page = alert("ExchangeabilityBroken"), alert("ExchangeabilityBroken", "page")
    job.send(warning)
    job.wait_for(warning)
    later = alert("RecordsRejected")  # its delivery shows that the warning's group has been flushed
    job.send(page, later, ended=[warning])
    assert job.wait_for(page).receiver == "pages"
    job.wait_for(later)
    assert job.webhook.delivered("resolved", job=job.name) == []


@pytest.mark.parametrize(
    ("source", "held", "sent"),
    [
        (
            alert("CoverageBelowTarget", "page"),
            [alert("ExchangeabilityBroken", segment="north"), alert("IntervalsWidened")],
            [
                alert("ExchangeabilityBroken", "page"),
                alert("IntervalsWidened", model="fraud"),
                alert("LabelsStopped"),
            ],
        ),
        (
            alert("CoverageBelowTarget", "page", segment="north"),
            [alert("IntervalsWidened", segment="north")],
            [alert("IntervalsWidened"), alert("IntervalsWidened", segment="south")],
        ),
        (
            alert("ExchangeabilityBroken"),
            [alert("PredictionsShifted")],
            [alert("PredictionsShifted", model="fraud")],
        ),
        (
            alert("JoinFailing", "page"),
            [alert("RecordsRejected")],
            [alert("RecordsRejected", "page", model="fraud")],
        ),
        (
            alert("MonitorDown", "page", model="", reason="no_broker"),
            [alert("LabelsStopped", "page"), alert("MonitorLagging", model="")],
            [alert("CoverageBelowTarget", "page"), alert("MonitorDown", model="", reason="member_lost")],
        ),
        (alert("MonitorDown", "page", model="", reason="unreachable"), [], [alert("LabelsStopped", "page")]),
    ],
)
def test_inhibition_holds_back_causes_and_nothing_else(job, source, held, sent):
    job.send(source, *held, *sent)
    for each in (source, *sent):
        job.wait_for(each)
    assert sorted(job.held_back(), key=lambda labels: labels["alertname"]) == held


def test_a_page_does_not_wait_behind_an_earlier_one():
    route = read_yaml("prometheus/alertmanager.yml")["route"]
    (pages,) = (route | each for each in route["routes"] if each["receiver"] == "pages")
    assert Duration.parse(pages["group_interval"]) <= Duration.parse(pages["group_wait"])
