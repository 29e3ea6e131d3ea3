"""The version of everything in a store. docs/architecture.md lists what each key holds."""

from monitor.state.store import Store, StoreError, Writes

FORMAT = 1
_KEY = b"f"


def check_format(store: Store) -> None:
    """Refuse a store that this version cannot read whole."""
    stored = store.get(_KEY)
    if stored is None:
        if not store.empty:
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
