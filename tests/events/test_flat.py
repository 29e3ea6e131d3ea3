import json
import math
import random

import numpy as np
import pytest

from monitor.events.batch import LABEL, NO_LABEL, PREDICTION, Context, class_token, hash_ids
from monitor.events.decoder import RequestDecoder
from tests.events.records import NOW, decode, decoder_of, described, reasons, record, settings_of

GOOD = {"id": "good", "prediction": 1.5}

BAD_PREDICTIONS = [
    (b"\xff\x00garbage", "malformed", "UTF-8"),
    (b"", "malformed", "not JSON"),
    (b'{"id": "a", "prediction": 1', "malformed", "not JSON"),
    (b'{"id": "a"} {"id": "b"}', "malformed", "not JSON"),
    (b'{"id": "\xff"}', "malformed", "UTF-8"),
    (b'{"id": "\\ud800"}', "malformed", "surrogate"),
    (b'{"id": "a", "probabilities": {"\\udc00": 1}}', "malformed", "surrogate"),
    (None, "null_value", "null"),
    (b"null", "null_value", "null"),
    ([GOOD], "wrong_type", "JSON object"),
    (17, "wrong_type", "JSON object"),
    ({"prediction": 1}, "missing_field", "`id`"),
    ({"id": "", "prediction": 1}, "missing_field", "`id`"),
    ({"id": 1.5}, "wrong_type", "`id`"),
    ({"id": 1e20}, "wrong_type", "`id`"),
    ({"id": True}, "wrong_type", "`id`"),
    ({"id": "a", "prediction": "high"}, "wrong_type", "`prediction` must be a number, not 'high'"),
    ({"id": "a", "prediction": True}, "wrong_type", "`prediction`"),
    ({"id": "a", "prediction": [1]}, "wrong_type", "`prediction`"),
    ({"id": "a", "prediction": {"value": 1}}, "wrong_type", "`prediction`"),
    ({"id": "a", "probabilities": [0.5, 0.5]}, "wrong_type", "`probabilities`"),
    ({"id": "a", "probabilities": {"x": None}}, "wrong_type", "`probabilities`"),
    ({"id": "a", "prediction": math.nan}, "bad_number", "`prediction`"),
    ({"id": "a", "prediction": -math.inf}, "bad_number", "`prediction`"),
    ({"id": "a", "prediction": "NaN"}, "bad_number", "`prediction`"),
    ({"id": "a", "prediction": 1e300}, "bad_number", "`prediction`"),
    ({"id": "a", "prediction": 10**400}, "bad_number", "`prediction`"),
    (b'{"id": "a", "prediction": 1e999}', "bad_number", "`prediction`"),
    ({**GOOD, "std": -1}, "bad_number", "`std` is -1"),
    ({**GOOD, "std": math.nan}, "bad_number", "`std`"),
    ({**GOOD, "weight": -0.1}, "bad_number", "`weight`"),
    ({**GOOD, "served_lower": math.inf, "served_upper": 1}, "bad_number", "`served_lower`"),
    ({**GOOD, "served_lower": 0}, "missing_field", "`served_upper`"),
    ({**GOOD, "served_set": [math.nan]}, "bad_number", "`served_set`"),
    ({"id": "a", "probabilities": {"x": 1.7, "y": 0}}, "bad_number", "1.7"),
    ({"id": "a", "probabilities": {"x": math.nan}}, "bad_number", "`probabilities`"),
    ({"id": "a", "probabilities": {"1": 0.5, "1.0": 0.5}}, "malformed", "twice"),
    ({**GOOD, "time": "yesterday"}, "bad_time", "`time`"),
    ({**GOOD, "time": math.nan}, "bad_time", "`time`"),
    ({**GOOD, "time": 1e40}, "bad_time", "`time`"),
    ({**GOOD, "time": "0001-01-01T00:00:00Z"}, "bad_time", "`time`"),
]


def request(body, kind=PREDICTION, **options):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return RequestDecoder(settings_of()).decode(body, kind, NOW, **options)


@pytest.mark.parametrize(("value", "reason", "words"), BAD_PREDICTIONS, ids=lambda value: repr(value)[:40])
def test_a_bad_record_is_rejected_with_its_reason_and_its_neighbours_go_on(value, reason, words):
    batch, origins = decoder_of().decode(
        [record(GOOD), record(value, partition=3, offset=8), record(GOOD)], NOW
    )
    assert reasons(batch) == ["", reason, ""]
    assert origins.tolist() == [0, 1, 2]
    assert words in batch.notes[1].message
    assert batch.notes[1].origin == "events[3]@8"
    assert batch.rows["prediction"][[0, 2]].tolist() == [1.5, 1.5]
    assert np.isfinite(batch.rows["time"]).all()


def test_a_bad_element_of_a_request_is_rejected_alone():
    whole = [case for case in BAD_PREDICTIONS if not isinstance(case[0], bytes)]
    body = json.dumps([each for value, *_ in whole for each in (value, GOOD)]).encode()
    assert b"NaN" in body
    batch = request(body)
    assert reasons(batch) == [each for _, reason, _ in whole for each in (reason, "")]
    assert batch.notes[4].excerpt == "17"


def test_an_element_that_is_not_json_is_rejected_alone():
    batch = request(b'[{"id": "a,\\"]", "prediction": 1}, {"id": oops}, {"id": "\\\\", "prediction": 2}]')
    assert reasons(batch) == ["", "malformed", ""]
    assert batch.notes[[0, 2]].tolist() == ['a,"]', "\\"]


@pytest.mark.parametrize("body", [b"", b"[", b'[{"id": "a"}', b'[{"id": "a"}] []', b'[{"id": "a"}}'])
def test_a_broken_body_is_one_rejected_row(body):
    assert reasons(request(body)) == ["malformed"]


def test_a_request_is_one_object_or_an_array():
    assert described(request(GOOD)) == described(request([GOOD])) == described(decode([GOOD]))
    assert len(request(b" [ ] ")) == 0
    assert request({"id": 1, "label": 2}, LABEL, source="audit").contexts == [Context(source="audit")]


def test_no_records_give_an_empty_batch():
    assert len(decode([])) == len(decode([], mapping='base = "x"')) == 0


@pytest.mark.parametrize(
    "text",
    [
        b'\xef\xbb\xbf{"id": "a", "prediction": 2}',
        b'{"id": "a", "prediction": 1, "prediction": 2}',
        b'{"id": "a", "prediction": "2"}',
        b'{"id": "a", "prediction": 2, "std": null, "time": null, "model": null}',
        b'{"id": "a", "prediction": 2, "features": [NaN, -Infinity, "\\ud800", 1e999]}',
    ],
)
def test_harmless_oddities_are_read(text):
    expected = described(decode([{"id": "a", "prediction": 2}]))
    assert described(decode([text])) == described(request(text)) == expected


def test_every_field_lands_in_its_column():
    numbers = {"prediction": 1, "lower": 3, "upper": "4", "weight": 5, "served_lower": 6, "served_upper": 7}
    batch = decode([{"id": 9, "model": "eta", "version": 2, "time": 100, "std": 2, **numbers}])
    row = batch.rows[0]
    assert {name: row[name] for name in numbers} == {name: float(value) for name, value in numbers.items()}
    assert (row.spread, row.time, row.kind, row.variant) == (2, 100, PREDICTION, 0)
    assert [row.key, row.key_high] == hash_ids(["9"])[0].tolist()
    assert batch.contexts == [Context("eta", version="2")]
    assert batch.received == NOW


def test_a_served_interval_may_be_unbounded():
    row = decode([{**GOOD, "served_lower": "-Infinity", "served_upper": math.inf}]).rows[0]
    assert (row.reason, row.served_lower, row.served_upper) == (0, -math.inf, math.inf)


def test_a_best_class_beside_probabilities_is_let_pass():
    batch = decode(
        [{"id": n, "prediction": best, "probabilities": {"a": 1}} for n, best in enumerate(["a", True])]
    )
    assert reasons(batch) == ["", ""]


def test_classes_are_sorted_and_rounding_is_clipped():
    batch = decode(
        [
            {"id": 1, "probabilities": {"b": 1.0000001, "a": 0}},
            {"id": 2, "probabilities": {"a": 0.25, "b": 0.75}},
        ]
    )
    assert [context.classes for context in batch.contexts] == [("a", "b")]
    assert batch.probabilities.tolist() == [0, 1, 0.25, 0.75]


def test_classes_that_change_after_a_steady_run_are_read_as_by_a_new_decoder():
    steady = [record({"id": 1, "probabilities": {"b": 0.25, "a": 0.75}})]
    tables = [
        {"a": 0.5, "b": "0.5"},
        {"a": 1},
        {"a": 0, "b": 0, "c": 1},
        {},
        None,
        {"a": 2, "b": 0},
        {'"': 1},
    ]
    for table in tables:
        decoder = decoder_of()
        for records in [steady] * 3 + [[*steady, record({"id": 2, "probabilities": table})]] * 3:
            assert described(decoder.decode(records, NOW)[0]) == described(decode(records))


def test_labels_of_every_form():
    values = [2.5, "2.5", "cat", False, ["b", "a", "a"], [], None, " ", math.nan, {"a": 1}]
    batch = decode([{"id": 1, "label": value} for value in values] + [{"id": 1, "score": 0.5}], "labels")
    rows = batch.rows
    assert reasons(batch) == [""] * 6 + ["null_label", "null_label", "bad_number", "wrong_type", ""]
    np.testing.assert_array_equal(rows["prediction"][:5], [2.5, 2.5, math.nan, 0, math.nan])
    assert rows["token"][:4].tolist() == [class_token(value) for value in values[:4]]
    assert rows["token_count"][3:6].tolist() == [-1, 2, 0]
    assert set(batch.tokens[rows[4].tokens_at :][:2]) == {class_token("a"), class_token("b")}
    assert rows[4].token == class_token("a") ^ class_token("b")
    assert (rows[10].score, rows[10].token) == (0.5, NO_LABEL)


def test_a_rejected_prediction_keeps_its_model_where_that_can_be_told():
    values = [{"id": 1, "model": "eta", "std": "x"}, {"id": 1, "std": "x"}, b"?", {"id": 1, "model": [1]}]
    batch = decode(values)
    assert [batch.contexts[row.context].model for row in batch.rows] == ["eta", "default", "", ""]
    assert decode([b"?"]).contexts == [Context()]


def test_a_label_names_a_model_or_none():
    batch = decode(
        [{"id": 1, "label": 1}, {"id": 1, "label": 1, "model": "eta"}, b"?"], "labels", 'source = "audit"'
    )
    assert [batch.contexts[row.context][:2] for row in batch.rows] == [
        ("", "audit"),
        ("eta", "audit"),
        ("", "audit"),
    ]


def test_segments_and_identity_are_each_model_s_own():
    settings = (
        '[models.a]\nsegment_by = ["city", "version"]\n[models.b]\nsegment_by = ["h"]\nidentity = ["h"]'
    )
    events = [
        {"model": "a", "city": "Oslo", "version": 3, "h": {"unused": 1}},
        {"model": "a", "city": "Oslo"},
        {"model": "a"},
        *({"model": "b", "city": "Oslo", "h": h} for h in (1, "1", 1.0, True, [1])),
        {"model": "c", "city": "Oslo", "h": 1},
    ]
    batch = decode([{**GOOD, **event} for event in events], settings=settings)
    segments = [batch.contexts[row.context].segment for row in batch.rows]
    assert segments == ["Oslo|3", "Oslo|", "", "1", "1", "1", "true", "", ""]
    assert reasons(batch) == [""] * 7 + ["wrong_type", ""]
    variants = batch.rows["variant"]
    assert variants[3] == variants[4] == variants[5] != variants[6]
    assert variants[3] != 0 == variants[0] == variants[8]


def test_time_is_the_event_s_else_the_record_s_else_the_receipt():
    batch = decode(
        [
            record({**GOOD, "time": 100}, timestamp=5000),
            record(GOOD, timestamp=5500),
            GOOD,
            record(GOOD, timestamp=None),
        ]
    )
    assert batch.rows["time"].tolist() == [100, 5.5, NOW, NOW]
    assert not batch.rows["retimed"].any()


def test_an_impossible_future_time_becomes_the_receipt_time():
    batch = decode(
        [
            {**GOOD, "time": 9_999_999_999},
            record(GOOD, timestamp=9_999_999_999_000),
            {**GOOD, "time": NOW + 60},
        ]
    )
    assert batch.rows["time"].tolist() == [NOW, NOW, NOW + 60]
    assert batch.rows["retimed"].tolist() == [True, True, False]
    assert reasons(batch) == [""] * 3


def test_a_row_does_not_depend_on_its_neighbours():
    values = [value for value, *_ in BAD_PREDICTIONS]
    values += [
        {**GOOD, "time": time}
        for time in (1e9, "1000000000123", "2001-09-09T01:46:40.1234567Z", "2001-09-09")
    ]
    values += [
        {"id": 7, "probabilities": {"a": 0.5, "b": 0.5}, "served_set": served}
        for served in (["a"], [1], [True])
    ]
    alone = [described(decode([value]))[0] for value in values]
    decoder, chance = decoder_of(), random.Random(0)
    for _ in range(200):
        picked = chance.choices(range(len(values)), k=chance.randint(1, 6))
        batch, _ = decoder.decode([record(values[place]) for place in picked], NOW)
        assert described(batch) == [alone[place] for place in picked]
