"""The version of everything in a store. docs/architecture.md lists what each key holds."""

from monitor.state.store import COMMITS, Store, StoreError, Writes

FORMAT = 1
_KEY = b"f"
POSITIONS = b"o"  # the source's offsets
REPLICA_MARK = b"r"
OWN_KEYS = (COMMITS, REPLICA_MARK)  # these describe one copy of a store, and are not copied


def check_format(store: Store) -> None:
    """Refuse a store that this version cannot read whole."""
    stored = store.get(_KEY)
    if stored is None:
        if any(key not in OWN_KEYS for key, _ in store.scan(b"", b"\xff")):
            raise StoreError(
                f"{store.folder} is not a conformal-monitor state, or is damaged: it has no format"
            )
    elif not stored.isdigit() or int(stored) > FORMAT:
        raise StoreError(
            f"the state in {store.folder} has format {stored.decode(errors='replace')}, and this version "
            f"reads up to {FORMAT}: upgrade conformal-monitor, or restore a backup"
        )


def stamp_format(writes: Writes) -> None:
    writes.put(_KEY, str(FORMAT).encode())
