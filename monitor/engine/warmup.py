"""Compile everything that the engine calls, so that no batch has to wait for it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from monitor.alerts.watch import Watch
from monitor.config.load import parse_settings
from monitor.engine.scratch import scratch_engine
from monitor.events.batch import LABEL, PREDICTION
from monitor.events.decoder import RequestDecoder
from monitor.events.validation import DEFAULT_MODEL
from monitor.state.store import Store
from monitor.stats.drift.arrival import arrive


def warm_up() -> None:
    """Take a few events through a match, a checkpoint, an expiry and a model's retirement."""
    settings = parse_settings({"defaults": {"deadline": 10}})
    decoder = RequestDecoder(settings)
    times = range(1_700_000_000, 1_700_000_030)
    with scratch_engine(settings) as engine:
        with _alerts_compiling(engine.store.folder / "aside"):
            for kind, field in ((PREDICTION, "prediction"), (LABEL, "label")):
                events = [{"id": time, "time": time, field: 1.0} for time in times]
                engine.process(decoder.decode(msgspec.json.encode(events), kind, 0.0))
                engine.spill()
            engine.snapshot()
            engine.retire(DEFAULT_MODEL)
        Watch(engine.store).compile()


def is_cold() -> bool:
    """Whether the cache has yet to be filled. It is never so with the compiler off."""
    stats = getattr(arrive, "stats", None)
    return stats is not None and not any(Path(stats.cache_path).glob("arrival.*.nbc"))


@contextmanager
def _alerts_compiling(scratch: Path) -> Iterator[None]:
    """On a first start, a second core puts the last stage in the cache while this one builds the others."""
    if not is_cold() or os.cpu_count() == 1:
        yield
        return
    command = [sys.executable, "-P", "-m", __name__, str(scratch)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
            process.wait()
        finally:
            process.kill()


if __name__ == "__main__":
    Watch(Store(Path(sys.argv[1]), durable=False)).compile()
