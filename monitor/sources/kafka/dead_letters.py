"""Copies of rejected records, with the reason in their headers.

They are stored with the batch that rejected them, and sent from the store on a thread of their own. So a
topic that cannot be written holds up nothing, and a crash loses none.
"""

import itertools
import logging
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future

import msgspec
from kafka import KafkaAdminClient, errors

from monitor.config.kafka import KafkaSettings
from monitor.errors import MonitorError
from monitor.events.batch import Fault
from monitor.events.decoder import Record
from monitor.sources.kafka.clients import Refused, ensure_topic
from monitor.sources.kafka.outlet import Message, Outlet
from monitor.sources.kafka.waiting import Trouble
from monitor.state.codec import decode, encode
from monitor.state.store import Reader, Writes
from monitor.threads import in_thread

log = logging.getLogger(__name__)

_KEY = b"x"  # holds the range of the letters' numbers; each letter is under this and its number
_NOTES = ("reason", "message", "origin")
_MOST_LETTERS, _MOST_BYTES = 25_000, 2**24  # in one delivery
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


def stored_letters(store: Reader) -> range:
    return range(*decode(data)) if (data := store.get(_KEY)) else range(0)


class DeadLetters:
    def __init__(self, store: Reader, kafka: KafkaSettings) -> None:
        self.kafka = kafka  # a reload may replace it at any time
        self._store, self._stored = store, stored_letters(store)
        self._delivery: Future[int] | None = None
        self._outlet: tuple[KafkaSettings, Outlet] | None = None
        self._closed = threading.Event()
        self._failing = False
        self._trouble = Trouble(
            log, "dead letters cannot be written, and wait in the state", "dead letters are written again"
        )

    @property
    def undelivered(self) -> int | None:
        """How many wait for a topic that refuses them. None if no topic is set."""
        return len(self._stored) * self._failing if self.kafka.dead_letter_topic else None

    @property
    def due(self) -> bool:
        """A commit would move letters on, even that of an empty batch."""
        return self._delivery.done() if self._delivery else bool(self._stored)

    def add_to(
        self, writes: Writes, records: Sequence[Record], faults: Mapping[int, tuple[str, Fault]]
    ) -> None:
        """Add a batch's letters to its commit, and remove those delivered. `records` go by row."""
        before = self._stored
        if self._delivery and self._delivery.done():
            delivered, self._delivery = self._delivery.result(), None
            writes.deletes += map(_key, before[:delivered])
            self._stored = before[delivered:]
        if self._stored and not self._delivery:
            letters = self._oldest()
            self._delivery = in_thread("dead-letters", lambda: self._deliver(letters))
        for letter in _letters(records, faults) if records else ():
            writes.put(_key(self._stored.stop), encode(letter))
            self._stored = range(self._stored.start, self._stored.stop + 1)
        if self._stored is not before:
            writes.put(_KEY, encode((self._stored.start, self._stored.stop)))

    def close(self) -> None:
        self._closed.set()
        if self._delivery:
            self._delivery.add_done_callback(lambda _: self._hang_up())
        else:
            self._hang_up()

    def _oldest(self) -> list[Message]:
        letters, size = [], 0
        found = self._store.scan(_key(self._stored.start), _key(self._stored.stop))
        for _, data in itertools.islice(found, _MOST_LETTERS):
            letters.append(_LETTER.decode(data))
            if (size := size + len(data)) >= _MOST_BYTES:
                break
        return letters

    def _deliver(self, letters: list[Message]) -> int:
        """Keeps trying. Returns how many of the letters need no longer be stored."""
        while not self._closed.is_set():
            kafka = self.kafka
            if not kafka.dead_letter_topic:
                log.warning("dead letters were dropped, as no topic is set", extra={"letters": len(letters)})
                self._failing = False
                return len(letters)
            try:
                _send(self._outlet_for(kafka), letters)
            except (errors.KafkaError, MonitorError) as error:
                self._failing = True
                self._trouble.report(topic=kafka.named(kafka.dead_letter_topic), cause=str(error))
                self._closed.wait(_RETRY_SECONDS)
            else:
                self._failing = False
                self._trouble.clear()
                return len(letters)
        return 0

    def _outlet_for(self, kafka: KafkaSettings) -> Outlet:
        if self._outlet is None or self._outlet[0] is not kafka:
            self._hang_up()
            self._outlet = kafka, Outlet(kafka, kafka.named(kafka.dead_letter_topic), {})
        return self._outlet[1]

    def _hang_up(self) -> None:
        if self._outlet:
            self._outlet[1].close()


def _key(number: int) -> bytes:
    return _KEY + number.to_bytes(8)


def _letters(records: Sequence[Record], faults: Mapping[int, tuple[str, Fault]]) -> list[Message]:
    """One for each record, for its first rejected row."""
    letters: dict[str, Message] = {}
    for row, (reason, fault) in sorted(faults.items()):
        record = records[row]
        origin = f"{record.topic}[{record.partition}]@{record.offset}"
        # The producer takes neither a null header nor a record with no key and no value.
        key = b"" if record.key is None and record.value is None else record.key
        headers = [(name, value or b"") for name, value in record.headers]
        for name, text in zip(_NOTES, (reason, fault.message, origin), strict=True):
            headers.append((f"conformal.{name}", text.encode(errors="replace")))
        letters.setdefault(origin, Message(key, record.value, headers))
    return list(letters.values())


def _send(outlet: Outlet, letters: Sequence[Message]) -> None:
    if too_large := outlet.deliver(letters):
        # The origin still leads to the record.
        notes = [letters[place].headers[-len(_NOTES) :] for place in too_large]
        outlet.deliver([Message(b"", None, [*each, ("conformal.omitted", b"too large")]) for each in notes])
