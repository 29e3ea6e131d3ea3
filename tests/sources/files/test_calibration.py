import pytest

from monitor.config.load import parse_settings
from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.sources.files import read_calibration, read_warm_starts
from tests.support.files import plain, write_rows


def values(batch):
    return [event["prediction"] for event in plain(batch)]


@pytest.mark.usefixtures("tiny_blocks")
def test_each_prediction_is_followed_by_its_label_oldest_first(tmp_path):
    rows = [{"time": 1000 - n, "prediction": n, "label": -n} for n in range(300)]
    batch = read_calibration(write_rows(tmp_path / "held.csv", rows), Settings(), "m")
    assert values(batch) == [value for n in reversed(range(300)) for value in (n, -n)]
    assert batch.rows["kind"].tolist() == [0, 1] * 300


def test_unusable_rows_are_left_out_with_a_warning(tmp_path, caplog):
    path = tmp_path / "held.csv"
    path.write_text("prediction,label\n1,2\n3,\nx,4\n5,y\nragged\n")
    assert values(read_calibration(path, Settings(), "m")) == [1, 2]
    assert f"Left out 3 of 4 rows of the calibration file {path}" in caplog.text
    path.write_text("prediction,label\n1,\n")
    with pytest.raises(MonitorError, match="no usable row"):
        read_calibration(path, Settings(), "m")


def test_each_model_takes_its_own_rows_and_segments(tmp_path):
    rows = [{"model": name, "city": "Oslo", "prediction": n, "label": 9} for n, name in enumerate("ab")]
    path = str(write_rows(tmp_path / "held.jsonl", rows))
    models = {
        "a": {"calibration_file": path},
        "b": {"calibration_file": path, "segment_by": ["city"]},
        "c": {},
    }
    starts = read_warm_starts(parse_settings({"models": models}))
    assert {name: values(batch) for name, batch in starts.items()} == {"a": [0, 9], "b": [1, 9]}
    assert [plain(starts[name])[0].get("segment") for name in "ab"] == [None, "Oslo"]
    with pytest.raises(MonitorError, match="several models"):
        read_warm_starts(parse_settings({"defaults": {"calibration_file": path}}))
