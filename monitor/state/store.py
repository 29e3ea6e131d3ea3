"""A durable, ordered map of bytes with atomic commits. The only importer of RocksDB."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, cast

import rocksdict

from monitor.errors import MonitorError

_MB = 2**20
_BUFFER_BYTES = 16 * _MB
_LARGE_BYTES = 3000 * _MB  # indexes and filters take about a sixtieth of a store
COMMITS = b"c"
_REMEDY = "Restore a backup, or move the folder away to start afresh"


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
        self.folder, self._durable = folder, durable
        # RocksDB takes a folder that has lost its log or its CURRENT file for an older or an empty one.
        # This file, which trails the count of commits, tells the difference.
        self._witness = folder / "COMMITS"
        with self._explained("open"):
            folder.mkdir(parents=True, exist_ok=True)
            witnessed = int(self._witness.read_text() or 0) if self._witness.exists() else None
            self._db: rocksdict.Rdict | None = None
            self._open(create=not witnessed)
            self._witness.touch()
        self.commits = int(self.get(COMMITS) or 0)
        if self.commits < (witnessed or 0):
            self.close()
            raise StoreError(
                f"the state in {folder} is damaged: it holds {self.commits} of its {witnessed} commits. "
                f"{_REMEDY}"
            )

    @property
    def size(self) -> int:
        """Bytes on disk."""
        with suppress(OSError):  # files come and go as RocksDB compacts
            return sum(file.stat().st_size for file in self.folder.iterdir())
        return 0

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        with self._explained("read"):
            return cast("list[bytes | None]", self._open().get([*keys]))

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Entries from `start` up to but without `stop`, as they stood at the first one."""
        with self._explained("read"):
            cursor = self._open().iter()
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < stop:
                yield key, cursor.value()
                cursor.next()
            cursor.status()

    def commit(self, writes: Writes) -> None:
        """All or nothing. After a StoreError, the same writes may be tried again."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        for start, stop in writes.ranges:
            batch.delete_range(start, stop)
        # Plain loops, since a scrape could not run during a `map`.
        for key in writes.deletes:
            batch.delete(key)
        for key, value in zip(writes.keys, writes.values, strict=True):
            batch.put(key, value)
        count = str(self.commits + 1).encode()
        batch.put(COMMITS, count)
        # A commit that fills the write buffer goes straight to a table file: logging it would write it twice.
        logged = self._durable and batch.size_in_bytes() < _BUFFER_BYTES
        options: Any = rocksdict.WriteOptions()  # its stubs describe these properties as methods
        options.sync, options.disable_wal = logged, not logged
        try:
            with self._explained("write"):
                self._open().write(batch, options)
            if self._durable and not logged:
                self.flush()
        except StoreError:
            self.close()  # RocksDB stays read-only after a failed write, until it is opened again
            raise
        self.commits += 1
        with suppress(OSError), self._witness.open("r+b") as witness:
            witness.write(count)
        if self.commits % 100 == 0 and not self._large and self.size > _LARGE_BYTES:
            self.close()  # its next use opens it with the options for a large store

    def flush(self) -> None:
        """Put all that is in memory on disk, whether or not it is in the log."""
        with self._explained("write"):
            self._open().flush(True)

    def close(self) -> None:
        if self._db is not None:
            with suppress(Exception):  # it flushes what the log already holds, which fails on a full disk
                self._db.close()
            self._db = None

    def _open(self, *, create: bool = False) -> rocksdict.Rdict:
        if self._db is None:
            self._large = self.size > _LARGE_BYTES
            options = _options(create=create, large=self._large, scratch=not self._durable)
            # Unless the family is named, a store opens again with no filters and none of these limits.
            self._db = rocksdict.Rdict(str(self.folder), options, {"default": options})
        return self._db

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing narrower
            damaged = verb != "write" and not isinstance(error, OSError) and "No space" not in str(error)
            advice = f". If it is damaged: {_REMEDY}" if damaged else ""
            raise StoreError(f"cannot {verb} the state in {self.folder}: {error}{advice}") from None


def _options(*, create: bool, large: bool, scratch: bool) -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_bloom_filter(10, False)
    table.set_block_cache(rocksdict.Cache((48 if large else 8) * _MB))
    if large:
        # Whole indexes and filters are twice as fast, but stay in memory. Split ones share the cache.
        table.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
        table.set_partition_filters(True)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(create)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.none())
    options.set_write_buffer_size(_BUFFER_BYTES)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    # Files gather before they are merged; longer in scratch space, which may be gone before merging pays.
    files = 32 if scratch else 8
    options.set_level_zero_file_num_compaction_trigger(files)
    options.set_level_zero_slowdown_writes_trigger(files + 12)
    options.set_level_zero_stop_writes_trigger(files + 28)
    options.set_max_bytes_for_level_base(files * 32 * _MB)
    options.set_target_file_size_base(32 * _MB)
    options.set_max_open_files(512)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(_MB)
    # The default would open a log that is damaged in the middle, and drop the rest in silence.
    options.set_wal_recovery_mode(rocksdict.DBRecoveryMode.tolerate_corrupted_tail_records())
    return options
