"""How raw records are read."""

from typing import Annotated

from monitor.config.types import Section, about


class Limits(Section, frozen=True, kw_only=True):
    models: Annotated[int, about("Records of further models are rejected.", ge=1)] = 2000
    streams: Annotated[
        int, about("Segment streams of all models. Further segments are pooled as `__other__`.", ge=0)
    ] = 5000
    segments: Annotated[int, about("Segment streams of one model, pooled likewise.", ge=0)] = 1000
    classes: Annotated[int, about("Classes of one model.", ge=1)] = 10_000
    request_bytes: Annotated[int, about("The body of an HTTP request.", ge=1)] = 32 * 2**20


class Mapping(Section, frozen=True, kw_only=True):
    """Where an event's fields are in a record. Empty means flat JSON under the standard names."""
