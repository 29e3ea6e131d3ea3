"""A store whose every commit goes to a log first, so that another machine can rebuild it.

There are no separate snapshots. From time to time a *pass* copies the whole store into the log, a slice
beside each commit. The log from the start of a finished pass gives the exact state, so all before it is
trimmed; and no commit ever waits for more than its slice.
"""

import shutil
import uuid
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Protocol

import msgspec

from monitor.state.formats import FORMAT, OWN_KEYS, POSITIONS, REPLICA_MARK
from monitor.state.store import Store, StoreError, Writes

_END = b"\xff"
_PASS_FLOOR = 64 * 2**20  # a pass starts after this many bytes of commits, plus 1.5 times the last pass
_LEAST_WEIGHT = 16 * 2**10  # a tiny commit takes as long to replay as this many bytes
_MOST_SLICE = 32 * 2**20


class Log(Protocol):
    """Entries in order, at rising offsets. Whoever made it has fenced every earlier writer."""

    name: str

    def read(self, offset: int | None) -> Iterator[tuple[int, bytes]]:
        """From `offset`, or from the start if that is None or gone."""

    def append(self, entries: list[bytes]) -> int:
        """All or none; gives the offset of the last."""

    def trim(self, offset: int) -> None: ...


class Place(msgspec.Struct, frozen=True):
    """Where the log stands after an entry, which is all that its next writer needs to know."""

    format: int
    lineage: str  # changes whenever the log is begun again from a local store
    number: int = 0
    whole_from: int | None = None  # the entry at which the last finished pass began
    pass_from: int = 1
    pass_offset: int = 0  # the log may be trimmed to here when the pass ends
    cursor: bytes | None = b""  # the next key to copy; None between passes
    copied: int = 0  # bytes of this pass, or of the last
    written: int = 0  # weight of the commits since that pass began


class Entry(msgspec.Struct):
    place: Place
    writes: Writes


class Mark(msgspec.Struct):
    """A local store's own note of the last entry that it holds."""

    place: Place
    offset: int
    commits: int


class Replica(Store):
    def __init__(self, folder: Path, log: Log, *, afresh: bool = False) -> None:
        """Bring the store in `folder`, which may be absent or stale, and the log into step."""
        super().__init__(folder)
        self._log = log
        self._logged: tuple[Writes, Mark] | None = None
        try:
            self.restored_from = "the folder and the changelog's tail"
            if not self._follow_tail():
                self.restored_from = self._rebuild_or_seed(afresh)
        except BaseException:
            self.close()
            raise

    def commit(self, writes: Writes) -> None:
        # After a local failure the same writes come again, and the log has them already.
        if self._logged is None or self._logged[0] is not writes:
            self._logged = writes, self._append(self._mark, writes)
        self._keep(*self._logged)
        self._logged = None

    def _append(self, mark: Mark, writes: Writes) -> Mark:
        place, entries = mark.place, []
        weight = max(
            sum(map(len, writes.values)) + 20 * (len(writes.keys) + len(writes.deletes)), _LEAST_WEIGHT
        )
        if place.cursor is None and place.written > _PASS_FLOOR + 1.5 * place.copied:
            start = {"pass_from": place.number + 1, "pass_offset": mark.offset}
            place = msgspec.structs.replace(place, **start, cursor=b"", copied=0, written=0)
        if place.cursor is not None:
            entries.append(self._slice(place, min(2 * weight, _MOST_SLICE)))
            place = entries[-1].place
        place = msgspec.structs.replace(place, number=place.number + 1, written=place.written + weight)
        offset = self._log.append([*map(msgspec.msgpack.encode, (*entries, Entry(place, writes)))])
        if place.whole_from != mark.place.whole_from:
            self._log.trim(place.pass_offset)
        return Mark(place, offset, 0)

    def _slice(self, place: Place, size: int) -> Entry:
        writes, cursor, copied = Writes(), None, 0
        for key, value in self.scan(place.cursor or b"", _END):
            if copied >= size:
                cursor = key
                break
            if key not in OWN_KEYS:
                writes.put(key, value)
                copied += len(key) + len(value)
        whole_from = place.pass_from if cursor is None else place.whole_from
        changes = {"cursor": cursor, "copied": place.copied + copied, "whole_from": whole_from}
        return Entry(msgspec.structs.replace(place, number=place.number + 1, **changes), writes)

    def _keep(self, writes: Writes, mark: Mark) -> None:
        _commit_marked(self, writes, mark)
        self._mark = mark

    def _follow_tail(self) -> bool:
        mark = read_mark(self)
        if mark is None or mark.commits != self.commits:
            return False
        with closing(_entries(self._log, mark.offset)) as entries:
            offset, entry = next(entries, (None, None))
            if entry is None or (offset, entry.place) != (mark.offset, mark.place):
                return False
            self._mark = mark
            for offset, entry in entries:
                if entry.place.lineage != mark.place.lineage:
                    return False
                self._keep(entry.writes, Mark(entry.place, offset, 0))
        return True

    def _rebuild_or_seed(self, afresh: bool) -> str:
        spare = self.folder.with_name(f"{self.folder.name}.rebuilding")
        try:
            logged, usable = _rebuild(spare, self._log)
            mark = read_mark(self)
            if has_own_work(self):
                if usable and not (mark and logged and mark.place == logged.place):
                    raise StoreError(
                        f"{self.folder} and the changelog {self._log.name} each hold work that the other "
                        "lacks. Move the folder away to keep the changelog's, or delete the topic to keep "
                        "the folder's"
                    )
            elif logged and logged.place.whole_from is None and not afresh:
                raise StoreError(
                    f"the changelog {self._log.name} is not whole: records were deleted from it, or the "
                    "process that was filling it stopped. Start that process; or delete the topic and start "
                    "the process with the newest state folder; or accept the loss with --start-afresh"
                )
            elif usable:
                self._replace_with(spare)
                return "the changelog"
            self._seed()
            return "the folder"
        finally:
            shutil.rmtree(spare, ignore_errors=True)

    def _replace_with(self, spare: Path) -> None:
        self.close()
        # Renames, so that a crash leaves a whole folder or none.
        old = spare.with_suffix(".old")
        shutil.rmtree(old, ignore_errors=True)
        self.folder.rename(old)
        spare.rename(self.folder)
        shutil.rmtree(old)
        super().__init__(self.folder)
        self._mark = msgspec.msgpack.decode(self.get(REPLICA_MARK) or b"", type=Mark)

    def _seed(self) -> None:
        """Begin the log again, with one whole pass."""
        place, offsets = Place(FORMAT, uuid.uuid4().hex), []
        while place.cursor is not None:
            entry = self._slice(place, _MOST_SLICE)
            place = entry.place
            offsets.append(self._log.append([msgspec.msgpack.encode(entry)]))
        self._keep(Writes(), Mark(place, offsets[-1], 0))
        self._log.trim(offsets[0])


def read_mark(store: Store) -> Mark | None:
    data = store.get(REPLICA_MARK)
    return msgspec.msgpack.decode(data, type=Mark) if data else None


def has_own_work(store: Store) -> bool:
    """Whether the store has read records while it had no changelog."""
    mark = read_mark(store)
    return store.get(POSITIONS) is not None and (mark is None or mark.commits != store.commits)


def _commit_marked(store: Store, writes: Writes, mark: Mark) -> None:
    mark.commits = store.commits + 1
    keys, values = [*writes.keys, REPLICA_MARK], [*writes.values, msgspec.msgpack.encode(mark)]
    Store.commit(store, Writes(keys, values, writes.deletes, writes.ranges))


def _rebuild(folder: Path, log: Log) -> tuple[Mark | None, bool]:
    """Replay the log into an empty folder. Gives its last mark, and whether it is a state worth having.

    The mark's `whole_from` is None if the log does not reach back to the start of a finished pass.
    """
    shutil.rmtree(folder, ignore_errors=True)
    mark, first = None, 0
    with closing(Store(folder, durable=False)) as store:
        for offset, entry in _entries(log, None):
            if mark is None or entry.place.lineage != mark.place.lineage:
                first = entry.place.number
                entry.writes.ranges += [(b"", _END)] * (mark is not None)
            mark = Mark(entry.place, offset, 0)
            _commit_marked(store, entry.writes, mark)
        if mark and first > (mark.place.whole_from or 0):
            return Mark(msgspec.structs.replace(mark.place, whole_from=None), mark.offset, 0), False
        store.flush()
        return mark, store.get(POSITIONS) is not None


class _Head(msgspec.Struct):
    place: dict[str, object]


def _entries(log: Log, offset: int | None) -> Generator[tuple[int, Entry], None, None]:
    last: Place | None = None
    for at, data in log.read(offset):
        try:
            if (written_as := msgspec.msgpack.decode(data, type=_Head).place.get("format")) != FORMAT:
                raise StoreError(
                    f"the changelog {log.name} has format {written_as}, and this version reads {FORMAT}: "
                    "upgrade conformal-monitor"
                )
            entry = msgspec.msgpack.decode(data, type=Entry)
        except msgspec.DecodeError as error:
            raise StoreError(f"the changelog {log.name} is damaged at offset {at}: {error}") from None
        if last and last.lineage == entry.place.lineage and entry.place.number != last.number + 1:
            raise StoreError(f"the changelog {log.name} is damaged: entries are missing before offset {at}")
        last = entry.place
        yield at, entry
