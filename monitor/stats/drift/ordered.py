"""The second pass: released labels, in prediction order."""

from monitor.records import Ints, Records
from monitor.stats.compiled import compiled, inner
from monitor.stats.draws import uniform
from monitor.stats.drift.coverage import Shortfall, dismiss, judge
from monitor.stats.drift.exact import LABEL_DRAW, bet_on_label, bet_on_lateness, restart, restart_lateness
from monitor.stats.drift.incident import DAY, describe
from monitor.stats.drift.shift import SAMPLE, arm, is_busy, miss_rate, observe, start_afresh
from monitor.stats.drift.signals import BROKEN, CLOSED, COVERAGE, NOTHING, OPENED, Signal, Signals, emit
from monitor.stats.drift.state import SEED_BITS, Held, Model, Release, Stream, Tables
from monitor.stats.drift.swings import FEATURES, RING
from monitor.stats.steps import NO_STREAM

# Labels that missed their turn come in arrival order, which is biased, so only so many of them count:
# more after a lateness alarm, when they are the evidence.
_STRAY_SHARE, _SUSPECT_SHARE, _STRAY_RUN = 0.02, 0.25, 5.0
_GRACE = 6.0  # hold-backs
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
        spoilt = _is_spoilt(row, release)
        if row.key & 1:
            model.released += 1
            if not (spoilt and release.lost) and _counts(model, whole, row, release):
                _examine_label(tables, row, release, signals)
        elif not spoilt:
            label = rows[min(index + 1, len(rows) - 1)]
            came = label.key == row.key + 1 and label.time == row.time and label.owner == row.owner
            late = not came or label.delay > release.hold_back
            if bet_on_lateness(model.lateness, late, row.time, whole.seed, row.key, whole.budget):
                # An outage does this too. Slower outcomes differ in that their scores move when they come.
                model.unconfirmed = True
                arm(whole.shift)
                whole.shift.armed_until = row.time + max(DAY, 10.0 * release.hold_back)


@inner
def _is_spoilt(row: Held, release: Release) -> bool:
    return release.spoilt_from <= row.time <= release.spoilt_until


@inner
def _follow_hold_back(stream: Stream, release: Release) -> None:
    """Scores that were selected by another hold-back are not exchangeable with those to come."""
    stream.hold_back = release.hold_back
    restart(stream.exact)


@inner
def _counts(model: Model, whole: Stream, row: Held, release: Release) -> bool:
    if not row.stray or row.delay <= release.hold_back:
        share = _SUSPECT_SHARE if row.time < whole.shift.armed_until else _STRAY_SHARE
        model.stray_credit = min(model.stray_credit + share, _STRAY_RUN)
    elif model.stray_credit >= 1.0:
        model.stray_credit -= 1.0
    else:
        return False
    return True


@inner
def _examine_label(tables: Tables, row: Held, release: Release, signals: Signals) -> None:
    whole, model = tables.streams[row.owner], tables.models[row.owner]
    model.unconfirmed &= not _test(whole, row, release)
    busy = is_busy(whole.shift)
    event = observe(whole.shift, row.score, row.residual, row.time, row.version)
    whole.era += busy and not is_busy(whole.shift)
    if event == OPENED and model.unconfirmed:
        model.unconfirmed = False
        whole.exact.alarms += 1
    if event:
        _name_moved(tables, _report_shift(whole, event, row.owner, release, signals))
    event = _judge(whole, row.adaptive, row, release)
    if event:
        _report_shortfall(whole.shortfall, event, row.owner, release, signals)
    if row.segment != NO_STREAM and tables.streams[row.segment].seed & SEED_BITS == row.segment_seed:
        _examine_segment(whole, tables.streams[row.segment], row, release, signals)


@inner
def _test(stream: Stream, row: Held, release: Release) -> bool:
    if row.delay > release.hold_back or _is_spoilt(row, release):
        return False
    draw = uniform(LABEL_DRAW, stream.seed, row.key, row.time)
    alarmed = bet_on_label(stream.exact, row.score, row.residual, row.time, draw, stream.budget)
    if alarmed:
        arm(stream.shift)
    return alarmed


@inner
def _judge(stream: Stream, adaptive: int, row: Held, release: Release) -> int:
    # Calibration learns in arrival order, so a rush of traffic or a pause in the labels misleads it for a
    # while even when nothing is wrong with the model.
    grace = 0.0 if stream.shift.armed_blocks else _GRACE * release.hold_back + 2.0 * release.pause
    return judge(stream.shortfall, row.served, adaptive, stream.shift.incident.active, row.time, grace)


@inner
def _examine_segment(whole: Stream, segment: Stream, row: Held, release: Release, signals: Signals) -> None:
    """A segment is tested always, but says nothing while the whole model has the same trouble."""
    if segment.hold_back != release.hold_back:
        _follow_hold_back(segment, release)
    _test(segment, row, release)
    _lean(whole, segment)
    if is_busy(whole.shift) or segment.era != whole.era:
        event = CLOSED if segment.shift.incident.active else NOTHING
        segment.era = whole.era
        start_afresh(segment.shift)
    else:
        event = observe(segment.shift, row.score, row.residual, row.time, row.version)
    if event:
        _report_shift(segment, event, row.segment, release, signals)
    if whole.shortfall.active:
        event = dismiss(segment.shortfall)
    else:
        event = _judge(segment, row.segment_adaptive, row, release)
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
