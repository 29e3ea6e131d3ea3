import re

import pytest

from monitor.export.catalogue import METRICS
from monitor.views.alerts import MODEL_ALERTS
from tests.support.deploy import DEPLOY, dashboard_queries, read_yaml, rules, tool
from tests.support.shared import ROOT

CASES = sorted((DEPLOY / "prometheus" / "tests").glob("*.yml"))
RUNBOOKS = ROOT / "docs" / "runbooks"
ALERTS = sorted({rule["alert"] for rule in rules() if "alert" in rule})


def test_promtool_accepts_the_settings_and_the_rules():
    assert "rules found" in tool("promtool", "check", "config", DEPLOY / "prometheus" / "prometheus.yml")


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_promtool_cases_pass(path):
    assert "SUCCESS" in tool("promtool", "test", "rules", path)


def test_each_alert_of_the_contract_has_a_rule():
    assert {*MODEL_ALERTS, "MonitorLagging", "MonitorDown"} <= set(ALERTS)


def test_each_rule_is_tested_firing_and_silent():
    checks = [
        check
        for path in CASES
        for case in read_yaml(path)["tests"]
        for check in case.get("alert_rule_test", ())
    ]
    firing = {
        (check["alertname"], each["exp_labels"].get("reason"))
        for check in checks
        for each in check["exp_alerts"]
    }
    assert firing == {(rule["alert"], rule["labels"].get("reason")) for rule in rules() if "alert" in rule}
    assert {check["alertname"] for check in checks if not check["exp_alerts"]} == set(ALERTS)


@pytest.mark.parametrize("alert", ALERTS)
def test_each_alert_links_to_a_whole_runbook(alert):
    text = (RUNBOOKS / f"{alert}.md").read_text("utf-8")
    assert re.findall(r"^## (.*)", text, re.MULTILINE) == ["Meaning", "Impact", "Diagnosis", "Mitigation"]
    for rule in rules():
        if rule.get("alert") == alert:
            assert rule["annotations"]["runbook_url"].endswith(f"/{alert}.md")
            assert rule["labels"].get("reason", "") in text


def test_rules_dashboards_and_runbooks_name_only_series_that_exist():
    suffixes = {"histogram": ("_bucket", "_sum", "_count")}
    known = {metric.name + suffix for metric in METRICS for suffix in suffixes.get(metric.kind, ("",))}
    known |= {rule["record"] for rule in rules() if "record" in rule} | {"conformal:runbooks:info"}
    texts = [
        (DEPLOY / "prometheus" / "rules.yml").read_text("utf-8"),
        *(query.expr for query in dashboard_queries()),
        *(path.read_text("utf-8") for path in (*RUNBOOKS.iterdir(), ROOT / "docs" / "deployment.md")),
    ]
    named = set(re.findall(r"(?:\w+:)?conformal[_:][\w:]*\w", "\n".join(texts)))
    assert len(named) > 40
    assert named - known == set()
