import re

import pytest

from monitor.check.parsed import class_names, describe
from monitor.config.inputs import Limits
from monitor.engine.scratch import scratch_engine
from monitor.events.batch import REASONS, concatenate
from tests.events.examples import EXAMPLES
from tests.events.records import NOW
from tests.support.shared import ROOT

PAGE = (ROOT / "docs/connecting.md").read_text()
MATCHED = {
    "Nested fields, keys and both kinds on one topic": 1,
    "Binary classifier": 2,
    "KServe and CloudEvents": 1,
    "Seldon": 1,
    "Batch scoring": 2,
    "SageMaker capture": 1,
    "Debezium": 1,
    "Forecasts": 2,
    "Schema Registry": 1,
}


def run(title, folder):
    settings, decoders, records = EXAMPLES[title].load(folder)
    batch = concatenate([decoders[each.topic].decode([each], NOW)[0] for each in records])
    with scratch_engine(settings) as engine:
        engine.process(batch)
        return batch, engine.snapshot()


@pytest.mark.parametrize("title", EXAMPLES)
def test_an_example_gives_its_events_and_they_join(title, tmp_path):
    batch, snapshot = run(title, tmp_path)
    shown = EXAMPLES[title].text.splitlines()
    assert [describe(batch, row, class_names(batch)) for row in range(len(batch))] == shown
    (model,), (source,) = snapshot.models, snapshot.sources
    assert model.predictions["matched"] == MATCHED[title]
    assert source.labels["matched"] == sum(line.startswith("label") for line in shown)
    assert snapshot.ignored == shown.count("ignored")
    assert not any(snapshot.rejected.values())
    assert model.streams[0].calibration.unknown_class_labels == 0


def test_one_actual_scores_each_horizon_in_its_own_segment(tmp_path):
    (model,) = run("Forecasts", tmp_path)[1].models
    assert {each.segment: each.calibration.window_size for each in model.streams} == {"": 2, "1": 1, "2": 1}
    assert (model.pending, model.predictions["duplicate"]) == (1, 0)


def test_the_page_states_the_real_limits_and_reasons():
    stated = re.findall(r"^\| `(\w+)` \| ([\d,]+)( MiB)? \|", PAGE, re.MULTILINE)
    assert len(stated) == 6
    for name, number, unit in stated:
        assert getattr(Limits(), name) == int(number.replace(",", "")) * (2**20 if unit else 1)
    assert [reason for reason in REASONS[1:] if f"`{reason}`" not in PAGE] in ([], ["other_shard"])
