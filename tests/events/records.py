"""Records and settings for the decoder's tests."""

import json
import tomllib
from typing import NamedTuple

from monitor.config.load import parse_settings
from monitor.events.batch import REASONS
from monitor.events.decoder import Decoder

NOW = 1_750_000_000.0


class Record(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: tuple = ()
    timestamp: int | None = -1
    topic: str = "events"
    partition: int = 0
    offset: int = 0


def record(value, **parts):
    """A record whose value is these bytes, or else this object as JSON."""
    return Record(value if value is None or isinstance(value, bytes) else json.dumps(value).encode(), **parts)


def settings_of(text=""):
    return parse_settings(tomllib.loads(text))


def decoder_of(kind="predictions", mapping="", settings=""):
    """A decoder of one topic. `mapping` is TOML for its entry, and `settings` for the rest of the file."""
    parsed = settings_of(
        f'{settings}\n[kafka]\nbrokers = ["unused:1"]\n'
        f'[[kafka.topics]]\nname = "events"\nkind = "{kind}"\n{mapping}'
    )
    return Decoder(parsed, parsed.kafka.topics)


def decode(values, kind="predictions", mapping="", settings=""):
    records = [value if isinstance(value, Record) else record(value) for value in values]
    return decoder_of(kind, mapping, settings).decode(records, NOW)[0]


def reasons(batch):
    return [REASONS[code] for code in batch.rows["reason"]]


def described(batch):
    """Each row as plain values that do not depend on its neighbours."""
    result = []
    for row, note in zip(batch.rows, batch.notes, strict=True):
        context = batch.contexts[row.context]
        if row.reason:
            result.append((REASONS[row.reason], row.kind, context.model, row.time, note.message))
            continue
        own = [name for name in row.dtype.names if name not in ("context", "probabilities_at", "tokens_at")]
        probabilities = batch.probabilities[row.probabilities_at :][: len(context.classes)].tolist()
        tokens = batch.tokens[row.tokens_at :][: max(row.token_count, 0)].tolist()
        result.append((note, context, [repr(row[name]) for name in own], probabilities, tokens))
    return result
