"""Reading the files under deploy/, and running the tools that check them."""

import json
import re
import subprocess
from typing import NamedTuple

import yaml

from tests.support.servers import program
from tests.support.shared import ROOT

DEPLOY = ROOT / "deploy"


def tool(name, *arguments, fails=False):
    """The output of a program; or, if it is expected to fail, its complaint."""
    done = subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stdout + done.stderr if fails else done.stdout


def read_yaml(path):
    return yaml.safe_load((DEPLOY / path).read_text("utf-8"))


def rules():
    return [rule for group in read_yaml("prometheus/rules.yml")["groups"] for rule in group["rules"]]


def dashboards():
    files = sorted((DEPLOY / "grafana" / "dashboards").glob("*.json"))
    return [json.loads(path.read_text("utf-8")) for path in files]


class Query(NamedTuple):
    place: str
    expr: str
    instant: bool

    def filled(self, **variables):
        """With Grafana's `$name` variables replaced. An unknown one is an error."""
        return re.sub(r"\$(\w+)", lambda found: variables[found[1]], self.expr)


def dashboard_queries():
    """Every query of every panel, annotation and variable."""
    for dashboard in dashboards():
        name = dashboard["uid"]
        for panel in dashboard["panels"]:
            for target in panel.get("targets", ()):
                yield Query(f"{name}: {panel['title']}: {target['refId']}", target["expr"], target["instant"])
        for annotation in dashboard["annotations"].get("list", ()):
            yield Query(f"{name}: annotation {annotation['name']}", annotation["expr"], False)
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                found = re.fullmatch(r"label_values\(([\w:]+)\{?(.*?)\}?, (\w+)\)", variable["query"])
                metric, matchers, label = found.groups()
                yield Query(f"{name}: variable {label}", f'{metric}{{{label}!="", {matchers}}}', False)
