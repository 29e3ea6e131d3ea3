"""The first pass: steps as they come. It holds labels back, and says when they are released."""

import math

from monitor.records import Ints, Records
from monitor.stats.compiled import compiled, inner
from monitor.stats.draws import uniform
from monitor.stats.drift.exact import PREDICTION_DRAW, bet_on_prediction
from monitor.stats.drift.holding import note_label, note_prediction, place
from monitor.stats.drift.state import Held, Model, Release, Stream
from monitor.stats.steps import ISSUE, NO_STREAM, NOT_JUDGED, SCORE, Outcome, Step


@compiled
def arrive(
    steps: Records[Step],
    outcomes: Records[Outcome],
    segment_outcomes: Records[Outcome],
    streams: Records[Stream],
    models: Records[Model],
    held: Records[Held],
    releases: Records[Release],
    first_release: Ints,
) -> tuple[int, int]:
    rows = moves = 0
    for index in range(len(steps)):
        step, outcome = steps[index], outcomes[index]
        if step.action != ISSUE and step.action != SCORE:
            continue
        model, stream = models[step.stream], streams[step.stream]
        holding = model.holding
        watermark = holding.watermark
        row = held[rows]
        row.time, row.owner = place(holding, step.time), step.stream
        if step.action == ISSUE:
            row.key = step.key & ~1
            rows += step.key & 6 == 0
            note_prediction(holding, step.time)
            if not math.isnan(outcome.summary):
                draw = uniform(PREDICTION_DRAW, stream.seed, step.key, step.time)
                bet_on_prediction(
                    model.predictions, outcome.summary, holding.predictions.time, draw, stream.budget
                )
        else:
            label_time = step.time if step.deferred else step.label_time
            row.key, row.delay, row.stray = step.key | 1, label_time - step.time, step.time <= watermark
            _fill(row, step, outcome, segment_outcomes[index], streams)
            rows += not math.isnan(outcome.score)
            note_label(holding, step.time, label_time)
        if holding.watermark > watermark:
            release = releases[moves]
            release.watermark, release.hold_back = holding.watermark, holding.hold_back
            release.now, release.step, release.owner = step.now, index, step.stream
            moves += 1
    for index in range(moves - 1, -1, -1):
        release = releases[index]
        release.following, first_release[release.owner] = first_release[release.owner], index
    return rows, moves


@inner
def _fill(row: Held, step: Step, outcome: Outcome, in_segment: Outcome, streams: Records[Stream]) -> None:
    row.score, row.residual, row.version = outcome.score, outcome.residual, step.version
    row.served = outcome.served != NOT_JUDGED
    row.verdict = outcome.served if row.served else outcome.adaptive
    row.segment, row.segment_seed, row.segment_verdict = step.segment, 0, NOT_JUDGED
    if step.segment != NO_STREAM:
        row.segment_seed = streams[step.segment].seed & 0x7FFFFFFF
        row.segment_verdict = outcome.served if row.served else in_segment.adaptive
