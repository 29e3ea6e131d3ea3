"""The Schema Registry wire format: byte 0, a four-byte schema id, then Avro or JSON."""

import base64
import functools
import importlib.util
import io
import time
import urllib.parse
from collections.abc import Callable
from typing import Any

import msgspec

from monitor.config.inputs import Limits, Registry
from monitor.errors import MonitorError
from monitor.events import jsontext
from monitor.events.faults import Refusal

_TIMEOUT = 10.0
_ASK_AGAIN_AFTER = 60.0  # seconds for which an unknown id is not looked up again
_REMEMBERED = 10_000
_SCHEMA_BYTES = 2**24


class RegistryUnavailable(MonitorError):
    """A schema could not be fetched. The records are not at fault: decode them again later."""


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] = []


class FrameReader:
    def __init__(self, registry: Registry | None, limits: Limits) -> None:
        self._registry, self._limits = registry, limits
        self._readers: dict[int, Callable[[bytes], object]] = {}
        self._unusable: dict[int, tuple[float, str]] = {}
        if registry and registry.folder and not registry.folder.is_dir():
            raise MonitorError(f"the registry's `folder`, {registry.folder}, is not a folder")

    def read(self, raw: bytes) -> object:
        """The framed value, as JSON would hold it. Raises `Refusal` or `RegistryUnavailable`."""
        if len(raw) < 5 or raw[0] != 0:
            raise Refusal(
                "malformed", "not in the registry's format, which starts with byte 0 and a schema id"
            )
        if self._registry is None:
            try:
                return self._json(raw[5:])
            except Refusal as refusal:
                raise Refusal(refusal.reason, f"{refusal.message}; if it is Avro, set `registry`") from None
        number = int.from_bytes(raw[1:5])
        return (self._readers.get(number) or self._learn(self._registry, number))(raw[5:])

    def _json(self, body: bytes) -> object:
        return jsontext.parse_within(body, self._limits)

    def _learn(self, registry: Registry, number: int) -> Callable[[bytes], object]:
        until, why = self._unusable.get(number, (0.0, ""))
        if time.monotonic() >= until:
            try:
                reader = self._readers[number] = self._reader(registry, number)
                return reader
            except Refusal as refusal:
                why = f"schema {number} {refusal.message}"
            if len(self._unusable) >= _REMEMBERED:
                self._unusable.clear()
            self._unusable[number] = time.monotonic() + _ASK_AGAIN_AFTER, why
        raise Refusal("malformed", why)

    def _reader(self, registry: Registry, number: int) -> Callable[[bytes], object]:
        found = _from_folder(registry, number) or _fetch(registry, f"schemas/ids/{number}")
        if found.schema_type == "JSON":
            return self._json
        if found.schema_type != "AVRO":
            raise Refusal("malformed", f"is {found.schema_type}; only Avro and JSON are read")
        if importlib.util.find_spec("fastavro") is None:
            raise MonitorError("reading Avro needs the `avro` extra: pip install fastavro")
        return _avro_reader(_with_references(registry, found, {}), self._limits)


def _from_folder(registry: Registry, number: int) -> _Schema | None:
    for suffix, schema_type in (("avsc", "AVRO"), ("json", "JSON")):
        if registry.folder and (path := registry.folder / f"{number}.{suffix}").exists():
            try:
                return _Schema(path.read_text("utf-8-sig"), schema_type)
            except (OSError, UnicodeError) as error:
                raise RegistryUnavailable(f"cannot read the schema {path}: {error}") from None
    return None


def _fetch(registry: Registry, resource: str) -> _Schema:
    import http.client
    import ssl
    import urllib.error
    import urllib.request

    if registry.url is None:
        raise Refusal("malformed", f"has no file in {registry.folder}")
    request = urllib.request.Request(f"{registry.url.rstrip('/')}/{resource}")
    if registry.password:
        login = base64.b64encode(f"{registry.username}:{registry.password.reveal()}".encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {login}")
    try:
        secure = registry.url.startswith("https")
        context = ssl.create_default_context(cafile=registry.ca_file) if secure else None
        with urllib.request.urlopen(request, timeout=_TIMEOUT, context=context) as response:
            return msgspec.json.decode(response.read(_SCHEMA_BYTES), type=_Schema)
    except (OSError, ValueError, http.client.HTTPException) as error:
        # Only the registry's own "no such schema" (404xx) blames the record; a bare 404 is a wrong URL.
        if isinstance(error, urllib.error.HTTPError) and error.code == 404 and _says_unknown(error.read):
            raise Refusal("malformed", "is not in the registry") from None
        raise RegistryUnavailable(f"the schema registry did not answer {request.full_url}: {error}") from None


def _says_unknown(read: Callable[[int], bytes]) -> bool:
    try:
        return 40400 < msgspec.json.decode(read(4096))["error_code"] < 40500  # type: ignore[no-any-return]
    except (OSError, ValueError, TypeError, KeyError):
        return False


def _with_references(registry: Registry, schema: _Schema, seen: dict[str, None]) -> list[str]:
    """The texts of a schema and of those it refers to, each after the ones that it needs."""
    texts = []
    for reference in schema.references:
        resource = f"subjects/{urllib.parse.quote(reference.subject, safe='')}/versions/{reference.version}"
        if resource not in seen:
            seen[resource] = None
            texts += _with_references(registry, _fetch(registry, resource), seen)
    return [*texts, schema.schema]


def _avro_reader(texts: list[str], limits: Limits) -> Callable[[bytes], object]:
    import fastavro

    named: dict[str, Any] = {}
    try:
        schemas = [fastavro.parse_schema(msgspec.json.decode(text), named) for text in texts]
    except Exception as error:  # fastavro has no common base for its errors
        raise Refusal("malformed", f"is not valid Avro: {error}") from None
    _takes_bytes(schemas[-1], named, limits.nesting)
    return functools.partial(_read_avro, fastavro.schemaless_reader, schemas[-1])


def _read_avro(read: Callable[[io.BytesIO, Any], object], schema: Any, body: bytes) -> object:
    stream = io.BytesIO(body)
    try:
        # Timestamps, dates, decimals and UUIDs become text, and bytes base64.
        value = msgspec.to_builtins(read(stream, schema))
    except Exception as error:
        why = "it ends too soon" if isinstance(error, EOFError) else f"{type(error).__name__}: {error}"
        raise Refusal("malformed", f"not Avro of its schema: {why}") from None
    if stream.tell() < len(body):
        raise Refusal("malformed", "not Avro of its schema: bytes are left over")
    return value


def _takes_bytes(schema: Any, named: dict[str, Any], depth: int) -> bool:
    """Whether a value takes any room. Refuses schemas under which a short message could be endless work."""
    if depth < 0:
        raise Refusal("too_large", "is recursive, or nested deeper than `limits.nesting`")
    if isinstance(schema, str):
        return _takes_bytes(named[schema], named, depth) if schema in named else schema != "null"
    if isinstance(schema, list):
        for branch in schema:
            _takes_bytes(branch, named, depth)
        return True
    if "fields" in schema:
        return sum(_takes_bytes(field["type"], named, depth - 1) for field in schema["fields"]) > 0
    if "values" in schema:
        _takes_bytes(schema["values"], named, depth - 1)
    if "items" in schema and not _takes_bytes(schema["items"], named, depth - 1):
        raise Refusal("too_large", "has an array of items that take no bytes, which could be of any length")
    return bool(schema["type"] != "null" and schema.get("size") != 0)
