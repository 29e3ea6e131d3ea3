"""How raw records are read."""

from typing import Annotated

from monitor.config.types import HOUR, Duration, Section, about


class Limits(Section, frozen=True, kw_only=True):
    models: Annotated[int, about("Records of further models are rejected.", ge=1)] = 2000
    streams: Annotated[
        int, about("Segment streams of all models. Further segments are pooled as `__other__`.", ge=0)
    ] = 5000
    segments: Annotated[int, about("Segment streams of one model, pooled likewise.", ge=0)] = 1000
    classes: Annotated[int, about("Classes of one model.", ge=1)] = 10_000
    request_bytes: Annotated[int, about("The body of an HTTP request.", ge=1)] = 32 * 2**20
    request_events: Annotated[int, about("Events in one HTTP request or one Kafka message.", ge=1)] = 100_000
    message_bytes: Annotated[int, about("One Kafka message, or one event of a request.", ge=1)] = 4 * 2**20
    nesting: Annotated[int, about("Depth of objects and arrays in a message.", ge=4, le=256)] = 128
    id_length: Annotated[int, about("Characters of an id.", ge=1)] = 1024
    name_length: Annotated[int, about("Characters of a model, version, segment or class name.", ge=1)] = 256
    future: Annotated[
        Duration, about("A time further than this past its receipt is replaced by the receipt time.")
    ] = Duration(HOUR)


class Mapping(Section, frozen=True, kw_only=True):
    """Where an event's fields are in a record. Empty means flat JSON under the standard names."""
