"""An engine whose state need not outlive it."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from monitor.config.settings import EngineSettings
from monitor.engine.engine import Engine, Result
from monitor.events.batch import Batch, empty_batch
from monitor.state.store import Store, Writes
from monitor.views.snapshot import Snapshot


class ScratchEngine(Engine):
    """Spills to its store when memory fills, and at no other time."""

    def __init__(self, store: Store, settings: EngineSettings, warm_starts: Mapping[str, Batch]) -> None:
        super().__init__(store, settings, warm_starts)
        self.store = store

    def process(self, batch: Batch) -> Result:
        if self.checkpoint_due:
            self.spill()
        return super().process(batch)

    def spill(self) -> None:
        writes = Writes()
        self.flush(writes)
        self.store.commit(writes)

    def snapshot(self) -> Snapshot:
        while self.sweeping:
            self.process(empty_batch())
        return super().snapshot()


@contextmanager
def scratch_engine(
    settings: EngineSettings, warm_starts: Mapping[str, Batch] | None = None
) -> Iterator[ScratchEngine]:
    with (
        tempfile.TemporaryDirectory(prefix="conformal-monitor-") as folder,
        closing(Store(Path(folder), durable=False)) as store,
    ):
        yield ScratchEngine(store, settings, warm_starts or {})
