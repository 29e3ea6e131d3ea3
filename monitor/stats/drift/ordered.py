"""The second pass: released labels, in prediction order."""

from monitor.records import Ints, Records
from monitor.stats.compiled import compiled, inner
from monitor.stats.draws import uniform
from monitor.stats.drift.bars import LABELS, SEGMENT_LABELS
from monitor.stats.drift.coverage import Shortfall, dismiss, judge
from monitor.stats.drift.exact import LABEL_DRAW, bet_on_label, bet_on_lateness, restart, restart_lateness
from monitor.stats.drift.incident import DAY, describe
from monitor.stats.drift.shift import SAMPLE, arm, is_busy, miss_rate, observe, start_afresh
from monitor.stats.drift.signals import BROKEN, CLOSED, COVERAGE, OPENED, Signal, Signals, emit
from monitor.stats.drift.state import SEED_BITS, Held, Model, Release, Stream, Tables
from monitor.stats.drift.swings import FEATURES, RING
from monitor.stats.steps import MISSED, NO_STREAM, NOT_JUDGED

# Labels that missed their turn come in arrival order, which is biased, so only so many of them count.
_STRAY_SHARE, _STRAY_RUN = 0.03, 5.0
_LEAN_MEMORY, _POISE_MEMORY = 32.0, 2000.0
_MOVED = 0.3  # the least lean of a segment that is named


@compiled
def examine(
    tables: Tables, rows: Records[Held], releases: Records[Release], cursors: Ints, signals: Signals
) -> None:
    """`cursors` holds each model's first release that may cover its next row."""
    for index in range(len(rows)):
        row = rows[index]
        while releases[cursors[row.owner]].watermark < row.time:
            cursors[row.owner] = releases[cursors[row.owner]].following
        release = releases[cursors[row.owner]]
        model, whole = tables.models[row.owner], tables.streams[row.owner]
        if whole.hold_back != release.hold_back:
            restart_lateness(model.lateness)
            _follow_hold_back(whole, release)
        if row.key & 1:
            model.released += 1
            if _counts(model, row, release):
                _examine_label(tables, row, release, signals)
        else:
            label = rows[min(index + 1, len(rows) - 1)]
            came = label.key == row.key + 1 and label.time == row.time and label.owner == row.owner
            late = not came or label.delay > release.hold_back
            if bet_on_lateness(model.lateness, late, row.time, whole.seed, row.key, whole.budget):
                # An outage does this too. Slower outcomes differ in that their scores move when they come.
                model.unconfirmed = True
                whole.shift.armed_until = row.time + max(DAY, 10.0 * release.hold_back)


@inner
def _follow_hold_back(stream: Stream, release: Release) -> None:
    """Scores that were selected by another hold-back are not exchangeable with those to come."""
    stream.hold_back = release.hold_back
    restart(stream.exact)


@inner
def _counts(model: Model, row: Held, release: Release) -> bool:
    if not row.stray or row.delay <= release.hold_back:
        model.stray_credit = min(model.stray_credit + _STRAY_SHARE, _STRAY_RUN)
    elif model.stray_credit >= 1.0:
        model.stray_credit -= 1.0
    else:
        return False
    return True


@inner
def _examine_label(tables: Tables, row: Held, release: Release, signals: Signals) -> None:
    whole, model = tables.streams[row.owner], tables.models[row.owner]
    _test(whole, row, release)
    busy = is_busy(whole.shift)
    event = observe(whole.shift, LABELS, row.score, row.residual, row.time, row.version)
    whole.era += busy and not is_busy(whole.shift)
    if event == OPENED and model.unconfirmed and not whole.shift.armed_blocks:
        model.unconfirmed = False
        whole.exact.alarms += 1
    if event:
        _name_moved(tables, _report_shift(whole, event, row.owner, release, signals))
    if row.verdict != NOT_JUDGED:
        event = judge(whole.shortfall, row.verdict == MISSED, row.served, row.time)
        if event:
            _report_shortfall(whole.shortfall, event, row.owner, release, signals)
    if row.segment != NO_STREAM and tables.streams[row.segment].seed & SEED_BITS == row.segment_seed:
        _examine_segment(whole, tables.streams[row.segment], row, release, signals)


@inner
def _test(stream: Stream, row: Held, release: Release) -> None:
    if row.delay <= release.hold_back:
        draw = uniform(LABEL_DRAW, stream.seed, row.key, row.time)
        if bet_on_label(stream.exact, row.score, row.residual, row.time, draw, stream.budget):
            arm(stream.shift)


@inner
def _examine_segment(whole: Stream, segment: Stream, row: Held, release: Release, signals: Signals) -> None:
    """A segment is tested always, but says nothing while the whole model has the same trouble."""
    if segment.hold_back != release.hold_back:
        _follow_hold_back(segment, release)
    _test(segment, row, release)
    _lean(whole, segment)
    if is_busy(whole.shift) or segment.era != whole.era:
        event = CLOSED if segment.shift.incident.active else 0
        segment.era = whole.era
        start_afresh(segment.shift)
    else:
        event = observe(segment.shift, SEGMENT_LABELS, row.score, row.residual, row.time, row.version)
    if event:
        _report_shift(segment, event, row.segment, release, signals)
    event = 0
    if whole.shortfall.active:
        event = dismiss(segment.shortfall)
    elif row.segment_verdict != NOT_JUDGED:
        event = judge(segment.shortfall, row.segment_verdict == MISSED, row.served, row.time)
    if event:
        _report_shortfall(segment.shortfall, event, row.segment, release, signals)


@inner
def _lean(whole: Stream, segment: Stream) -> None:
    if whole.shift.seen <= SAMPLE or segment.era != whole.era:
        segment.led = 0
        return
    segment.led += 1
    quick, slow = 1.0 / min(segment.led, _LEAN_MEMORY), 1.0 / min(segment.led, _POISE_MEMORY)
    slow *= segment.led == 1 or not is_busy(whole.shift)
    for feature in range(FEATURES):
        value = whole.shift.features[feature]
        segment.lean[feature] += (value - segment.lean[feature]) * quick
        segment.poise[feature] += (value - segment.poise[feature]) * slow


@inner
def _name_moved(tables: Tables, signal: Signal) -> None:
    first = second = third = _MOVED
    for slot in range(len(tables.parents)):
        if tables.parents[slot] != signal.stream or tables.streams[slot].led < _LEAN_MEMORY:
            continue
        segment = tables.streams[slot]
        lean = (segment.lean[signal.feature] - segment.poise[signal.feature]) * (2 * signal.upward - 1)
        if lean > third:
            third, signal.third_moved = lean, slot
        if third > second:
            second, third = third, second
            signal.second_moved, signal.third_moved = signal.third_moved, signal.second_moved
        if second > first:
            first, second = second, first
            signal.first_moved, signal.second_moved = signal.second_moved, signal.first_moved
    # Beside one that moved far, a small lean is chance.
    if third < first / 2.0:
        signal.third_moved = NO_STREAM
    if second < first / 2.0:
        signal.second_moved = NO_STREAM


@inner
def _report_shift(stream: Stream, event: int, slot: int, release: Release, signals: Signals) -> Signal:
    signal = emit(signals, BROKEN, event, slot, release.serial, release.now)
    describe(stream.shift.incident, signal)
    signal.value, signal.usual = 1.0 - miss_rate(stream.shift, RING), stream.shift.target
    return signal


@inner
def _report_shortfall(
    shortfall: Shortfall, event: int, slot: int, release: Release, signals: Signals
) -> None:
    signal = emit(signals, COVERAGE, event, slot, release.serial, release.now)
    signal.changed, signal.served, signal.count = (
        shortfall.changed,
        shortfall.served > 0,
        shortfall.shown_labels,
    )
    signal.value, signal.usual = 1.0 - shortfall.shown_rate, shortfall.target
