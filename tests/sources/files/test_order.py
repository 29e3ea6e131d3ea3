import random

import numpy as np
import pytest

from monitor.errors import MonitorError
from monitor.events.batch import concatenate, hash_ids
from tests.support.files import FORMATS, read_batches, read_plain, write_rows

START = 1_700_000_000


def sample(count, seed=0):
    draw = random.Random(seed)
    rows = []
    for number in range(count):
        time = START + draw.randrange(count // 8)
        rows.append({"id": f"r{number}", "time": time, "prediction": draw.randrange(1000) / 8})
        if draw.random() < 0.9:
            rows[-1] |= {"label": draw.randrange(1000) / 4, "label_time": time + draw.randrange(5)}
    return rows


def naive_order(rows):
    events = [(row["time"], "0 prediction", row["id"], row["prediction"]) for row in rows]
    events += [(row["label_time"], "1 label", row["id"], row["label"]) for row in rows if "label" in row]
    events.sort(key=lambda event: (*event[:2], hash_ids([event[2]])[0, 0]))
    return [(time, kind[2:], name, value) for time, kind, name, value in events]


def brief(events):
    return [(event["time"], event["kind"], event["id"], event["prediction"]) for event in events]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.usefixtures("tiny_blocks")
def test_every_format_gives_the_naive_order(tmp_path, kind):
    rows = sample(400)
    assert brief(read_plain(write_rows(tmp_path / f"rows.{kind}", rows))) == naive_order(rows)


@pytest.mark.usefixtures("tiny_blocks")
def test_two_files_give_what_one_does(tmp_path):
    rows = sample(300)
    predictions = [{name: row[name] for name in ("id", "time", "prediction")} for row in rows]
    labels = [{"id": r["id"], "time": r["label_time"], "label": r["label"]} for r in rows if "label" in r]
    events = read_plain(
        write_rows(tmp_path / "p.parquet", predictions), write_rows(tmp_path / "l.csv", labels)
    )
    assert brief(events) == naive_order(rows)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.usefixtures("tiny_blocks")
def test_row_order_does_not_matter_even_between_rows_with_one_id(tmp_path, kind):
    rows = sample(120)
    rows += [row | {"prediction": -1.5, "label": 7.25, "label_time": row["time"]} for row in rows[::2]]
    seen = []
    for seed in range(3):
        random.Random(seed).shuffle(rows)
        seen.append(read_plain(write_rows(tmp_path / f"rows.{kind}", rows)))
    assert seen[0] == seen[1] == seen[2]


@pytest.mark.usefixtures("tiny_blocks")
def test_batches_stay_small_when_every_row_has_one_time(tmp_path):
    rows = [{"id": number, "time": START, "prediction": 1} for number in range(2000)]
    batches = read_batches(write_rows(tmp_path / "rows.csv", rows))
    keys = concatenate(batches).rows["key"]
    assert np.array_equal(keys, np.sort(hash_ids([str(number) for number in range(2000)])[:, 0]))
    assert max(map(len, batches)) < 200


@pytest.mark.usefixtures("tiny_blocks")
def test_a_file_with_no_times_keeps_its_row_order(tmp_path):
    rows = [{"prediction": number, "label": -number} for number in range(500)]
    events = read_plain(write_rows(tmp_path / "rows.csv", rows))
    assert [event["prediction"] for event in events] == [value for row in rows for value in row.values()]


def test_a_label_with_no_time_takes_the_delay(read):
    events = read(
        f"id,time,prediction,label,label_time\na,{START},1,2,\nb,{START},1,2,{START + 5}",
        replay={"label_delay": "1h"},
    )
    assert [(each["id"], each["time"]) for each in events[2:]] == [("b", START + 5), ("a", START + 3600)]


@pytest.mark.usefixtures("tiny_blocks")
def test_in_a_second_file_it_follows_the_last_prediction_with_its_id(tmp_path):
    rows = [{"id": n % 150, "time": START + n, "prediction": 1} for n in range(300)]
    labels = [{"id": name, "label": 2} for name in (*range(150), "orphan")]
    paths = write_rows(tmp_path / "p.csv", rows), write_rows(tmp_path / "l.jsonl", labels)
    events = read_plain(*paths, replay={"label_delay": 10})
    times = {event["id"]: event["time"] for event in events if event["kind"] == "label"}
    assert times == {str(n): START + n + 160 for n in range(150)} | {"orphan": START + 309}


def test_timed_labels_need_timed_predictions(read):
    with pytest.raises(MonitorError, match="--column time=NAME"):
        read("id,prediction\na,1", f"id,time,label\na,{START},2")
    with pytest.raises(MonitorError, match="no column `time`"):
        read(f"id,prediction,label,label_time\na,1,2,{START}")
