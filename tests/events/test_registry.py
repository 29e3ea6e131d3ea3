import base64
import json
import threading
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from monitor.events.registry import RegistryUnavailable
from tests.events.examples import framed
from tests.events.records import NOW, decode, decoder_of, described, reasons, record


def schema(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": kind} for key, kind in fields.items()],
    }


SCHEMA = schema(
    "Prediction",
    id="long",
    time={"type": "long", "logicalType": "timestamp-micros"},
    prediction={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    std=["null", "double"],
)
EVENT = {
    "id": 2**60 + 1,
    "time": datetime(2020, 1, 1, tzinfo=UTC),
    "prediction": Decimal("12.50"),
    "std": None,
}
AS_JSON = {"id": 2**60 + 1, "time": "2020-01-01T00:00:00Z", "prediction": 12.5}


class Answers(BaseHTTPRequestHandler):
    """The two requests of the registry's REST interface that the decoder makes."""

    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        status, answer = self.server.failure or (200, self.server.schemas.get(self.path))
        if answer is None:
            status, answer = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Answers) as server:
        server.asked, server.failure = [], None
        server.schemas = {"/schemas/ids/1": {"schema": json.dumps(SCHEMA)}}
        server.mapping = f'format = "registry"\nregistry.url = "http://127.0.0.1:{server.server_port}/"\n'
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_avro_and_json_read_as_flat_json_does_and_each_schema_is_fetched_once(registry):
    registry.schemas["/schemas/ids/2"] = {"schema": "{}", "schemaType": "JSON"}
    batch = decode([framed(1, EVENT, SCHEMA), framed(2, AS_JSON)] * 3, mapping=registry.mapping)
    assert described(batch) == described(decode([AS_JSON] * 6))
    assert len(registry.asked) == 2


def test_schemas_from_a_folder(tmp_path):
    (tmp_path / "1.avsc").write_text(json.dumps(SCHEMA))
    (tmp_path / "2.json").write_text("{}")
    values = [framed(1, EVENT, SCHEMA), framed(2, AS_JSON), framed(3, AS_JSON)]
    batch = decode(values, mapping=f'format = "registry"\nregistry.folder = "{tmp_path}"')
    assert described(batch)[:2] == described(decode([AS_JSON] * 2))
    assert "schema 3 has no file" in batch.notes[2].message


def test_framed_json_needs_no_registry():
    batch = decode([framed(1, AS_JSON), framed(1, EVENT, SCHEMA)], mapping='format = "registry"')
    assert reasons(batch) == ["", "malformed"]
    assert "if it is Avro, set `registry`" in batch.notes[1].message


def test_a_schema_that_refers_to_another_and_a_framed_key(registry):
    outer = {"schema": json.dumps(schema("Change", after="Prediction"))}
    registry.schemas["/schemas/ids/2"] = {
        **outer,
        "references": [{"name": "Prediction", "subject": "a/b", "version": 3}],
    }
    registry.schemas["/subjects/a%2Fb/versions/3"] = {"schema": json.dumps(SCHEMA)}
    registry.schemas["/schemas/ids/3"] = {"schema": '"string"'}
    message = record(
        framed(2, {"after": EVENT}, schema("Change", after=SCHEMA)), key=framed(3, "k", "string")
    )
    batch = decode([message], mapping=registry.mapping + 'base = "after"\nfields.id = "$key|registry"')
    assert described(batch) == described(decode([{**AS_JSON, "id": "k"}]))


def test_bad_frames_are_rejected_and_an_unknown_id_is_asked_about_once(registry):
    registry.schemas["/schemas/ids/4"] = {"schema": "", "schemaType": "PROTOBUF"}
    registry.schemas["/schemas/ids/5"] = {"schema": '{"type": "nonsense"}'}
    good = framed(1, EVENT, SCHEMA)
    bad = [AS_JSON, good[:-3], good + b"\0", *(framed(number, 1) for number in (4, 5, 9, 9))]
    batch = decode([*bad, good], mapping=registry.mapping)
    assert reasons(batch) == ["malformed"] * len(bad) + [""]
    assert len(registry.asked) == 4


@pytest.mark.parametrize(
    "endless",
    [schema("Node", next=["null", "Node"]), schema("Nulls", items={"type": "array", "items": "null"})],
)
def test_a_schema_under_which_a_short_message_is_endless_work_is_refused(registry, endless):
    registry.schemas["/schemas/ids/2"] = {"schema": json.dumps(endless)}
    batch = decode([b"\0\0\0\0\2" + b"\2" * 100_000], mapping=registry.mapping)
    assert batch.notes[0].message.startswith("schema 2 ")


@pytest.mark.parametrize(
    "failure", [(503, {}), (401, {"error_code": 401}), (404, {"error_code": 404}), (200, "a login page")]
)
def test_an_outage_blames_no_record(registry, failure):
    decoder, records = decoder_of(mapping=registry.mapping), [record(framed(1, EVENT, SCHEMA))]
    registry.failure = failure
    with pytest.raises(RegistryUnavailable, match="schemas/ids/1"):
        decoder.decode(records, NOW)
    registry.failure = None
    assert reasons(decoder.decode(records, NOW)[0]) == [""]


def test_the_password_comes_from_the_environment(registry, monkeypatch):
    monkeypatch.setenv("REGISTRY_PASSWORD", "open sesame")
    login = 'registry.username = "monitor"\nregistry.password.env = "REGISTRY_PASSWORD"'
    decode([framed(1, EVENT, SCHEMA)], mapping=registry.mapping + login)
    assert registry.asked[0][1] == "Basic " + base64.b64encode(b"monitor:open sesame").decode()
