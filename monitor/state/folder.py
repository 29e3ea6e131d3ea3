"""The state folder: one store a shard, and one process at a time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.state.store import StoreError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder, which is made if need be. The system frees the lock when the process dies."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a+b", buffering=0)
    except OSError as error:
        raise StoreError(f"cannot use {folder} as the state folder: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise StoreError(
                f"the state folder {folder} is in use by another conformal-monitor "
                f"(process {lock.read(20).decode(errors='replace')}): stop it, or use another --state"
            ) from None
        lock.truncate(0)
        os.write(lock.fileno(), str(os.getpid()).encode())
        yield
