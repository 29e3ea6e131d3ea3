import base64
import json
import tomllib

import kubernetes_validate
import pytest
import yaml

from monitor.cli import app
from monitor.config.load import parse_settings
from monitor.version import VERSION
from tests.support.deploy import DEPLOY, dashboards, read_yaml, tool

CHART = DEPLOY / "helm" / "conformal-monitor"
KAFKA = """
[kafka]
brokers = ["kafka:9092"]
topics = [{ name = "predictions", kind = "predictions" }, { name = "labels", kind = "labels" }]
"""
FAILOVER = KAFKA + "[failover]\n"
EVERYTHING = {
    "image": {"repository": "images.example/monitor", "tag": "7"},
    "imagePullSecrets": [{"name": "pull"}],
    "settings": FAILOVER + '[models."{{ \\"é\\" }}"]\nwindow = 2000\n',
    "replicas": 3,
    "secrets": {"env": {"CONFORMAL_MONITOR_TOKEN": "hunter2"}, "envFrom": "sasl", "filesFrom": "tls"},
    "persistence": {"size": "1Ti", "storageClass": "fast"},
    "podAnnotations": {"a": "b"},
    "podLabels": {"team": "ml"},
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": []}},
    "extraVolumes": [{"name": "held-out", "configMap": {"name": "held-out"}}],
    "extraVolumeMounts": [{"name": "held-out", "mountPath": "/held-out"}],
    "serviceMonitor": {"labels": {"release": "prometheus"}},
    "prometheusRule": {"runbookBaseUrl": "https://wiki.example/runbooks/"},
    "dashboards": {"annotations": {"grafana_folder": "ML"}},
}


@pytest.fixture
def helm(tmp_path):
    def run(*arguments, values=None, **options):
        (tmp_path / "values.json").write_text(json.dumps(values or {}))
        return tool("helm", *arguments, "--values", tmp_path / "values.json", **options)

    return run


@pytest.fixture
def render(helm):
    def resources(values=None, release="prod", chart=CHART):
        return list(filter(None, yaml.safe_load_all(helm("template", release, chart, values=values))))

    return resources


def only(resources, kind, suffix="conformal-monitor"):
    (found,) = (
        each for each in resources if each["kind"] == kind and each["metadata"]["name"].endswith(suffix)
    )
    return found


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_the_chart_lints_and_fits_the_kubernetes_schemas(helm, render, values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)
    resources = render(values, release="r" * 53)
    assert len(resources) >= 7
    for resource in resources:
        assert len(resource["metadata"]["name"]) <= 63
        if not resource["apiVersion"].startswith("monitoring.coreos.com"):
            kubernetes_validate.validate(resource, "1.33", strict=True)


def test_a_packaged_chart_carries_the_one_copy_of_rules_and_dashboards(render, tmp_path):
    tool("helm", "package", CHART, "--destination", tmp_path)
    resources = render(chart=tmp_path / f"conformal-monitor-{VERSION}.tgz")
    assert only(resources, "PrometheusRule")["spec"] == read_yaml("prometheus/rules.yml")
    assert list(map(json.loads, only(resources, "ConfigMap", "dashboards")["data"].values())) == dashboards()
    assert read_yaml(CHART / "Chart.yaml")["appVersion"] == VERSION


def test_the_runbook_address_is_set_as_in_the_plain_files(render):
    (expected,) = read_yaml("prometheus/runbooks.yml")["groups"]
    expected["rules"][0]["labels"]["url"] = "https://wiki.example/runbooks"
    assert only(render(EVERYTHING), "PrometheusRule")["spec"]["groups"][-1] == expected


def test_the_pod_runs_a_real_command_on_mounted_paths(render):
    resources = render(EVERYTHING)
    spec = only(resources, "StatefulSet")["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    given = app.parse_args(container["args"], exit_on_error=False)[1].arguments
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    assert mounts[str(given["state"].parent)] == spec["volumeClaimTemplates"][0]["metadata"]["name"]
    assert mounts[str(given["config"].parent)] == "settings"
    assert set(mounts.values()) == {
        "data",
        *(volume["name"] for volume in spec["template"]["spec"]["volumes"]),
    }
    text = only(resources, "ConfigMap")["data"][given["config"].name]
    assert text == EVERYTHING["settings"]
    assert parse_settings(tomllib.loads(text)).failover is not None


def test_each_pod_is_scraped_once(render):
    resources = render()
    wanted = only(resources, "ServiceMonitor")["spec"]["selector"]["matchLabels"].items()
    services = [each for each in resources if each["kind"] == "Service"]
    (scraped,) = (each for each in services if wanted <= each["metadata"]["labels"].items())
    assert (
        scraped["spec"]["selector"]
        == only(resources, "StatefulSet")["spec"]["template"]["metadata"]["labels"]
    )


def test_a_secret_is_in_the_secret_alone(render):
    resources = render(EVERYTHING)
    assert base64.b64decode(only(resources, "Secret")["data"]["CONFORMAL_MONITOR_TOKEN"]) == b"hunter2"
    assert "hunter2" not in json.dumps(resources)


@pytest.mark.parametrize("change", [{"settings": KAFKA}, {"secrets": {"env": {"A": "b"}}}])
def test_new_settings_or_secrets_restart_the_pods(render, change):
    before, after = (
        only(render(values), "StatefulSet")["spec"]["template"]["metadata"] for values in ({}, change)
    )
    assert before != after


def test_the_chart_needs_no_operator(render):
    off = {name: {"enabled": False} for name in ("serviceMonitor", "prometheusRule", "dashboards")}
    assert {each["kind"] for each in render(off)} == {"ConfigMap", "Service", "StatefulSet"}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replicas": 2}, "failover"),
        ({"replicas": 2, "settings": KAFKA + "# [failover]"}, "failover"),
        ({"replica": 2}, "replica"),
        ({"settings": {"listen": "x"}}, "settings"),
    ],
)
def test_mistakes_are_refused(helm, values, complaint):
    assert complaint in helm("template", CHART, values=values, fails=True)
