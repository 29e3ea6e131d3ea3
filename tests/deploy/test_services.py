"""The Compose stack and the systemd unit."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from monitor.cli import app
from monitor.config.load import load_settings
from tests.support.deploy import DEPLOY, read_yaml, tool


@pytest.fixture(scope="module")
def services():
    stack = tool("docker-compose", "--file", DEPLOY / "compose" / "compose.yml", "config", "--format", "json")
    return json.loads(stack)["services"]


def mounted(service, path):
    """The file of the checkout that a container sees at `path`."""
    (volume,) = (each for each in service["volumes"] if Path(path).is_relative_to(each["target"]))
    return Path(volume["source"]) / Path(path).relative_to(volume["target"])


def options(command):
    return app.parse_args(command, exit_on_error=False)[1].arguments


def test_the_stack_is_whole_unordered_and_on_loopback(services):
    assert set(services) == {"kafka", "monitor", "feed", "prometheus", "alertmanager", "grafana"}
    for service in services.values():
        assert "depends_on" not in service
        assert service["restart"] != "no"
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(
            Path(each["source"]).exists() for each in service.get("volumes", ()) if each["type"] == "bind"
        )


def test_the_services_find_their_files(services):
    for name in ("prometheus", "alertmanager"):
        flags = dict(flag.split("=") for flag in services[name]["command"])
        assert mounted(services[name], flags["--config.file"]) == DEPLOY / "prometheus" / f"{name}.yml"
    grafana = services["grafana"]
    (provider,) = read_yaml("grafana/provisioning/dashboards/conformal-monitor.yml")["providers"]
    home = mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert home in mounted(grafana, provider["options"]["path"]).iterdir()


def test_the_monitor_and_the_feed_meet_at_the_broker(services):
    settings = load_settings(mounted(services["monitor"], options(services["monitor"]["command"])["config"]))
    broker = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].removeprefix("PLAINTEXT://")
    assert settings.kafka.brokers == (broker,)
    assert broker in options(services["feed"]["command"]).values()


def test_systemd_accepts_the_unit(tmp_path):
    text = (DEPLOY / "systemd" / "conformal-monitor.service").read_text()
    executable, *command = shlex.split(re.search(r"^ExecStart=(.*)", text, re.MULTILINE)[1])
    assert set(options(command)) == {"config", "state"}
    unit = tmp_path / "conformal-monitor.service"
    unit.write_text(text.replace(executable, sys.executable))
    # With this flag, a misspelt key is an error rather than a warning.
    assert tool("systemd-analyze", "verify", "--recursive-errors=no", unit) == ""
