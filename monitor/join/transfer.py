"""Copy one model's rows out of a store, renumbered for another join."""

from collections.abc import Iterator, Mapping

import numpy as np

from monitor.join.keys import KEY, PREFIX
from monitor.join.rows import ANY_MODEL, COUNTED, ROW, STORED_WORDS, WAITING, Party
from monitor.records import Ints, Records
from monitor.state.store import Reader, after


def rows_for(
    store: Reader,
    parties: Records[Party],
    model: int,
    new_model: int,
    new_source: int,
    segments: Mapping[int, int],
) -> Iterator[tuple[int, int, Ints, set[tuple[float, int]]]]:
    """For each id: its two key words, its rows in stored form, and the time and owner of their timers.

    Labels that may yet be this model's are copied as already counted, since they stay counted here.
    """
    source, seed, cutoffs = int(parties[model].source), int(parties[model].seed), parties["cutoff"].tolist()
    in_source = (parties["source"] == source) | (np.arange(len(parties)) == source)
    spare = np.zeros(ROW.itemsize // 8, np.int64)
    row = spare.view(ROW)
    fields = row[["since", "scope", "owner", "segment", "word_count", "state"]]
    for key, value in store.scan(PREFIX, after(PREFIX)):
        words, kept, timers, at = np.frombuffer(bytearray(value), np.int64), [], set(), 0
        while at < len(words):
            spare[:STORED_WORDS] = words[at : at + STORED_WORDS]
            since, scope, owner, segment, word_count, state = fields.item()
            whole, at = words[at : at + STORED_WORDS + word_count], at + STORED_WORDS + word_count
            if since <= cutoffs[owner]:
                continue
            if owner == model:
                row["owner"], row["segment"] = new_model, segments.get(segment, 0)
            elif state in (WAITING, COUNTED) and in_source[owner] and scope in (ANY_MODEL, seed):
                row["owner"], row["state"] = new_source, COUNTED
            else:
                continue
            whole[:STORED_WORDS] = spare[:STORED_WORDS]
            kept.append(whole)
            timers.add((since, row["owner"].item()))
        if kept:
            _, low, high = np.frombuffer(key, KEY).item()
            yield low, high, np.concatenate(kept), timers
