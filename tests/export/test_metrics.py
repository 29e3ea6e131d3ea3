import math
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from monitor.events.batch import REASONS
from monitor.export.catalogue import METRICS
from monitor.export.metrics import monitor_metrics, render_metrics
from monitor.views.alerts import MODEL_ALERTS, AlertsView
from monitor.views.snapshot import SourceView
from tests.export.views import (
    MARKUP,
    NOW,
    broken,
    daemon,
    everything,
    model,
    shard,
    stream,
    target,
    warming_stream,
)
from tests.support.servers import program
from tests.support.shared import ROOT

GOLDEN = Path(__file__).with_name("golden_scrape.txt")


class Scraped:
    """A scrape as prometheus-client's parser reads it. No series may occur twice."""

    def __init__(self, view):
        families = text_string_to_metric_families(render_metrics(view).decode())
        self.samples = [sample for family in families for sample in family.samples]
        # To Prometheus, an empty label is no label.
        series = [(each.name, *sorted(p for p in each.labels.items() if p[1])) for each in self.samples]
        assert len(set(series)) == len(series)

    def find(self, name, **labels):
        named = (each for each in self.samples if each.name == f"conformal_{name}")
        return [each for each in named if labels.items() <= each.labels.items()]

    def values(self, name, **labels):
        return [each.value for each in self.find(name, **labels)]


def test_the_scrape_is_the_golden_one(request):
    scrape = monitor_metrics(everything())
    if request.config.getoption("--update-golden"):
        GOLDEN.write_bytes(scrape)
    assert scrape.decode() == GOLDEN.read_text("utf-8"), "if that is meant, run again with --update-golden"


def extremes():
    unbounded = target(threshold=math.inf, width=None, width_sum=0.0, width_count=0, infinite=5000)
    whole = stream("", (unbounded,), AlertsView(evidence=-math.inf, alarms=0))
    return daemon(shard(model(MARKUP, whole, stream(f"{MARKUP}\n")), firing=(broken(MARKUP),)))


@pytest.mark.parametrize(
    "scrape",
    [GOLDEN.read_bytes, lambda: render_metrics(extremes()), lambda: render_metrics(daemon())],
    ids=["golden", "extremes", "standby"],
)
def test_promtool_finds_no_fault(scrape):
    result = subprocess.run([program("promtool"), "check", "metrics"], input=scrape(), capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


def test_each_metric_has_samples_with_the_labels_that_it_declares():
    found = {}
    for sample in Scraped(everything()).samples:
        name = re.sub("_(bucket|sum|count)$", "", sample.name)
        found.setdefault(name, set()).update(sample.labels.keys() - {"le"})
    declared = {metric.name: set(metric.labels) for metric in METRICS}
    declared = {
        name: labels - {"shard"} if name.startswith("conformal_alert_") else labels
        for name, labels in declared.items()
    }  # only an alert with no model has a shard, and none of those fires here
    assert {name: labels for name, labels in found.items() if name.startswith("conformal_")} == declared


def test_the_reference_lists_each_metric_as_the_code_declares_it():
    rows = re.findall(r"^\| `conformal_.*", (ROOT / "docs/metrics.md").read_text("utf-8"), re.MULTILINE)
    expected = []
    for metric in METRICS:
        labels = ", ".join(metric.labels).replace("model, segment", "*stream*")
        labels = labels.replace("*stream*, target, primary", "*target*")
        expected.append(f"| `{metric.name}` | {metric.kind} | {labels} | {metric.help} |")
    assert rows == expected


def test_the_reference_names_only_real_metrics():
    named = set(re.findall(r"conformal_\w+", (ROOT / "docs/metrics.md").read_text("utf-8")))
    assert named == {metric.name for metric in METRICS}


def test_counters_start_at_zero():
    scraped = Scraped(daemon(shard(model("new", warming_stream(), predictions={}))))
    assert scraped.values("predictions_total", model="new") == [0] * 5
    assert scraped.values("labels_total") == [0] * 5
    assert scraped.values("rejected_records_total") == [0] * 2 * len(REASONS[2:])
    assert scraped.values("scored_total") == scraped.values("covered_total") == [0, 0]
    assert scraped.values("label_delay_seconds_bucket", le="+Inf") == [0]
    assert scraped.values("alert", model="new") == [0] * len(MODEL_ALERTS)


def test_a_warming_stream_has_no_gauge_even_when_it_borrows_a_threshold():
    scraped = Scraped(daemon(shard(model("eta", stream(), stream("new", warming=True)))))
    assert scraped.values("warming") == [0, 1]
    for name in ("coverage_ratio", "threshold", "interval_width"):
        assert {each.labels["segment"] for each in scraped.find(name)} == {""}


def test_primary_picks_the_first_target():
    targets = (target(0.97, target=0.975), target(0.8, target=0.8))
    scraped = Scraped(daemon(shard(model("eta", stream("", targets)))))
    [first] = scraped.find("coverage_ratio", primary="true", interval="adaptive")
    assert (first.labels["target"], first.value) == ("0.975", 0.97)
    assert scraped.values("target_coverage_ratio", primary="false", target="0.8") == [0.8]


def test_infinite_intervals_are_counted_and_not_summed():
    scraped = Scraped(extremes())
    assert scraped.values("threshold", segment="") == [math.inf]
    assert scraped.values("infinite_intervals_total", segment="") == [5000]
    assert scraped.values("width_total", segment="") == [0]
    assert scraped.values("interval_width", segment="") == []


def test_an_alert_keeps_its_one_series_as_it_escalates():
    warning = broken("eta", severity="warning", paged=None, value=0.8)
    lingering = broken("eta", severity="warning", start=NOW - 700, end=NOW - 650)
    series = set()
    for firing, paging in ((), []), ((warning,), [0]), ((broken("eta"), lingering), [1]):
        scraped = Scraped(daemon(shard(model("eta"), firing=firing)))
        [alert] = scraped.find("alert", alert="ExchangeabilityBroken")
        series.add(tuple(alert.labels.items()))
        assert (alert.value, scraped.values("alert_paging")) == (bool(firing), paging)
    assert len(series) == 1
    assert scraped.values("alert_value") == [0.61]
    assert scraped.values("alert_change_timestamp_seconds") == [NOW - 900]


def test_an_open_episode_that_is_not_shown_does_not_fire():
    scraped = Scraped(daemon(shard(model("eta"), episodes=(broken("eta"),))))
    assert scraped.values("alert", alert="ExchangeabilityBroken") == [0]


def test_an_alert_of_one_segment_names_it():
    scraped = Scraped(daemon(shard(model("eta"), firing=(broken("eta", segment="north"),))))
    alerts = scraped.find("alert", alert="ExchangeabilityBroken")
    assert {each.labels["segment"]: each.value for each in alerts} == {"north": 1}


def test_shards_of_one_process_count_each_record_once():
    def part(name):
        sources = (SourceView(name="default", labels={"matched": 7}, waiting=0),)
        lagging = (broken("", alert="MonitorLagging"),) if name == "a" else ()
        return shard(model(name), name=name, sources=sources, unowned={"rejected": 2}, firing=lagging)

    scraped = Scraped(daemon(part("a"), part("b")))
    assert sum(scraped.values("predictions_total")) == 2 * (5000 + 2)
    assert sum(scraped.values("labels_total")) == 14
    lagging = scraped.find("alert", alert="MonitorLagging")
    assert {each.labels["shard"]: each.value for each in lagging} == {"a": 1, "b": 0}


def test_a_model_between_two_shards_is_exported_by_the_one_that_is_further_on():
    left = shard(model("eta"), name="old", firing=(broken("eta"),))
    arrived = shard(replace(model("eta"), time=NOW + 5, predictions={"matched": 5001}), name="new")
    for shards in (left, arrived), (arrived, left):
        scraped = Scraped(daemon(*shards))
        assert sum(scraped.values("predictions_total")) == 5001
        assert [each.labels["shard"] for each in scraped.find("model_info")] == ["new"]
        assert not any(scraped.values("alert"))


def test_a_standby_exports_no_count():
    scraped = Scraped(replace(daemon(), group_shards=("a", "b")))
    assert scraped.values("shard_owned") == [0, 0]
    assert scraped.values("shards") == [0]
    assert not [each for each in scraped.samples if re.fullmatch("conformal_.*_total", each.name)]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.text(st.sampled_from('\\"\n,={}#n é😀'), min_size=1, max_size=12))
def test_names_stay_text(name):
    scraped = Scraped(daemon(shard(model(name, stream(), stream(name)))))
    assert scraped.values("threshold", model=name, segment=name) == [4.5]


def test_no_record_or_id_is_in_a_scrape():
    assert not re.search(b"order", render_metrics(everything()).replace(b"prediction order", b""), re.I)
