"""JSON text as producers really write it, within the limits on size and depth."""

import codecs
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import msgspec
import numpy as np

from monitor.config.inputs import Limits
from monitor.events.faults import Refusal
from monitor.records import Bools, Ints

Text = bytes | msgspec.Raw

_CHUNK = 2**18  # bytes scanned at a time, which bounds memory and lets a refusal come early
_MOST_COMMAS = 2**21  # msgspec cannot stop at a count, and takes 56 bytes for each element
_CURLY = 0x20  # the bit that makes a square bracket curly
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def parse(text: Text) -> object:
    """Any JSON value. Raises `Refusal`."""
    try:
        try:
            return msgspec.json.decode(text)
        except ValueError:
            # The standard library also reads what Python writes: NaN, Infinity and lone surrogates.
            return json.loads(bytes(text).decode("utf-8-sig"))
    except UnicodeError:
        raise Refusal("malformed", "not JSON: the bytes are not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise Refusal("malformed", f"not JSON: {error}") from None


def parse_within(text: bytes, limits: Limits) -> object:
    """The same for one text whose depth has not been checked."""
    if len(text) > 2 * limits.nesting and _too_deep(text, limits.nesting):
        raise _overdeep(limits)
    return parse(text)


def decode_each(
    values: Sequence[Text | None],
    limits: Limits,
    decode: Callable[[Text], Any],
    retry: Callable[[Text], Any] = parse,
) -> tuple[list[Any], list[int]]:
    """What `decode` makes of each text, and the positions where it failed: those hold what `retry` made, or a
    `Refusal`."""
    texts = cast("Sequence[Text]", values)
    try:
        refused = past_limits(texts, limits)
    except TypeError:  # cheaper than looking for nulls in every batch
        return decode_each([b"null" if value is None else value for value in values], limits, decode, retry)
    if refused:
        texts = [b"" if position in refused else text for position, text in enumerate(texts)]
    items: list[Any] = []
    failed: list[int] = []
    decoded = map(decode, texts)
    while True:
        try:
            items.extend(decoded)  # keeps what came before an error, and `decoded` resumes after it
            return items, failed
        except (ValueError, RecursionError):
            position = len(items)
        try:
            items.append(refused.get(position) or retry(texts[position]))
        except Refusal as refusal:
            items.append(refusal.bare())
        failed.append(position)


def past_limits(texts: Sequence[Text], limits: Limits) -> dict[int, Refusal]:
    """The texts that are too long or too deep, found without parsing them."""
    # Valid JSON spends two bytes on each level, so most messages are too short to need a look.
    if max(map(len, texts), default=0) <= min(2 * limits.nesting, limits.message_bytes):
        return {}
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    long = np.flatnonzero(sizes > limits.message_bytes).tolist()
    refused = {position: oversize(len(texts[position]), limits) for position in long}
    if refused:
        texts = [b"" if position in refused else text for position, text in enumerate(texts)]
        sizes[long] = 0
    # Counted eight bytes at a time, a text's last few brackets may be credited to the next.
    openers = np.bitwise_count(np.packbits(_is_opener(b"".join([*texts, b" "]))))
    counts = np.add.reduceat(openers, (sizes.cumsum() - sizes) // 8, dtype=np.int32)
    for position in np.flatnonzero((counts + 7 > limits.nesting) & (sizes > 2 * limits.nesting)).tolist():
        if _too_deep(bytes(texts[position]), limits.nesting):
            refused[position] = _overdeep(limits)
    return refused


def is_small(body: bytes, limits: Limits) -> bool:
    """Too short to hold an element that is too long, or a harmful number of them."""
    return len(body) <= min(16 * limits.request_events, limits.message_bytes)


def is_shallow(body: bytes, objects: int, limits: Limits) -> bool:
    """Whether a valid array of this many objects is within the limit on depth."""
    spare = np.count_nonzero(_is_opener(body)) - objects  # each object needs one bracket of its own
    return bool(spare <= limits.nesting) or not past_limits(elements(body, limits), limits)


def oversize(size: int, limits: Limits) -> Refusal:
    return Refusal("too_large", f"{size:,} bytes; `limits.message_bytes` is {limits.message_bytes:,}")


def too_many(limits: Limits) -> Refusal:
    return Refusal("too_large", f"more events than `limits.request_events`, {limits.request_events:,}")


def elements(body: bytes, limits: Limits) -> Sequence[Text]:
    """The text of each element of an array; anything else is its own only element. Raises `Refusal`."""
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if not body.startswith(b"["):
        return [body]
    if np.count_nonzero(np.frombuffer(body, np.uint8) == ord(",")) >= _MOST_COMMAS:
        return _split(body, limits)
    try:
        found = _ELEMENTS.decode(body)
    except (ValueError, RecursionError):
        return _split(body, limits)
    if len(found) > limits.request_events:
        raise too_many(limits)
    return found


def _split(body: bytes, limits: Limits) -> list[bytes]:
    """Cut an array at its own commas, so that an element that is not JSON spoils no other."""
    cuts, end = [0], None
    for places, marks, depths in _structure(body):
        cuts += places[(depths == 1) & (marks == ord(","))].tolist()
        if len(cuts) > limits.request_events:
            raise too_many(limits)
        if len(closed := places[depths == 0]):
            end = int(closed[0])
            break
    if end != len(body) - 1 or not body.endswith(b"]"):
        raise Refusal("malformed", "not JSON: the array does not end where the body does")
    parts = [body[start + 1 : stop].strip() for start, stop in zip(cuts, [*cuts[1:], end], strict=True)]
    return [] if parts == [b""] else parts


def _overdeep(limits: Limits) -> Refusal:
    return Refusal("too_large", f"nested deeper than `limits.nesting`, {limits.nesting}")


def _is_opener(text: bytes) -> Bools:
    found: Bools = np.frombuffer(text, np.uint8) | _CURLY == ord("{")
    return found


def _too_deep(text: bytes, nesting: int) -> bool:
    if text.count(b"{") + text.count(b"[") <= nesting:
        return False
    return any(depths.max(initial=0) > nesting for _, _, depths in _structure(text))


def _structure(text: bytes) -> Iterator[tuple[Ints, np.typing.NDArray[np.uint8], Ints]]:
    """For each bracket and comma outside strings: its place, its byte, and the depth just after it."""
    unescaped = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    depth, quoted = 0, False
    for start in range(0, len(unescaped), _CHUNK):
        chunk = unescaped[start : start + _CHUNK]
        inside = np.logical_xor.accumulate(chunk == ord('"')) ^ quoted
        folded = chunk | _CURLY
        places = np.flatnonzero(((folded == ord("{")) | (folded == ord("}")) | (chunk == ord(","))) & ~inside)
        marks = chunk[places]
        depths = depth + np.cumsum(_STEPS[marks], dtype=np.int64)
        yield places + start, marks, depths
        depth, quoted = int(depths[-1]) if len(depths) else depth, bool(inside[-1])
