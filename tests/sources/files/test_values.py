import json

import duckdb
import pytest

from monitor.config.load import parse_settings
from monitor.errors import MonitorError
from monitor.events.batch import class_token
from tests.support.events import batch_of
from tests.support.files import plain, read_plain, write_rows

START = 1_700_000_000  # 2023-11-14 22:13:20 UTC
each_format = pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])


@each_format
def test_ids_stay_exact(tmp_path, kind):
    for ids in (["007", "7", "7.0", "1e3"], [2**53 + 1, 2**63 - 1, 42]):
        path = write_rows(tmp_path / f"rows.{kind}", [{"id": each, "prediction": 1} for each in ids])
        assert [event["id"] for event in read_plain(path)] == list(map(str, ids))


@each_format
@pytest.mark.parametrize(
    "fields",
    [
        {"prediction": 1.5, "std": 0.25, "lower": 1, "upper": 2, "weight": 3, "model": "m", "version": 2},
        {"prediction": "12.5", "served_lower": 0.1, "served_upper": 2e-7, "city": "Köln"},
        {"probabilities": {"cat": 0.25, "dog": 0.75}, "served_set": ["dog", "cat"], "prediction": "dog"},
        {"probabilities": {"0": 0.25, "1": 0.75}, "served_set": [1], "city": 3.0},
    ],
)
def test_a_row_means_what_the_same_message_means(tmp_path, kind, fields):
    if kind == "csv" and fields.get("city") == 3.0:
        fields = fields | {"city": 3}
    row = {"id": "a", "time": START, "city": None, **fields}
    settings = {"defaults": {"segment_by": ["city"]}}
    events = read_plain(write_rows(tmp_path / f"rows.{kind}", [row]), **settings)
    assert events == plain(batch_of([row], parse_settings(settings)))


@each_format
def test_labels_may_be_lists_scores_or_absent(tmp_path, kind):
    rows = [
        {"p_a": 0.5, "p_b": 0.5} | own for own in ({"label": ["b", "a"]}, {"label": []}, {"score": 0.5}, {})
    ]
    labels = [
        event for event in read_plain(write_rows(tmp_path / f"r.{kind}", rows)) if event["kind"] == "label"
    ]
    assert [each.get("tokens") for each in labels] == [sorted(map(class_token, "ab")), [], None]
    assert labels[2]["score"] == 0.5


def test_spellings_of_a_class_are_one_class(read):
    events = read("p_0,p_1,label\n" + "".join(f"0.5,0.5,{each}\n" for each in ("1", '"1"', "1.0", "TRUE")))
    assert [event["token"] for event in events[1::2]] == [class_token(1)] * 4


def test_na_is_no_label_unless_it_is_a_class(read):
    assert len(read("prediction,std,label\n1,NA,NA")) == len(read("p_a,p_b,label\n1,0,NA")) == 1
    assert read("p_NA,p_INF,label\n1,0,NA\n1,0,INF")[3]["token"] == class_token("INF")
    assert read("p_NA,p_EU,label\n1,0,NA")[1]["token"] == class_token("NA")
    assert read("P LATE,P EARLY,LABEL\n1,0,late")[1]["token"] == class_token("LATE")


def test_a_row_lists_the_classes_that_it_fills(read):
    events = read("model,p_a,p_b,p_c\nm,0.5,0.5,\nn,,0.25,0.75")
    assert [each["probabilities"] for each in events] == [{"a": 0.5, "b": 0.5}, {"b": 0.25, "c": 0.75}]


def test_a_p_value_is_not_a_class(read):
    assert "probabilities" not in read("prediction,p_value\n1,0.05")[0]
    with pytest.raises(MonitorError, match="--classes"):
        read("p_fraud,label\n0.1,0")


@each_format
@pytest.mark.parametrize("given", [0.75, [0.25, 0.75]])
def test_one_probability_or_a_list_takes_declared_classes(tmp_path, kind, given):
    path = write_rows(tmp_path / f"rows.{kind}", [{"risk": given}])
    replay = {"columns": {"probabilities": "risk"}}
    assert read_plain(path, replay=replay | {"classes": ["ok", "fraud"]})[0]["probabilities"] == {
        "ok": 0.25,
        "fraud": 0.75,
    }
    with pytest.raises(MonitorError, match=r"replay\.classes"):
        read_plain(path, replay=replay)


def test_spellings_of_a_time_are_one_instant(read):
    spellings = [
        START,
        START * 1000,
        START * 10**6,
        START * 10**9,
        "2023-11-14T23:13:20+01:00",
        "2023-11-14 17:13:20",
    ]
    events = read(
        "time,prediction\n" + "".join(f"{each},1\n" for each in spellings), timezone="America/New_York"
    )
    assert [event["time"] for event in events] == [START] * 6


def test_a_spreadsheet_day_number_is_a_local_time(read):
    text, replay = "time,prediction\n45244.7175925926,1", {"time_format": "spreadsheet"}
    assert read(text, timezone="America/New_York", replay=replay)[0]["time"] == START


def test_parquet_types(tmp_path):
    path = tmp_path / "typed.parquet"
    duckdb.connect().execute(
        f"""COPY (SELECT 42.0::DOUBLE AS id, TIMESTAMP '2023-11-14 17:13:20' AS time,
            1.25::DECIMAL(9, 2) AS std,
            TIMESTAMPTZ '2023-11-14 22:13:21+00' AS label_time, true AS label, DATE '2023-01-02' AS day,
            MAP {{'0': 0.25::FLOAT, '1': 0.75}} AS probabilities) TO '{path}'"""
    )
    prediction, label = read_plain(path, timezone="America/New_York", defaults={"segment_by": ["day"]})
    assert prediction == {
        "kind": "prediction",
        "id": "42",
        "time": START,
        "spread": 1.25,
        "model": "default",
        "segment": "2023-01-02",
        "probabilities": {"0": 0.25, "1": 0.75},
    }
    assert (label["time"], label["token"]) == (START + 1, class_token(1))


def test_an_ambiguous_date_stops_until_its_format_is_given(read):
    text = "time,prediction\n\n01-09-2018,1\n"
    with pytest.raises(MonitorError, match=r"line 3: .*'01-09-2018'.*ambiguous.*--time-format"):
        read(text)
    assert read(text, replay={"time_format": "%d-%m-%Y"})[0]["time"] == 1535760000


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["12,5", "1,234", "1.234", "1.234,5"], ";", [12.5, 1.234, 1234, 1234.5]),
        (["12.5", "1,234", "1.234", "1,234.5"], ";", [12.5, 1234, 1.234, 1234.5]),
        (['"0,125"', "7"], ",", [0.125, 7]),
        (["1.234", "7"], ",", [1.234, 7]),
    ],
)
def test_the_numbers_prove_the_decimal_mark(read, cells, separator, expected):
    events = read(f"id{separator}prediction\n" + "".join(f"{n}{separator}{c}\n" for n, c in enumerate(cells)))
    assert [event["prediction"] for event in events] == expected


@pytest.mark.parametrize(("cell", "as_point", "as_comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)])
def test_an_ambiguous_number_stops_until_the_mark_is_given(read, cell, as_point, as_comma):
    text = f"id;prediction\na;7\nb;{cell}\n"
    with pytest.raises(MonitorError, match=f"line 3: '{cell}' is ambiguous.*--decimal"):
        read(text)
    assert read(text, replay={"decimal": "."})[1]["prediction"] == as_point
    assert read(text, replay={"decimal": ","})[1]["prediction"] == as_comma


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("change", "who", "reason"),
    [
        ({"prediction": float("nan")}, "prediction", "bad_number"),
        ({"prediction": float("inf")}, "prediction", "bad_number"),
        ({"prediction": "#DIV/0!"}, "prediction", "wrong_type"),
        ({"std": -1}, "prediction", "bad_number"),
        ({"probabilities": {"a": 1.7}}, "prediction", "bad_number"),
        ({"probabilities": "high"}, "prediction", "wrong_type"),
        ({"served_lower": 1}, "prediction", "missing_field"),
        ({"served_set": [["a"]]}, "prediction", "wrong_type"),
        ({"time": "soon"}, "prediction", "bad_time"),
        ({"time": 1e30}, "prediction", "bad_time"),
        ({"time": None}, "prediction", "missing_field"),
        ({"model": "m" * 300}, "prediction", "too_large"),
        ({"label": float("nan")}, "label", "bad_number"),
        ({"label": "about 3"}, "label", "wrong_type"),
        ({"label_time": "later"}, "label", "bad_time"),
    ],
)
def test_a_bad_value_costs_its_own_event_only(tmp_path, kind, change, who, reason):
    rows = [{"id": name, "time": START, "prediction": 1, "label": 2, "label_time": START} for name in "abc"]
    rows[1] |= change
    path = write_rows(tmp_path / f"rows.{kind}", rows)
    events = read_plain(path)
    (bad,) = [event for event in events if "reason" in event]
    assert (len(events), bad["kind"], bad["reason"], bad["time"]) == (6, who, reason, START)
    assert bad["fault"].origin == f"{path} line {2 + (kind == 'csv')}"


def test_lines_that_are_not_objects_are_rejected(read):
    good = json.dumps({"id": 1, "prediction": 1}).encode()
    events = read(
        b"\n".join([good, b"", b'{"id": 2, "predi', b"[1]", b'{"id": "\xff"}', b"[" * 9999, b" " + good])
    )
    faults = sorted(event["fault"].origin[-6:] for event in events if event.get("reason") == "malformed")
    assert (len(events), faults) == (6, ["line 3", "line 4", "line 5", "line 6"])


def test_a_typeset_minus_and_spaces_between_thousands(read):
    events = read("prediction;std\n\u22121,5;1\n1 234,5;1\n\u22122\u00a0000;1\n3\u202f000\u202f000;1\n1 2;1")
    assert [each.get("prediction") for each in events] == [-1.5, 1234.5, -2000, 3e6, None]
