"""A store of each released format must open, whole, for ever.

When FORMAT rises, add its store with `python -m tests.state.test_formats`. Never rewrite an old one.
"""

import gzip
import itertools
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from monitor.config.load import parse_settings
from monitor.daemon.shard import Shard
from monitor.state.formats import FORMAT
from monitor.state.store import Store, Writes
from tests.support.events import START, batch_of

FOLDER = Path(__file__).with_name("formats")
SETTINGS = parse_settings(
    {
        "defaults": {"window": 200, "deadline": "2h"},
        "models": {"eta": {"segment_by": ["site"]}, "fraud": {"default_label": "no", "deadline": "20m"}},
    }
)


def events(start, stop):
    """Made with no random generator, so that they never change. The errors grow at 2,500."""
    for n in range(start, stop):
        time, share = START + 2 * n, n * 7919 % 1000 / 1000
        yield {"id": n, "time": time, "model": "eta", "version": "1", "site": n % 2, "prediction": 0}
        yield {
            "id": f"f{n}",
            "time": time,
            "model": "fraud",
            "probabilities": {"yes": share, "no": 1 - share},
        }
        yield {"id": n - 40, "time": time + 1, "label": (n * n * 31 % 997 - 498) * (1 + 5 * (n > 2500))}
        yield from [{"id": f"f{n}", "time": time + 1, "label": "yes"}] * (n % 10 == 0)


def facts(shard):
    """What a user would miss."""
    snapshot = shard.snapshot()
    found = {
        "positions": shard.positions,
        "labels": [(each.labels, each.waiting) for each in snapshot.sources],
    }
    found["episodes"] = [(each.alert, each.model, each.start) for each in snapshot.episodes]
    for model, stream in ((each, stream) for each in snapshot.models for stream in each.streams):
        target = stream.calibration.targets[0]
        figures = [target.threshold, target.frozen_threshold, target.intervals["adaptive"].covered]
        found[f"{model.name}/{stream.segment}"] = [
            model.predictions,
            model.pending,
            stream.alerts.alarms,
            *figures,
        ]
    return msgspec.json.decode(msgspec.json.encode(found))


def write_fixture():
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        shard = Shard(store, SETTINGS, {}, threading.Event())
        shard.apply(batch_of(list(events(0, 3000)), SETTINGS))
        shard.checkpoint()
        shard.apply(
            batch_of(list(events(3000, 3005)), SETTINGS), {"topic:0": {"offset": 7}}
        )  # in the journal
        saved = {"entries": list(store.scan(b"", b"\xff")), "facts": facts(shard)}
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / f"{FORMAT}.msgpack.gz").open("xb") as file:
        file.write(gzip.compress(msgspec.msgpack.encode(saved), mtime=0))


def open_fixture(name, folder, settings):
    saved = msgspec.msgpack.decode(gzip.decompress((FOLDER / f"{name}.msgpack.gz").read_bytes()))
    store = Store(folder)
    store.commit(Writes(*map(list, zip(*saved["entries"], strict=True))))
    return Shard(store, settings, {}, threading.Event()), saved


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_released_format_opens_whole_and_goes_on(tmp_path, version):
    shard, saved = open_fixture(version, tmp_path, SETTINGS)
    assert facts(shard) == saved["facts"]

    before = shard.snapshot().models[0]
    shard.apply(batch_of(list(itertools.chain(events(3004, 3005), events(3005, 3045))), SETTINGS))
    after = shard.snapshot().models[0]
    assert after.predictions["matched"] - before.predictions["matched"] == before.pending == 40
    assert after.predictions["duplicate"] == 1
    assert after.streams[0].calibration.targets[0].intervals["adaptive"].scored == (
        before.streams[0].calibration.targets[0].intervals["adaptive"].scored + 40
    )


def test_an_upgrade_before_the_first_match_does_not_bring_the_page_forward(tmp_path):
    """0.1.0 stored 200 pairs like these. Its `JoinFailing` is a warning, due to page after a day."""
    settings = parse_settings({})
    shard, _ = open_fixture("1-first-start", tmp_path, settings)

    def severities(numbers):
        pairs = [
            (
                {"id": n, "time": START + 10 * n, "prediction": 0},
                {"id": f"earlier-{n}", "time": START + 10 * n + 1, "label": 1},
            )
            for n in numbers
        ]
        shard.apply(batch_of(list(itertools.chain(*pairs)), settings))
        return [each.severity for each in shard.snapshot().episodes if each.alert == "JoinFailing"]

    assert severities(range(200, 400)) == ["warning"]
    assert severities(range(400, 9000, 20)) == ["page"]


def test_the_first_usual_gap_in_labels_after_an_upgrade_is_no_outage(tmp_path):
    """0.1.0 did not store the length of short gaps."""
    shard, _ = open_fixture(1, tmp_path, SETTINGS)
    shard.apply(batch_of([each for each in events(3005, 3800) if str(each["id"])[0] == "f"], SETTINGS))
    fraud = shard.snapshot().models[1]
    assert (fraud.name, fraud.predictions["expired"]) == ("fraud", 0)
    assert fraud.predictions["defaulted"] > 2800


if __name__ == "__main__":
    write_fixture()
