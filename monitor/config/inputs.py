"""How raw records are read."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from monitor.config.paths import parse_path, parse_template
from monitor.config.types import HOUR, Duration, Secret, Section, about

Scalar = str | int | float | bool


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


class Registry(Section, frozen=True, kw_only=True):
    """Where schemas are looked up by their id: the folder first, then the URL."""

    url: Annotated[str | None, about("The schema registry.")] = None
    folder: Annotated[
        Path | None, about("Holds `<id>.avsc` for each Avro schema and `<id>.json` for each JSON one.")
    ] = None
    username: Annotated[str | None, about("For basic authentication, with `password`.")] = None
    password: Annotated[Secret | None, about("For basic authentication, with `username`.")] = None
    ca_file: Annotated[Path | None, about("Certificates to trust in place of the system's.")] = None

    def __post_init__(self) -> None:
        if self.url is None and self.folder is None:
            raise ValueError("a registry needs a `url` or a `folder`")
        if self.url is not None and not self.url.startswith(("http://", "https://")):
            raise ValueError("the registry's `url` starts with http:// or https://")
        if "@" in (self.url or ""):
            raise ValueError("the registry's `url` may hold no credentials: use `username` and `password`")
        if (self.username is None) != (self.password is None):
            raise ValueError("the registry's `username` and `password` come together")


class Computed(Section, frozen=True, kw_only=True):
    """A field that is not simply read from one place."""

    value: Annotated[Scalar | None, about("A constant.")] = None
    template: Annotated[str | None, about("Text with paths in braces, such as `{request}-{$index}`.")] = None

    def __post_init__(self) -> None:
        if (self.value is None) == (self.template is None):
            raise ValueError('a field is a path, a list of paths, { value = ... } or { template = "..." }')


FieldSource = str | tuple[str, ...] | Computed


class Mapping(Section, frozen=True, kw_only=True):
    """Where an event's fields are in a record. Empty means flat JSON under the standard names."""

    format: Annotated[
        Literal["json", "text", "registry"],
        about("The record's value. `registry` is byte 0, a four-byte schema id, then Avro or JSON."),
    ] = "json"
    registry: Annotated[Registry | None, about("Where schemas are. Unset: framed values are JSON.")] = None
    base: Annotated[
        str, about("The path at which other paths start, and fields with standard names are found.")
    ] = "$value"
    fields: Annotated[
        dict[str, FieldSource], about("For each field: a path, a list of paths, a constant or a template.")
    ] = msgspec.field(default_factory=dict)
    where: Annotated[
        dict[str, Scalar | tuple[Scalar, ...]],
        about("Read only events in which each of these paths has its value, or one of its values."),
    ] = msgspec.field(default_factory=dict)
    unless: Annotated[
        dict[str, Scalar | tuple[Scalar, ...]],
        about('Leave out events in which any of these paths has its value. `""` stands for null or absent.'),
    ] = msgspec.field(default_factory=dict)
    classes: Annotated[
        tuple[Scalar, ...] | str,
        about("The order of a vector of probabilities, or a path to it. A lone probability is the second's."),
    ] = ()
    time_format: Annotated[
        str | None,
        about(
            "A `strptime` pattern, or `seconds`, `milliseconds`, `microseconds`, `nanoseconds` or `days`. "
            "Unset: RFC 3339, or epoch time in the unit that its size suggests."
        ),
    ] = None

    def __post_init__(self) -> None:
        paths = [
            *self.where,
            *self.unless,
            *(path for each in self.fields.values() for path in paths_of(each)),
        ]
        if isinstance(self.classes, str):
            paths.append(self.classes)
        base = parse_path(self.base)
        routes = [route for path in paths for route in parse_path(path)]
        if not base or any(route.root == "$index" for route in base):
            raise ValueError("`base` must lead into the record")
        if any(route.row_steps is not None for route in base) and any(
            not route.root and route.row_steps is not None for route in routes
        ):
            raise ValueError("`base` has `[*]`, so a path that starts there cannot have it again")


def paths_of(source: FieldSource) -> list[str]:
    if isinstance(source, Computed):
        return [] if source.template is None else parse_template(source.template)[0]
    return [source] if isinstance(source, str) else list(source)
