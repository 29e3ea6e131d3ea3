"""Write rows in each format that `replay` reads, and read them back as plain events."""

import csv
import gzip
import json
import math

import duckdb

from monitor.config.load import parse_settings
from monitor.events.batch import KINDS, REASONS, concatenate
from monitor.sources.files import FileEvents

FORMATS = ("csv", "csv.gz", "jsonl", "jsonl.gz", "parquet", "parquet.gz")


def write_rows(path, rows):
    """Dictionaries, in the format that the name ends with."""
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(write_rows(path.with_suffix(""), rows).read_bytes()))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".parquet":
        lines = write_rows(path.with_suffix(".jsonl"), rows)
        duckdb.connect().read_json(str(lines), sample_size=-1).write_parquet(str(path))
    else:
        with path.open("w", newline="", encoding="utf-8") as out:
            writer = csv.DictWriter(out, list(dict.fromkeys(name for row in rows for name in row)))
            writer.writeheader()
            for row in rows:
                writer.writerow(
                    {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()}
                )
    return path


def read_batches(path, labels=None, **settings):
    with FileEvents(path, parse_settings(settings), labels) as events:
        return list(events)


def read_plain(path, labels=None, **settings):
    return plain(concatenate(read_batches(path, labels, **settings)))


def plain(batch):
    """A dictionary for each event, without the fields that it lacks."""
    events = []
    for row, note in zip(batch.rows, batch.notes, strict=True):
        context = batch.contexts[row.context]
        event = {"kind": KINDS[row.kind], "time": row.time}
        event |= {"reason": REASONS[row.reason], "fault": note} if row.reason else {"id": note}
        for name in (
            "prediction",
            "spread",
            "lower",
            "upper",
            "weight",
            "served_lower",
            "served_upper",
            "score",
        ):
            if not math.isnan(row[name]):
                event[name] = float(row[name])
        event |= {
            name: getattr(context, name) for name in ("model", "version", "segment") if getattr(context, name)
        }
        if context.classes:
            values = batch.probabilities[row.probabilities_at :][: len(context.classes)]
            event["probabilities"] = dict(zip(context.classes, values.tolist(), strict=True))
        if row.token_count >= 0:
            event["tokens"] = batch.tokens[row.tokens_at :][: row.token_count].tolist()
        if row.kind:
            event["token"] = int(row.token)
        events.append(event)
    return events
