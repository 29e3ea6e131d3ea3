import base64
import json

import pytest

from monitor.errors import MonitorError
from monitor.events.batch import LABEL, PREDICTION
from tests.events.records import NOW, decode, decoder_of, described, reasons, record
from tests.events.test_flat import BAD_PREDICTIONS

BOTH_KINDS = """where.type = "p"
[[kafka.topics]]
name = "events"
kind = "labels"
where.type = ["l", "late"]
"""


def test_mapped_records_are_judged_as_flat_ones_are():
    values = [value for value, *_ in BAD_PREDICTIONS] + [{"id": 1, "prediction": "2", "time": "2020-01-01"}]
    assert reasons(decode(values, mapping="unless.skip = true")) == reasons(decode(values))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('"a.b[1]"', "y"),
        ('"a.b[-1]"', "y"),
        ("'[\"dotted.name\"]'", "d"),
        ('"two words"', "w"),
        ('"a.nothing ?? a.b[9] ?? a.b.c ?? a.b[0]"', "x"),
        ('"$key"', '{"k": 7}'),
        ('"$key | json.k"', "7"),
        ('"$headers.CE_ID"', "last"),
        ('"$headers.long|integer"', "42"),
        ('"packed|base64|csv[1][1]"', "c,d"),
        ('"packed|json ?? packed|base64|csv[0][0]"', "a"),
        ('"$topic"', "events"),
        ('["a.b[0]", "$index", "bar"]', "x|0|p\\|q"),
        ('{ template = "{a.b[0]}-{$timestamp}" }', "x-1.5"),
        ("{ value = 12 }", "12"),
    ],
)
def test_a_field_comes_from_anywhere(source, expected):
    packed = base64.encodebytes(b'a\nb, "c,d"\n').decode()
    value = {"a": {"b": ["x", "y"]}, "dotted.name": "d", "two words": "w", "packed": packed, "bar": "p|q"}
    headers = [("ce_id", b"first"), ("Ce_Id", b"last"), ("long", (42).to_bytes(8))]
    batch = decode(
        [record(value, key=b'{"k": 7}', headers=headers, timestamp=1500)], mapping=f"fields.id = {source}"
    )
    assert batch.notes.tolist() == [expected]


@pytest.mark.parametrize(
    ("mapping", "reason", "words"),
    [
        ('fields.id = "meta.id"', "missing_field", "no `id` at `meta.id`"),
        ('fields.id = ["id", "day"]', "missing_field", "`day`"),
        ('fields.id = ["id", "list"]', "wrong_type", "text or a number"),
        ('fields.id = "$key"', "malformed", "not UTF-8"),
        ('fields.prediction = "output"', "missing_field", "no `prediction` at `output`"),
        ('fields.prediction = "text|base64"', "malformed", "`prediction` at `text|base64`: not base64"),
        ('fields.prediction = "list|json"', "wrong_type", "|json needs text"),
        ('fields.prediction = "text[*]"', "wrong_type", "needs a list"),
        ('fields.probabilities = "list"', "wrong_type", "declare `classes`"),
        ('fields.probabilities = "list"\nclasses = [1, 2, 3]', "malformed", "2 probabilities for 3"),
        ('fields.probabilities = "list"\nclasses = "names"', "missing_field", "`classes`"),
        ('fields.probabilities = "id"\nclasses = [0, 1]', "bad_number", "holds 7"),
    ],
)
def test_a_fault_names_the_field_and_keeps_the_model(mapping, reason, words):
    batch = decode(
        [record({"id": 7, "model": "eta", "list": [0.5, 0.5], "text": "?"}, key=b"\xff")], mapping=mapping
    )
    assert reasons(batch) == [reason]
    assert words in batch.notes[0].message
    assert batch.contexts[0].model == "eta"


def test_a_standard_name_that_means_something_else_can_be_switched_off():
    event = {"id": 1, "prediction": 2}
    assert described(decode([{**event, "weight": "3 kg"}], mapping='fields.weight = ""')) == described(
        decode([event])
    )


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ('"p"', 0.25),
        ('"p"', "0.25"),
        ('"p"', [0.25]),
        ('"p"', [0.75, 0.25]),
        ('["p.no", "p.yes"]', {"no": 0.75, "yes": 0.25}),
    ],
)
def test_a_binary_classifier_s_forms_agree(source, value):
    batch = decode(
        [{"id": 1, "p": value}], mapping=f'classes = ["ok", "fraud"]\nfields.probabilities = {source}'
    )
    assert described(batch) == described(decode([{"id": 1, "probabilities": {"ok": 0.75, "fraud": 0.25}}]))


def test_both_kinds_on_one_topic_keep_their_order_and_each_record_counts_once():
    values = [{"type": kind, "id": 1, "prediction": 1, "label": 2} for kind in ("l", "p", "other", "late")]
    batch, origins = decoder_of(mapping=BOTH_KINDS).decode(
        [record(each) for each in [*values, b"?", None]], NOW
    )
    assert origins.tolist() == [0, 1, 2, 3, 4, 5]
    assert reasons(batch) == ["", "", "ignored", "", "malformed", "ignored"]
    assert batch.rows["kind"][[0, 1, 3]].tolist() == [LABEL, PREDICTION, LABEL]


def test_one_record_may_be_a_prediction_and_its_label():
    decoder = decoder_of(mapping='[[kafka.topics]]\nname = "events"\nkind = "labels"')
    batch, origins = decoder.decode([record({"id": n, "prediction": 1, "label": 2}) for n in range(2)], NOW)
    assert (origins.tolist(), batch.rows["kind"].tolist()) == ([0, 0, 1, 1], [PREDICTION, LABEL] * 2)


def test_a_filter_on_a_header_leaves_other_bodies_unread():
    records = [record(b"\xff protobuf", headers=[("type", kind)]) for kind in (b"request", b"response")]
    batch = decode(records, mapping='where = { ok = true, "$headers.type" = "response" }')
    assert reasons(batch) == ["ignored", "malformed"]


def test_rows_are_filtered_and_rejected_one_by_one():
    mapping = """base = "rows[*]"
    unless.skip = true
    fields = { id = ["$value.request", "$index"], prediction = "y|json ?? z" }"""
    rows = [{"y": "1"}, {"y": "2", "skip": True}, {"y": "{"}, {"z": 4}, None]
    values = [{"request": "r", "rows": rows}, {"request": "s", "rows": []}, {"request": "t"}]
    batch, origins = decoder_of(mapping=mapping).decode([record(value) for value in values], NOW)
    assert reasons(batch) == ["", "malformed", "", "null_value", "ignored", "null_value"]
    assert origins.tolist() == [0, 0, 0, 0, 1, 2]
    assert batch.notes[[0, 2]].tolist() == ["r|0", "r|3"]
    assert batch.rows["prediction"][[0, 2]].tolist() == [1, 4]


def test_parallel_lists_must_be_of_one_length():
    values = [{"ids": ["a", "b"], "y": [1, 2]}, {"ids": ["c"], "y": [1, 2]}]
    batch = decode(values, mapping='fields = { id = "ids[*]", prediction = "y[*]" }')
    assert reasons(batch) == ["", "", "malformed"]
    assert batch.rows["prediction"][:2].tolist() == [1, 2]


def test_a_value_that_is_plain_text():
    batch = decode(
        [record(b"cat", key=b"7")], "labels", 'format = "text"\nfields = { id = "$key", label = "$value" }'
    )
    assert described(batch) == described(decode([{"id": 7, "label": "cat"}], "labels"))


def test_embedded_json_obeys_the_limit_on_depth():
    inner = json.dumps({"id": 1})[:-1] + ', "x": ' + "[" * 200 + "]" * 200 + "}"
    assert reasons(decode([{"inner": inner}], mapping='base = "inner|json"')) == ["too_large"]


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        ('fields.predicton = "y"', "did you mean `prediction`"),
        ('fields.city = "c"', "`segment_by`"),
        ('fields.id = "a..b"', "cannot be read"),
        ('fields.id = "a ??"', "cannot be read"),
        ('fields.id = "$header.x"', "none of $value"),
        ('fields.id = "a|xml"', "none of json"),
        ('fields.id = "a[*].b[*]"', "twice"),
        ('base = "a[*]"\nfields.id = "b[*]"', "again"),
        ('fields.id = { template = "{a" }', "matching braces"),
        ("fields.id = {}", "a field is"),
        ('format = "registry"\n[[kafka.topics]]\nname = "events"\nkind = "labels"', "must agree"),
        ('registry.url = "https://user:secret@registry"', "no credentials"),
    ],
)
def test_a_mistake_in_a_mapping_is_named(mapping, words):
    with pytest.raises(MonitorError) as raised:
        decoder_of(mapping=mapping)
    assert words in str(raised.value)
    assert "secret" not in str(raised.value)
