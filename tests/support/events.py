"""Events as dicts, through the real decoder."""

import itertools
import json

from monitor.config.load import parse_settings
from monitor.events.batch import LABEL, PREDICTION, concatenate, empty_batch
from monitor.events.decoder import RequestDecoder

START = 1_700_000_000
DAY = 86400


def settings_with(**defaults):
    return parse_settings({"defaults": defaults})


def batch_of(events, settings=None, received=0.0):
    """An event with a `label` or a `score` is a label; its `source` is its label source."""
    decoder = RequestDecoder(settings or settings_with())

    def where(event):
        return LABEL if {"label", "score"} & set(event) else PREDICTION, event.get("source", "default")

    runs = itertools.groupby(events, where)
    parts = [
        decoder.decode(json.dumps(list(run)).encode(), kind, received, source) for (kind, source), run in runs
    ]
    return concatenate(parts or [empty_batch()])
