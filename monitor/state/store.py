"""A durable, ordered map of bytes with atomic commits. The only importer of RocksDB."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, cast

import rocksdict

from monitor.errors import MonitorError

_MB = 2**20


class StoreError(MonitorError):
    """The store could not be opened, read or written."""


@dataclass
class Writes:
    """One commit. Ranges are cleared first, then `deletes`, and then `keys` get their `values`."""

    keys: list[bytes] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    deletes: list[bytes] = field(default_factory=list)
    ranges: list[tuple[bytes, bytes]] = field(default_factory=list)  # from, and up to but without

    def put(self, key: bytes, value: bytes) -> None:
        self.keys.append(key)
        self.values.append(value)


class Reader(Protocol):
    """What the engine may do to a store: read what the last checkpoint wrote."""

    def get(self, key: bytes) -> bytes | None: ...
    def get_many(self, keys: list[bytes]) -> list[bytes | None]: ...
    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]: ...


def after(prefix: bytes) -> bytes:
    """The first key past all that start with `prefix`."""
    kept = prefix.rstrip(b"\xff")
    return kept[:-1] + bytes([kept[-1] + 1])


class Store:
    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        """A store that is not `durable` skips the write-ahead log: it is scratch space for a replay."""
        self.folder = folder
        self._write = rocksdict.WriteOptions()
        self._write.sync = durable  # type: ignore[assignment, method-assign]
        self._write.disable_wal = not durable
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._db = rocksdict.Rdict(str(folder), _options())
        except Exception as error:  # rocksdict raises nothing narrower
            raise StoreError(f"cannot open the state in {folder}: {error}") from None

    def get(self, key: bytes) -> bytes | None:
        return cast("bytes | None", self._db.get(key))

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        return list(map(self._db.get, keys))

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Entries from `start` up to but without `stop`, as they stood at the first one."""
        cursor = self._db.iter()
        cursor.seek(start)
        while cursor.valid() and (key := cursor.key()) < stop:
            yield key, cursor.value()
            cursor.next()
        cursor.status()

    def commit(self, writes: Writes) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for start, stop in writes.ranges:
            batch.delete_range(start, stop)
        for key in writes.deletes:
            batch.delete(key)
        put = batch.put
        for key, value in zip(writes.keys, writes.values, strict=True):
            put(key, value)
        try:
            self._db.write(batch, self._write)
        except Exception as error:
            raise StoreError(f"cannot write the state in {self.folder}: {error}") from None

    def close(self) -> None:
        self._db.close()


def _options() -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.none())
    options.set_write_buffer_size(32 * _MB)
    return options
