import json
import tracemalloc

import pytest

from monitor.config.inputs import Limits
from monitor.events.batch import PREDICTION
from monitor.events.decoder import RequestDecoder
from monitor.events.message import Converter
from tests.events.records import NOW, decode, decoder_of, reasons, record, settings_of

LIMITS = Limits()
SEGMENTED = '[defaults]\nsegment_by = ["city"]'
GOOD = b'{"id": "good", "prediction": 1}'


def nested(depth):
    return b'{"id": "a", "s": "]]]]\\"]]", "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def event(**fields):
    return json.dumps({"id": "a", **fields}).encode()


AT_SIZE = {
    "message_bytes": [lambda size: event().ljust(size - 1).replace(b"}", b" ") + b"}"],
    "nesting": [nested],
    "id_length": [lambda size: event(id="x" * size)],
    "name_length": [
        lambda size: event(model="x" * size),
        lambda size: event(version="x" * size),
        lambda size: event(city="x" * size),
        lambda size: event(probabilities={"x" * size: 1}),
    ],
    "classes": [
        lambda size: event(probabilities=dict.fromkeys(range(size), 0)),
        lambda size: event(served_set=list(range(size))),
    ],
}


def by_kafka(texts):
    return decode(texts, settings=SEGMENTED)


def by_mapping(texts):
    return decode(texts, mapping='fields.id = "id"', settings=SEGMENTED)


def by_http(texts):
    return RequestDecoder(settings_of(SEGMENTED)).decode(b"[" + b",".join(texts) + b"]", PREDICTION, NOW)


@pytest.mark.parametrize("read", [by_kafka, by_mapping, by_http])
@pytest.mark.parametrize(
    ("name", "make"), [(name, make) for name, makers in AT_SIZE.items() for make in makers]
)
def test_a_limit_is_exact_and_named(read, name, make):
    limit = getattr(LIMITS, name)
    batch = read([GOOD, make(limit), make(limit + 1), GOOD])
    assert reasons(batch) == ["", "", "too_large", ""]
    assert f"limits.{name}" in batch.notes[2].message
    assert max(map(len, batch.notes[2])) <= 300


@pytest.mark.parametrize("read", [by_kafka, by_mapping, by_http])
def test_depth_is_not_confused_with_breadth_or_text(read):
    texts = [event(x=[[n] for n in range(1000)]), event(x="[{" * 1000), nested(100_000)]
    assert reasons(read(texts)) == ["", "", "too_large"]


def test_the_number_of_events_is_limited():
    settings = "[limits]\nrequest_events = 50"
    requests = RequestDecoder(settings_of(settings))
    for count, expected in ((50, [""] * 50), (51, ["too_large"])):
        for padding in ("", " " * 100):
            body = ("[" + ",".join([f'{{"id":1{padding}}}'] * count) + "]").encode()
            assert reasons(requests.decode(body, PREDICTION, NOW)) == expected
            assert reasons(decode([body], mapping='base = "[*]"', settings=settings)) == expected


def test_a_long_field_is_not_repeated_in_each_of_many_rows():
    mapping = 'fields = { id = ["request", "$index"], prediction = "y[*]" }'
    values = [event(**{name: "x" * 10**6}, y=[0] * 100_000) for name in ("request", "model")]
    assert reasons(decode(values, mapping=mapping)) == ["too_large"] * 2


def peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("mapping", ["", 'base = "x"'])
def test_an_oversize_message_is_neither_parsed_nor_copied(mapping):
    decoder, records = decoder_of(mapping=mapping), [record(b"[" + b"0," * 2**25 + b"0]")]
    (batch, _), peak = peak_bytes(lambda: decoder.decode(records, NOW))
    assert reasons(batch) == ["too_large"]
    assert peak < 100_000


@pytest.mark.parametrize("filler", [b"0,", b"{},", b"[["])
def test_the_largest_request_is_refused_in_a_few_times_its_size(filler):
    body = b"[" + filler * (LIMITS.request_bytes // len(filler) - 1) + b"0]"
    decoder = RequestDecoder(settings_of())
    batch, peak = peak_bytes(lambda: decoder.decode(body, PREDICTION, NOW))
    assert reasons(batch) in (["too_large"], ["malformed"])
    assert peak < 2 * len(body)


def test_a_long_alternative_is_not_repeated_in_each_of_many_rows():
    mapping = 'fields = { id = "rows[*].id", prediction = "rows[*].y", model = "rows[*].model ?? model" }'
    rows = [{"id": "own", "y": 0, "model": "own"}, *({"id": n, "y": 0} for n in range(2000))]
    batch, peak = peak_bytes(lambda: decode([{"rows": rows, "model": "x" * 100_000}], mapping=mapping))
    assert reasons(batch) == ["", *["too_large"] * 2000]
    assert peak < 2**23


def test_what_rows_share_is_not_written_out_for_a_whole_poll_at_once():
    mapping = 'fields = { id = "ids[*]", prediction = "y" }'
    values = [{"ids": list(range(500)), "y": 0, "version": "x" * 20_000}] * 10
    batch, peak = peak_bytes(lambda: decode(values, mapping=mapping))
    assert reasons(batch) == ["too_large"] * 5000
    assert peak < 2**24


def test_the_keys_of_a_message_are_not_gone_through_for_each_of_its_rows(monkeypatch):
    class Key(str):
        looks = 0

        def __hash__(self):
            Key.looks += 1
            return super().__hash__()

    message = {"ids": list(range(1000)), "y": 0, Key("unused"): 0}
    monkeypatch.setattr(Converter, "values_of", lambda *_: [message])
    assert reasons(decode([{}], mapping='fields = { id = "ids[*]", prediction = "y" }')) == [""] * 1000
    assert Key.looks < 10
