"""The second pass: released labels, in prediction order."""

from monitor.records import Ints, Records
from monitor.stats.compiled import compiled, inner
from monitor.stats.draws import uniform
from monitor.stats.drift.exact import LABEL_DRAW, bet_on_label, restart
from monitor.stats.drift.state import Held, Release, Stream
from monitor.stats.steps import NO_STREAM


@compiled
def examine(rows: Records[Held], releases: Records[Release], cursors: Ints, streams: Records[Stream]) -> None:
    for index in range(len(rows)):
        row = rows[index]
        while releases[cursors[row.owner]].watermark < row.time:
            cursors[row.owner] = releases[cursors[row.owner]].following
        release = releases[cursors[row.owner]]
        if row.key & 1:
            _label(streams[row.owner], row, release)
            if row.segment != NO_STREAM and streams[row.segment].seed & 0x7FFFFFFF == row.segment_seed:
                _label(streams[row.segment], row, release)


@inner
def _label(stream: Stream, row: Held, release: Release) -> None:
    if stream.hold_back != release.hold_back:
        stream.hold_back = release.hold_back
        restart(stream.exact)
    if row.delay <= release.hold_back:
        draw = uniform(LABEL_DRAW, stream.seed, row.key, row.time)
        bet_on_label(stream.exact, row.score, row.residual, row.time, draw, stream.budget)
