"""The producers' examples in docs/producers.md, ready to run. examples.txt has the events that each gives."""

import io
import json
import re
import tomllib
from typing import NamedTuple

import fastavro

from monitor.config.load import parse_settings
from monitor.events.decoder import Decoder
from tests.events.records import record
from tests.support.shared import ROOT

TIMESTAMP = 1_748_779_200_000  # 2025-06-01T12:00:00Z


class Example(NamedTuple):
    toml: str
    json: str
    text: str

    def load(self, folder):
        """The settings, a decoder for each topic, and the records. Schemas are written under `folder`."""
        (folder / "schemas").mkdir(exist_ok=True)
        raw = tomllib.loads(self.toml)
        raw["kafka"]["brokers"] = ["unused:1"]
        mapped = {topic["kind"] for topic in raw["kafka"]["topics"]}
        raw["kafka"]["topics"] += [
            {"name": kind, "kind": kind} for kind in {"predictions", "labels"} - mapped
        ]
        settings = parse_settings(raw, folder=folder)
        topics = settings.kafka.topics
        decoders = {
            topic.name: Decoder(settings, [each for each in topics if each.name == topic.name])
            for topic in topics
        }
        return (
            settings,
            decoders,
            [_record(json.loads(each), folder) for each in re.split(r"\n(?=\{)", self.json)],
        )


def framed(number, value, avro=None):
    body = io.BytesIO()
    if avro:
        fastavro.schemaless_writer(body, avro, value)
    else:
        body.write(json.dumps(value).encode())
    return b"\0" + number.to_bytes(4) + body.getvalue()


def _record(shown, folder):
    value = shown["value"]
    if schema := shown.get("schema"):
        value = framed(schema["id"], value, schema.get("avro"))
        if "avro" in schema:
            (folder / "schemas" / f"{schema['id']}.avsc").write_text(json.dumps(schema["avro"]))
    key = shown["key"].encode() if "key" in shown else None
    headers = [(name, text.encode()) for name, text in shown.get("headers", {}).items()]
    return record(value, topic=shown["topic"], key=key, headers=headers, timestamp=TIMESTAMP)


def _sections(path, mark):
    return dict(part.split("\n", 1) for part in ("\n" + path.read_text()).split(f"\n{mark} ")[1:])


_EVENTS = _sections(ROOT / "tests/events/examples.txt", "#")
EXAMPLES = {
    title: Example(**dict(re.findall(r"```(\w+)\n(.*?)\n```", text, re.DOTALL)), text=_EVENTS[title].strip())
    for title, text in _sections(ROOT / "docs/producers.md", "##").items()
}
