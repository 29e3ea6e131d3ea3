"""An engine as a store holds it: a checkpoint, a journal of the batches since, and its source's positions."""

from monitor.config.settings import EngineSettings
from monitor.engine.engine import Engine
from monitor.records import Saved
from monitor.state.codec import decode, encode
from monitor.state.formats import POSITIONS, check_format, stamp_format
from monitor.state.journal import Journal
from monitor.state.store import Store, Writes


def resume(store: Store, settings: EngineSettings) -> tuple[Engine, Journal, Saved | None]:
    """Everything as the last commit left it. `settings` apply only to an empty store."""
    check_format(store)
    engine, journal = Engine(store, settings, {}), Journal(store)  # a warm start is never in the journal
    # The journal runs under the settings that it was written with, so it gives what it gave then.
    for batch in journal.read():
        engine.process(batch)
    return engine, journal, decode(data) if (data := store.get(POSITIONS)) else None


def add_positions(writes: Writes, positions: Saved | None) -> None:
    if positions is not None:
        writes.put(POSITIONS, encode(positions))


def add_checkpoint(writes: Writes, engine: Engine, journal: Journal) -> None:
    """The whole state, in place of the journal. It must be committed before the next call to the engine."""
    engine.flush(writes)
    journal.clear(writes)
    stamp_format(writes)
