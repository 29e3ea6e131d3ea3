"""Files as people and spreadsheets save them."""

import gzip
import os
import random
import threading
from pathlib import Path

import duckdb
import pytest

from monitor.errors import MonitorError
from monitor.sources.files.chunk import connect
from tests.support.files import read_plain, write_rows

TEXT = "id,time,prediction,label,label_time\na,1700000000,1.5,2,1700000009\nb,1700000001,2.5,,\n"
HEADER, *ROWS = TEXT.splitlines()
SAVED = {
    "byte-order mark": "\ufeff" + TEXT,
    "windows": TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "mixed line ends": TEXT.replace("\n", "\r\n", 1),
    "blank rows": TEXT.replace("\n", "\n\n  \n,,,,\n"),
    "no last line end": TEXT.rstrip(),
    "semicolons": TEXT.replace(",", ";").replace(".", ","),
    "tabs": TEXT.replace(",", "\t"),
    "spaces": TEXT.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in TEXT.splitlines()),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing separator on the header": TEXT.replace("\n", ",\n", 1),
    "title": "sep=,\nExported, by time\n\n" + TEXT,
    "words": TEXT.replace(HEADER, "ID,Time,Prediction ,LABEL,Label time"),
    "index column": "\n".join([f",{HEADER}", *(f"0,{row}" for row in ROWS)]),
    "note on two lines": "\n".join([f"{HEADER},note", *(f'{row},"x,\n""y"""' for row in ROWS)]),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_way_a_file_is_saved_changes_nothing(read, way):
    assert read(SAVED[way]) == read(TEXT)
    assert len(read(TEXT)) == 3


def test_another_encoding_is_named_or_declared(read):
    with pytest.raises(MonitorError, match=r"replay\.encoding"):
        read(TEXT.encode("utf-16"))
    assert read(TEXT.encode("utf-16"), replay={"encoding": "utf-16"}) == read(TEXT)
    events = read(b"id,prediction,note\na,1,caf\xe9\ncaf\xe9,1,b\n")
    assert events[0]["id"] == "a"
    assert "replay.encoding" in events[1]["fault"].message


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("seed", range(4))
def test_a_bad_line_costs_that_line_only(read, seed):
    draw, lines, good, bad = random.Random(seed), ["id,note,prediction,other"], [], []
    for number in range(300):
        if draw.random() < 0.05:
            bad.append(len(lines) + 1)
            lines.append(draw.choice(["x,1", "x,y,1", "x,y,1,2,3", 'x,"open,1,2', 'x,"a"b,1,2', "\0\1"]))
        else:
            good.append(f"r{number}")
            note = draw.choice(["plain", '"two\nlines"', '"a,b"', '5" nail'])
            lines += f"r{number},{note},1,z".split("\n") + [""] * (draw.random() < 0.05)
        if bad and "open" in lines[-1]:
            lines[-1:] = [lines[-1], f'r{number},"a,b",1,z']  # or an inch mark further on would close it
            good.append(f"r{number}")
    events = read("\n".join(lines))
    assert [event["id"] for event in events if "id" in event] == good
    assert sorted(int(event["fault"].origin.split()[-1]) for event in events if "fault" in event) == bad


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (HEADER.encode(), "has no rows"),
        (b"PK\x03\x04....", "spreadsheet"),
        (b'[\n{"id": 1}\n]', "not JSON Lines"),
        (b'{"id": \n{"id": ', "not a JSON object"),
        (gzip.compress(TEXT.encode())[:-12], "cut-off gzip"),
        (b"PAR1 and no more", "cannot read"),
        (b"id,y_hat\n1,2", "no column `prediction`.*'id', 'y_hat'.*--column prediction=NAME"),
        (b"id,prediction,prediction\n1,2,3", "two columns named 'prediction'"),
        (b"id,prediction\n1,x", "no row .* line 2: `prediction` must be a number"),
        (b"id,prediction\n" + b"1" * 2**23, "line 2 is longer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(read, content, cause):
    with pytest.raises(MonitorError, match=cause):
        read(content)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_own_names_are_text_whatever_they_hold(tmp_path, kind):
    odd = "y'hat\" */~$[0]; --"
    rows = [{"request": "a", odd: 1.5, "out": {"sd": 2}, "label": 9, "score": 0.5, "p": "x"}]
    made = write_rows(tmp_path / f"made.{kind}", rows)
    write_rows(tmp_path / f"it's a=1 ab.{kind}", [{"prediction": 0}])
    path = made.rename(tmp_path / f"it's a=1 [a]*.{kind}")
    columns = {"id": "request", "prediction": odd, "std": "out.sd", "weight": "score", "region": "p"}
    prediction, label = read_plain(path, replay={"columns": columns}, defaults={"segment_by": ["region"]})
    assert [prediction[name] for name in ("id", "prediction", "spread", "weight", "segment")] == [
        "a",
        1.5,
        2,
        0.5,
        "x",
    ]
    assert "score" not in label


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"defaults": {"segment_by": ["city"]}}, "no column 'city' to segment by"),
        ({"replay": {"columns": {"std": "sd"}}}, "no column 'sd', which is given for `std`"),
        ({"replay": {"columns": {"y_hat": "prediction"}}}, "`y_hat` in `replay.columns` is no field"),
    ],
)
def test_a_named_column_must_exist(tmp_path, kind, settings, cause):
    with pytest.raises(MonitorError, match=cause):
        read_plain(write_rows(tmp_path / f"rows.{kind}", [{"prediction": 1}]), **settings)


def test_a_labels_file_may_have_names_of_its_own(read):
    replay = {"columns": {"id": "key", "label": "y"}, "label_columns": {"id": "ref", "time": "seen"}}
    _, label = read("key,time,prediction,y\na,100,1,5", "ref,seen,y\na,200,2\nb,300,", replay=replay)
    assert (label["id"], label["time"], label["prediction"]) == ("a", 200, 2)


def test_predictions_may_be_bare_ids_only_if_labels_bring_scores(read):
    assert read("id,y_hat\na,1", "id,score\na,0.5")[1]["score"] == 0.5
    with pytest.raises(MonitorError, match="no column `prediction`"):
        read("id,y_hat\na,1", "id,label\na,2")


def test_a_name_that_is_not_text_can_be_shown(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    path.write_text("prediction\n1\nx")
    assert read_plain(path)[1]["fault"].origin.endswith("caf\ufffd.csv line 3")


def test_a_pipe_can_be_read(tmp_path, read):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(TEXT.encode())], daemon=True).start()
    assert read_plain(pipe) == read(TEXT)


def test_the_database_reaches_its_own_folder_only(tmp_path):
    (tmp_path / "own").mkdir()
    other = write_rows(tmp_path / "other.csv", [{"prediction": 1}])
    database = connect(tmp_path / "own")
    with pytest.raises(duckdb.PermissionException):
        database.execute("FROM read_csv(?)", [str(other)])
    names = "enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"
    assert [database.execute(f"SELECT current_setting('{name}')").fetchall() for name in names] == [
        [(False,)]
    ] * 3
    with pytest.raises(MonitorError, match="No such file"):
        read_plain(Path(f"file://{other}"))
