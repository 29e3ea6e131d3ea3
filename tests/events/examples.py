"""The producers' examples in docs/connecting.md, ready to run."""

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

PAGE = (ROOT / "docs" / "connecting.md").read_text()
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


_PRODUCERS = PAGE.split("\n## Producers\n")[1].split("\n## ")[0]
EXAMPLES = {
    section.split("\n")[0]: Example(**dict(re.findall(r"```(\w+)\n(.*?)\n```", section, re.DOTALL)))
    for section in _PRODUCERS.split("\n### ")[1:]
}
