"""Copies of rejected records, with the reason in their headers.

They are stored with the batch that rejected them, and sent from the store on a thread of their own. So a
topic that cannot be written holds up nothing, and a crash loses none. Their room is limited, since a full
disk would stop the counting: once it is used, a slow topic sets the pace and a failing one gets no more.
"""

import itertools
import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple

import msgspec
from kafka import KafkaAdminClient, errors

from monitor.config.kafka import KafkaSettings
from monitor.errors import MonitorError
from monitor.events.batch import Fault
from monitor.events.message import Record, origin_of
from monitor.sources.kafka.clients import Refused, ensure_topic
from monitor.sources.kafka.outlet import Message, Outlet
from monitor.sources.kafka.waiting import Trouble
from monitor.state.codec import decode, encode
from monitor.state.store import Reader, Writes
from monitor.threads import in_thread

log = logging.getLogger(__name__)

_KEY = b"x"  # holds the backlog; each letter is under this and its number
_NOTES = ("reason", "message", "origin")
_MOST_LETTERS, _MOST_BYTES = 25_000, 2**25  # in one delivery: about what a batch can bring
_ROOM_BYTES = 2**28
_PATIENCE = 10.0  # for a delivery to make room
_RETRY_SECONDS = 2.0
_LETTER = msgspec.msgpack.Decoder(Message)


def create_dead_letter_topic(admin: KafkaAdminClient, kafka: KafkaSettings) -> None:
    """Fail at the start, and not at the first bad record."""
    topic = kafka.named(kafka.dead_letter_topic)
    try:
        ensure_topic(admin, topic, {})
    except errors.KafkaError as error:
        if not isinstance(error, errors.RetriableError):
            raise Refused(f"cannot use the dead-letter topic {topic}: {error}") from None


class _Backlog(NamedTuple):
    """Letters with consecutive numbers, and their size as stored."""

    first: int = 0
    end: int = 0
    size: int = 0

    @property
    def numbers(self) -> range:
        return range(self.first, self.end)


def stored_letters(store: Reader) -> range:
    return _stored(store).numbers


class DeadLetters:
    def __init__(self, store: Reader, kafka: KafkaSettings) -> None:
        self.kafka = kafka  # a reload may replace it at any time
        self._store, self._backlog = store, _stored(store)
        self._delivery: Future[_Backlog] | None = None
        self._outlet: tuple[KafkaSettings, Outlet] | None = None
        self._closed = threading.Event()
        self._failing, self._dropped = False, 0
        self._trouble = Trouble(
            log, "dead letters cannot be written, and wait in the state", "dead letters are written again"
        )
        self._overflow = Trouble(
            log, "too many dead letters wait, so new ones are dropped", "new dead letters are kept again"
        )

    @property
    def undelivered(self) -> int | None:
        """How many wait for a topic that refuses them. None if no topic is set."""
        return len(self._backlog.numbers) * self._failing if self.kafka.dead_letter_topic else None

    @property
    def due(self) -> bool:
        """A commit would move letters on, even that of an empty batch."""
        return self._delivery.done() if self._delivery else bool(self._backlog.numbers)

    def add_to(
        self, writes: Writes, records: Sequence[Record], faults: Mapping[int, tuple[str, Fault]]
    ) -> None:
        """Add a batch's letters to its commit, and remove those delivered. `records` go by row."""
        before, letters = self._backlog, _letters(records, faults) if records else {}
        if letters and self._full and self._delivery and not self._failing:
            wait([self._delivery], _PATIENCE)
        self._move_on(writes)
        if not self._full:
            self._overflow.clear()
        if not (self._full and self._failing):
            self._keep(writes, letters.values())
        elif letters:
            self._dropped += len(letters)
            self._overflow.report(dropped=self._dropped, origin=next(iter(letters)))
        if self._backlog != before:
            writes.put(_KEY, encode(self._backlog))

    def close(self) -> None:
        self._closed.set()
        if self._delivery:
            self._delivery.add_done_callback(lambda _: self._hang_up())
        else:
            self._hang_up()

    @property
    def _full(self) -> bool:
        return self._backlog.size >= _ROOM_BYTES

    def _move_on(self, writes: Writes) -> None:
        """Remove what a finished delivery took, and begin the next."""
        if self._delivery and self._delivery.done():
            gone, self._delivery = self._delivery.result(), None
            writes.deletes += map(_key, gone.numbers)
            self._backlog = _Backlog(gone.end, self._backlog.end, self._backlog.size - gone.size)
        if self._backlog.numbers and not self._delivery:
            letters, part = self._oldest()
            none = _Backlog(part.first, part.first)
            self._delivery = in_thread("dead-letters", lambda: part if self._deliver(letters) else none)

    def _keep(self, writes: Writes, letters: Iterable[Message]) -> None:
        first, end, size = self._backlog
        for data in map(encode, letters):
            writes.put(_key(end), data)
            end, size = end + 1, size + len(data)
        self._backlog = _Backlog(first, end, size)

    def _oldest(self) -> tuple[list[Message], _Backlog]:
        letters, size, first = [], 0, self._backlog.first
        for _, data in itertools.islice(
            self._store.scan(_key(first), _key(self._backlog.end)), _MOST_LETTERS
        ):
            letters.append(_LETTER.decode(data))
            if (size := size + len(data)) >= _MOST_BYTES:
                break
        return letters, _Backlog(first, first + len(letters), size)

    def _deliver(self, letters: list[Message]) -> bool:
        """Keeps trying until closed. Returns whether the letters need no longer be stored."""
        while not self._closed.is_set():
            kafka = self.kafka
            if not kafka.dead_letter_topic:
                log.warning("dead letters were dropped, as no topic is set", extra={"letters": len(letters)})
                self._failing = False
                return True
            try:
                _send(self._outlet_for(kafka), letters)
            except (errors.KafkaError, MonitorError) as error:
                self._failing = True
                self._trouble.report(topic=kafka.named(kafka.dead_letter_topic), cause=str(error))
                self._closed.wait(_RETRY_SECONDS)
            else:
                self._failing = False
                self._trouble.clear()
                return True
        return False

    def _outlet_for(self, kafka: KafkaSettings) -> Outlet:
        if self._outlet is None or self._outlet[0] is not kafka:
            self._hang_up()
            self._outlet = kafka, Outlet(kafka, kafka.named(kafka.dead_letter_topic), {})
        return self._outlet[1]

    def _hang_up(self) -> None:
        if self._outlet:
            self._outlet[1].close()


def _stored(store: Reader) -> _Backlog:
    return _Backlog(*decode(data)) if (data := store.get(_KEY)) else _Backlog()


def _key(number: int) -> bytes:
    return _KEY + number.to_bytes(8)


def _letters(records: Sequence[Record], faults: Mapping[int, tuple[str, Fault]]) -> dict[str, Message]:
    """By origin: one for each record, for its first rejected row."""
    letters: dict[str, Message] = {}
    for row, (reason, fault) in sorted(faults.items()):
        record = records[row]
        if (origin := origin_of(record)) in letters:
            continue
        # The producer takes neither a null header nor a record with no key and no value.
        key = b"" if record.key is None and record.value is None else record.key
        headers = [(name, value or b"") for name, value in record.headers]
        for name, text in zip(_NOTES, (reason, fault.message, origin), strict=True):
            headers.append((f"conformal.{name}", text.encode(errors="replace")))
        letters[origin] = Message(key, record.value, headers)
    return letters


def _send(outlet: Outlet, letters: Sequence[Message]) -> None:
    if too_large := outlet.deliver(letters):
        # The origin still leads to the record.
        notes = [letters[place].headers[-len(_NOTES) :] for place in too_large]
        outlet.deliver([Message(b"", None, [*each, ("conformal.omitted", b"too large")]) for each in notes])
