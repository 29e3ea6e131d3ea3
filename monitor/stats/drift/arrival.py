"""The first pass: steps as they come. It watches predictions and the flow of records, and holds labels."""

import math

from monitor.records import Ints, Records
from monitor.stats.compiled import compiled, inner
from monitor.stats.draws import uniform
from monitor.stats.drift.bars import SIZE
from monitor.stats.drift.exact import PREDICTION_DRAW, bet_on_prediction
from monitor.stats.drift.faults import (
    Joining,
    Rejecting,
    check_join,
    check_record,
    count_prediction,
    count_unmatched,
)
from monitor.stats.drift.holding import note_label, note_prediction, overdue, place, present
from monitor.stats.drift.incident import advance, count_value, describe
from monitor.stats.drift.rhythm import beat, start
from monitor.stats.drift.shift import arm, observe
from monitor.stats.drift.signals import (
    CLOSED,
    INHERITED,
    OPENED,
    REJECTING,
    SHIFTED,
    UNJOINED,
    UNLABELLED,
    WIDENED,
    Signals,
    emit,
)
from monitor.stats.drift.state import SEED_BITS, Held, Model, Release, Stream, Tables
from monitor.stats.drift.swings import BLOCK
from monitor.stats.steps import ISSUE, LEARN, NO_STREAM, REJECTED, SCORE, UNMATCHED, Outcome, Step

_KEY_SHIFT = 12  # the timeline sorts by 53 bits of a key, and the last must put a label after its place
_OVERDUE = 50.0  # labels, before a silence is worth a page
_PLACE_BITS = 0b10  # every other prediction keeps a place, which is enough to tell how many labels are late


@compiled
def arrive(
    tables: Tables,
    steps: Records[Step],
    outcomes: Records[Outcome],
    segment_outcomes: Records[Outcome],
    held: Records[Held],
    releases: Records[Release],
    first_release: Ints,
    signals: Signals,
) -> tuple[int, int]:
    """Give the numbers of rows put in `held` and in `releases`."""
    common, rows, moves = tables.common[0], 0, 0
    for index in range(len(steps)):
        step, outcome = steps[index], outcomes[index]
        if step.action == LEARN:
            continue
        common.serial += 1
        serial, source = common.serial, tables.sources[max(step.source, 0)]
        if step.stream == NO_STREAM:
            _watch_unowned(common.rejecting, source, step, serial, signals)
            continue
        model = tables.models[step.stream]
        holding, row = model.holding, held[rows]
        watermark = holding.watermark
        row.time, row.owner, row.key = place(holding, step.time), step.stream, step.key >> _KEY_SHIFT & ~1
        if step.action == ISSUE:
            rows += step.key & _PLACE_BITS == 0
            _watch_prediction(model, tables.streams[step.stream], step, outcome, serial, signals)
        elif step.action == SCORE:
            # A cohort is complete when it is scored, so its labels need no holding back.
            label_time = step.time if step.deferred else step.label_time
            if not math.isnan(outcome.score):
                row.key, row.delay, row.stray = row.key | 1, label_time - step.time, step.time <= watermark
                _fill(row, step, outcome, segment_outcomes[index], tables.streams)
                rows += 1
                model.held += 1
            _watch_label(model, step, label_time, serial, signals)
        _watch_flow(common.rejecting, source, model, step, serial, signals)
        if holding.watermark > watermark:
            release = releases[moves]
            release.watermark, release.hold_back = holding.watermark, holding.hold_back
            release.now, release.serial, release.owner = present(holding), serial, step.stream
            release.spoilt_from, release.spoilt_until = holding.spoilt_from, holding.spoilt_until
            release.lost, release.pause = holding.lost, holding.pause.length
            moves += 1
    for index in range(moves - 1, -1, -1):
        release = releases[index]
        release.following, first_release[release.owner] = first_release[release.owner], index
    return rows, moves


@inner
def _fill(row: Held, step: Step, outcome: Outcome, in_segment: Outcome, streams: Records[Stream]) -> None:
    row.score, row.residual, row.version = outcome.score, outcome.residual, step.version
    row.served, row.adaptive = outcome.served, outcome.adaptive
    row.segment = step.segment
    if step.segment != NO_STREAM:
        row.segment_seed = streams[step.segment].seed & SEED_BITS
        row.segment_adaptive = in_segment.adaptive


@inner
def _watch_prediction(
    model: Model, stream: Stream, step: Step, outcome: Outcome, serial: int, signals: Signals
) -> None:
    holding = model.holding
    note_prediction(holding, step.time)
    time = holding.predictions.time
    if holding.predictions.ticks <= 3:
        start(model.prediction_rhythm, time, 0.0)
        return
    beat(model.prediction_rhythm, time)
    if math.isfinite(outcome.summary):
        draw = uniform(PREDICTION_DRAW, stream.seed, step.key, step.time)
        shift = model.prediction_shift
        if bet_on_prediction(model.predictions, outcome.summary, time, draw, stream.budget):
            arm(shift)
        event = observe(shift, outcome.summary, outcome.summary, time, step.version)
        if event:
            describe(shift.incident, emit(signals, SHIFTED, event, step.stream, serial, present(holding)))
    if math.isfinite(outcome.width):
        model.width_sum += outcome.width
        if count_value(model.widths, time, step.version):
            event = _close_widths(model, time)
            if event:
                describe(model.widths, emit(signals, WIDENED, event, step.stream, serial, present(holding)))


@inner
def _close_widths(model: Model, time: float) -> int:
    widths, swings = model.widths, model.widths.swings
    if model.width_sum <= 0.0:
        widths.count = 0  # nothing but points and empty sets: no ratio can be taken of that
        return 0
    swings.sums[SIZE], model.width_sum = BLOCK * math.log(model.width_sum / BLOCK), 0.0
    event = advance(widths, time, 1.0)
    if widths.settled:
        widths.settled, swings.anchored = False, 0.0
    return event


@inner
def _check_silence(model: Model, unmatched: int, stream: int, serial: int, signals: Signals) -> None:
    holding, predictions = model.holding, model.prediction_rhythm
    if holding.labels.ticks:
        # A gap in the predictions comes back one label delay later as a gap in the labels.
        gap = max(predictions.longest, predictions.longest_before, predictions.odd)
        patience = model.label_rhythm.patience + min(
            gap, holding.deadline if model.defaults else holding.hold_back
        )
    else:
        patience = 1.5 * holding.deadline
    silence = holding.predictions.time - holding.quiet_since
    if silence > patience and overdue(holding) >= max(_OVERDUE, 2.0 * unmatched):
        model.unlabelled = True
        signal = emit(signals, UNLABELLED, OPENED, stream, serial, present(holding))
        signal.changed, signal.value, signal.count = holding.quiet_since, silence, holding.unlabelled
        signal.usual = patience if holding.labels.ticks else math.nan


@inner
def _watch_label(model: Model, step: Step, label_time: float, serial: int, signals: Signals) -> None:
    holding = model.holding
    note_label(holding, step.time, label_time)
    now = present(holding)
    if holding.labels.ticks <= 3:
        start(model.label_rhythm, now, now - holding.began)
    beat(model.label_rhythm, now)
    if model.unlabelled:
        model.unlabelled = False
        emit(signals, UNLABELLED, CLOSED, step.stream, serial, now)


@inner
def _watch_unowned(unowned: Rejecting, source: Joining, step: Step, serial: int, signals: Signals) -> None:
    _watch_record(unowned, step.action == REJECTED, NO_STREAM, serial, step.now, signals)
    if step.action == UNMATCHED:
        count_unmatched(source)
        _watch_join(source, NO_STREAM, step.source, serial, step.now, signals)


@inner
def _watch_flow(
    unowned: Rejecting, source: Joining, model: Model, step: Step, serial: int, signals: Signals
) -> None:
    holding, joining = model.holding, model.joining
    now = present(holding) if holding.predictions.ticks else step.now
    _watch_record(unowned, False, NO_STREAM, serial, now, signals)
    _watch_record(model.rejecting, step.action == REJECTED, step.stream, serial, now, signals)
    if step.action == ISSUE:
        if model.source != step.source or not model.joined:
            model.source, model.joined = step.source, serial
            if source.active:
                _signal_join(source, INHERITED, NO_STREAM, step.source, serial, now, signals)
        delay = holding.hold_back if holding.fixed else 0.0
        count_prediction(joining, now, delay, holding.deadline)
        count_prediction(source, now, delay, holding.deadline)
        if model.defaults and not holding.labels.ticks:
            joining.unmatched = source.unmatched = 0  # its matches do not show yet
        # Where labels come and do not match, JoinFailing is the better word.
        if holding.unlabelled >= _OVERDUE and not (model.unlabelled or joining.active or source.active):
            _check_silence(model, joining.unmatched + source.unmatched, step.stream, serial, signals)
    elif step.action == SCORE:
        matched = not (step.deferred and step.label_time == step.time + holding.deadline)
        joining.matched += matched
        source.matched += matched
    elif step.action == UNMATCHED:
        count_unmatched(joining)
    _watch_join(joining, step.stream, step.source, serial, now, signals)
    _watch_join(source, NO_STREAM, step.source, serial, now, signals)


@inner
def _watch_join(
    joining: Joining, stream: int, source: int, serial: int, now: float, signals: Signals
) -> None:
    event = check_join(joining, now)
    if event:
        _signal_join(joining, event, stream, source, serial, now, signals)


@inner
def _signal_join(
    joining: Joining, event: int, stream: int, source: int, serial: int, now: float, signals: Signals
) -> None:
    signal = emit(signals, UNJOINED, event, stream, serial, now)
    signal.source, signal.count = source, joining.matched + joining.unmatched
    signal.value, signal.usual = joining.matched / max(signal.count, 1.0), joining.rounds > 0
    signal.paging = joining.paging


@inner
def _watch_record(
    rejecting: Rejecting, rejected: bool, stream: int, serial: int, now: float, signals: Signals
) -> None:
    event = check_record(rejecting, rejected)
    if event:
        signal = emit(signals, REJECTING, event, stream, serial, now)
        signal.value, signal.count = rejecting.rejected / rejecting.records, rejecting.records
