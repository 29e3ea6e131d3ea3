import json
import math
import shlex

import pytest
from msgspec.structs import replace

from monitor.export.advice import next_step
from monitor.export.page import page_data
from monitor.views.alerts import MODEL_ALERTS
from monitor.views.calibration import ClassView, Coverage
from tests.export.views import (
    NOW,
    broken,
    daemon,
    everything,
    history_of,
    model,
    shard,
    stream,
    target,
    warming_stream,
)


def data(view, name=None, histories=()):
    return json.loads(page_data(view, histories, raw=True, model=name), parse_constant=pytest.fail)


def test_the_worst_model_is_first_and_is_the_one_shown():
    models = (
        model("a warming", warming_stream()),
        model("b fine"),
        model("c low", stream("", (target(0.86),))),
        model("d warning"),
        model("e paging"),
    )
    view = daemon(shard(*models, firing=(broken("d warning", severity="warning"), broken("e paging"))))
    rows = data(view)["models"]
    assert [row["name"] for row in rows] == [each.name for each in reversed(models)]
    assert [row["status"] for row in rows] == ["page", "warning", "ok", "ok", "warming"]
    assert [row["coverage"]["low"] for row in rows] == [False, False, True, False, False]
    for asked, shown in (None, "e paging"), ("b fine", "b fine"), ("unknown", "e paging"):
        assert [each["name"] for each in data(view, asked)["details"]] == [shown]


@pytest.mark.parametrize(
    ("recorded", "firing", "status"),
    [
        ((broken("eta"),), (), "page"),  # open, but held back while the shard catches up
        ((broken("eta", end=NOW),), (broken("eta"),), "page"),  # within its five minutes
        ((), (broken("eta", alert="LabelsStopped"),), "page"),  # known only by the wall clock
        ((broken("eta", end=NOW),), (), "ok"),
    ],
)
def test_a_model_is_not_green_while_an_episode_is_open_or_firing(recorded, firing, status):
    [shown] = data(daemon(shard(model("eta"), firing=firing, episodes=recorded)))["details"]
    assert (shown["status"], len(shown["episodes"])) == (status, 1)
    assert shown["episodes"][0]["end"] == (*recorded, *firing)[0].end


def test_served_coverage_leads_where_it_is_known():
    rows = {row["name"]: row["coverage"]["recent"] for row in data(everything())["models"]}
    assert rows == {"delivery": 0.8, "pets": 0.9}


def test_records_and_ids_are_left_out_unless_raw():
    shown, hidden = (page_data(everything(), [], raw=raw, model=None) for raw in (True, False))
    for private in b"order-9", b"order-17", b"ORDER_17", b"is NaN":
        assert private in shown
        assert private not in hidden
    assert json.loads(hidden)["rejected"]["latest"][0]["reason"] == "bad_number"


def test_each_fault_of_the_daemon_is_told():
    problems = data(replace(everything(), ready=False, settings_ok=False, in_group=False))["daemon"][
        "problems"
    ]
    text = " ".join(problem["text"] for problem in problems)
    for phrase in (
        "not ready",
        "group",
        "reload",
        "No space left",
        "Kafka does not",
        "named labels",
        "deleted 30",
        "No shard reads predictions[3]",
        "cannot be written: 2",
    ):
        assert phrase in text
    assert data(daemon(shard(model("eta"))))["daemon"]["problems"] == []


def test_infinite_values_leave_the_json_valid():
    view = daemon(shard(model("eta", stream("", (target(threshold=math.inf),)))))
    [shown] = data(view, histories=[history_of(view.shards[0].snapshot, 3)])["details"]
    assert shown["series"]["threshold"] == [None] * 3
    assert shown["series"]["adaptive"] == [0.9] * 3


def test_each_alert_has_a_next_step_and_commands_quote_the_model():
    assert all(next_step(broken("eta", alert=alert))[0] for alert in (*MODEL_ALERTS, "MonitorLagging"))
    name = "it's `a` {model}; $HOME"
    assert shlex.split(next_step(broken(name))[1]) == ["conformal-monitor", "rebaseline", name]


def test_every_command_in_a_next_step_is_a_real_one():
    commands = {each for alert in MODEL_ALERTS for each in next_step(broken("eta", alert=alert))[1::2]}
    assert commands == {"conformal-monitor rebaseline eta", "conformal-monitor retire eta"}


def test_an_open_episode_leads_one_that_has_closed():
    closed = broken("eta", alert="CoverageBelowTarget", start=NOW - 10, end=NOW - 5)
    [shown] = data(daemon(shard(model("eta"), firing=(closed, broken("eta")))))["details"]
    assert [each["end"] for each in shown["active"]] == [None, NOW - 5]


def test_the_worst_class_is_the_least_covered():
    classes = ClassView("common", Coverage(900, 9, 0.01), None), ClassView("rare", Coverage(99, 0, 0.0), None)
    [shown] = data(daemon(shard(model("eta", stream("", (target(classes=classes),))))))["details"]
    assert [each["name"] for each in shown["classes"]] == ["rare", "common"]
