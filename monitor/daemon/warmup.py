"""Compile everything that the daemon calls, before it says that it is ready."""

import msgspec

from monitor.config.load import parse_settings
from monitor.engine.scratch import scratch_engine
from monitor.events.batch import LABEL, PREDICTION
from monitor.events.decoder import RequestDecoder


def warm_up() -> None:
    """Take a few events through a match, a checkpoint and an expiry."""
    settings = parse_settings({"defaults": {"deadline": 10}})
    decoder = RequestDecoder(settings)
    times = range(1_700_000_000, 1_700_000_030)
    with scratch_engine(settings) as engine:
        for kind, field in ((PREDICTION, "prediction"), (LABEL, "label")):
            events = [{"id": time, "time": time, field: 1.0} for time in times]
            engine.process(decoder.decode(msgspec.json.encode(events), kind, 0.0))
            engine.spill()
        engine.snapshot()
