"""Copies of rejected records, with the reason in their headers."""

from collections.abc import Mapping, Sequence

from monitor.events.batch import Fault
from monitor.events.decoder import Record
from monitor.sources.kafka.outlet import Message, Outlet


def send_dead_letters(
    outlet: Outlet, records: Sequence[Record], faults: Mapping[int, tuple[str, Fault]]
) -> None:
    """One letter a record, for its first rejected row. `records` has each row's record."""
    letters: dict[str, tuple[Record, list[tuple[str, bytes]]]] = {}
    for row, (reason, fault) in sorted(faults.items()):
        record = records[row]
        origin = f"{record.topic}[{record.partition}]@{record.offset}"
        notes = {"reason": reason, "message": fault.message, "origin": origin}
        headers = [(f"conformal.{name}", text.encode(errors="replace")) for name, text in notes.items()]
        letters.setdefault(origin, (record, headers))
    ordered = list(letters.values())
    too_large = outlet.deliver([_copy(record, headers) for record, headers in ordered])
    if too_large:
        # The origin still leads to the record.
        omitted = ("conformal.omitted", b"too large")
        outlet.deliver([Message(b"", None, [*ordered[place][1], omitted]) for place in too_large])


def _copy(record: Record, notes: list[tuple[str, bytes]]) -> Message:
    # The producer takes neither a null header nor a record with no key and no value.
    key = b"" if record.key is None and record.value is None else record.key
    return Message(key, record.value, [(name, value or b"") for name, value in record.headers] + notes)
