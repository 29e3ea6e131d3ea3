"""Room for streams in the shared arrays, and moving a stream's rows in and out of them."""

import math
from collections import defaultdict
from typing import Any, cast

import numpy as np

from monitor.records import Floats, Records, Row, grown, zeros
from monitor.stats.calibration import layout, tree, window
from monitor.stats.calibration.layout import State, Stream
from monitor.stats.calibration.pages import PAGE, pages_in_use
from monitor.stats.calibration.upkeep import fill_lane

# A stream apart from the shared arrays: its rows of each table, and its lanes' "queues" and "baselines".
Contents = dict[str, Any]

TABLES = {
    "lanes": layout.LANE,
    "tracks": layout.TRACK,
    "experts": layout.EXPERT,
    "tallies": layout.TALLY,
    "classes": layout.CLASS_TALLY,
    "history": layout.JUDGED,
}


def copied(rows: Records[Any]) -> Records[Any]:
    """As bytes, numpy copies whole rows; as records it goes field by field."""
    return cast("Records[Any]", np.frombuffer(bytearray(np.asarray(rows).tobytes()), rows.dtype))


def _overwrite(rows: Records[Row], source: Records[Row]) -> None:
    np.asarray(rows).view(np.uint8)[:] = np.asarray(source).view(np.uint8)


def row_counts(stream: Stream) -> dict[str, int]:
    lanes, targets = int(stream.lane_count), int(stream.targets)
    return {
        "lanes": lanes,
        "tracks": lanes * targets,
        "experts": lanes * targets * int(stream.experts),
        "tallies": targets,
        "classes": int(stream.class_room) * targets,
        "history": int(stream.span) * targets,
    }


class Memory:
    def __init__(self) -> None:
        tables = {name: zeros(dtype, 0) for name, dtype in TABLES.items()}
        self.state = State(
            streams=zeros(layout.STREAM, 0),
            pages=np.zeros(PAGE),
            class_scores=np.zeros(1),
            heap=np.zeros(1, np.int64),
            label_scores=np.zeros(1),
            **tables,
        )
        self._ends = dict.fromkeys(TABLES, 0)
        self._free: dict[tuple[str, int], list[int]] = defaultdict(list)
        self._places: dict[int, dict[str, slice]] = {}

    def rows(self, slot: int, table: str) -> Records[Any]:
        rows: Records[Any] = getattr(self.state, table)[self._places[slot][table]]
        return rows

    def reserve_pages(self, count: int) -> None:
        self._grow("pages", (pages_in_use(self.state.pages) + count) * PAGE)

    def reserve_scratch(self, classes: int) -> None:
        for name in ("class_scores", "heap", "label_scores"):
            self._grow(name, classes + 1)

    def put(self, slot: int, contents: Contents) -> None:
        """Give an empty slot these contents, whose tables have the sizes that their stream's row implies."""
        self._grow("streams", slot + 1)
        _overwrite(self.state.streams[slot : slot + 1], contents["stream"])
        stream = self.state.streams[slot]
        places = self._places[slot] = {}
        for table, count in row_counts(stream).items():
            start = self._take(table, count)
            places[table] = slice(start, start + count)
            setattr(stream, f"{table}_at", start)
            _overwrite(self.rows(slot, table), contents[table])
        self.reserve_scratch(stream.class_room)
        lanes = self.rows(slot, "lanes")
        lanes["learned"] -= lanes["labels"]  # they are about to be learned again
        for name in ("oldest", "newest", "entries", "labels", "ranked", "baseline", "members"):
            lanes[name] = 0
        for index, (queue, baseline) in enumerate(
            zip(contents["queues"], contents["baselines"], strict=True)
        ):
            self.reserve_pages((len(queue) + len(baseline)) // 6 + 32)
            fill_lane(self.state, slot, index, _full_queue(queue), _full_baseline(baseline))

    def get(self, slot: int) -> Contents:
        stream = self.state.streams[slot]
        contents: Contents = {table: copied(self.rows(slot, table)) for table in TABLES}
        contents["stream"] = copied(self.state.streams[slot : slot + 1])
        entries = [self._entries(stream, contents["lanes"], index) for index in range(stream.lane_count)]
        contents["queues"], contents["baselines"] = map(list, zip(*entries, strict=True))
        return contents

    def drop(self, slot: int) -> None:
        window.release(self.state.pages, self.rows(slot, "lanes"))
        for table, place in self._places.pop(slot).items():
            self._free[table, place.stop - place.start].append(place.start)

    def _entries(self, stream: Stream, lanes: Records[layout.Lane], index: int) -> tuple[Floats, Floats]:
        lane = lanes[index]
        width = window.FULL_ENTRY if stream.weighted or stream.max_age < math.inf else 1
        columns = tree.LOADED if lane.members else tree.WEIGHTED if stream.weighted else tree.PLAIN
        queue, words = np.empty(lane.entries * width), lane.baseline_labels * columns
        while True:  # twice for multi-label examples, which have more entries than labels
            baseline = np.empty(words)
            words = window.copy_out(self.state.pages, lanes, index, width, queue, baseline)
            if words == len(baseline):
                return queue.reshape(-1, width), baseline.reshape(-1, columns)

    def _take(self, table: str, count: int) -> int:
        if free := self._free[table, count]:
            return free.pop()
        self._ends[table] += count
        self._grow(table, self._ends[table])
        return self._ends[table] - count

    def _grow(self, name: str, count: int) -> None:
        array = getattr(self.state, name)
        if count > len(array):
            self.state = self.state._replace(**{name: grown(array, count)})


def _full_queue(queue: Floats) -> Floats:
    if queue.shape[1] == window.FULL_ENTRY:
        return np.array(queue)
    full = np.ones((len(queue), window.FULL_ENTRY))
    full[:, window.SCORE], full[:, window.TIME] = queue[:, 0], -math.inf
    return full


def _full_baseline(baseline: Floats) -> Floats:
    if baseline.shape[1] == tree.LOADED:
        return np.array(baseline)
    full = np.full((len(baseline), tree.LOADED), math.nan)
    full[:, 1], full[:, 2] = baseline[:, 1] if baseline.shape[1] == tree.WEIGHTED else 1.0, baseline[:, 0]
    return full
