"""What can be checked without Grafana. tests/system runs the queries."""

import itertools
import json
import re

import pytest

from tests.support.deploy import dashboard_queries, dashboards

each_dashboard = pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["uid"])


# The dashboards keep to the classic schema, which older Grafana versions read too.
@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_committed_files_are_what_the_generator_writes():
    from deploy.grafana.source import build

    committed = {path: path.read_text("utf-8") for path in build.FOLDER.iterdir()}
    assert committed == build.dashboards(), "run `make dashboards`"


@each_dashboard
def test_panels_tile_the_grid_without_overlap(dashboard):
    cells = [
        cell
        for box in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in itertools.product(
            range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(24), range(len(cells) // 24)))


@each_dashboard
def test_each_panel_is_explained_and_follows_the_data_source_variable(dashboard):
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])
    for panel in dashboard["panels"]:
        if panel["type"] != "row":
            assert panel["description"]
            assert {each["datasource"]["uid"] for each in (panel, *panel["targets"])} == {"${datasource}"}


@each_dashboard
def test_each_variable_in_use_is_declared(dashboard):
    used = set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(dashboard)))
    assert used == {variable["name"] for variable in dashboard["templating"]["list"]}


def test_each_selector_follows_the_job_variable():
    for query in dashboard_queries():
        if "variable" not in query.place:
            for selector in re.findall(r"(?:conformal|ALERTS|process_)[\w:]*(\{[^}]*)?", query.expr):
                assert 'job=~"$job"' in selector, query.place
