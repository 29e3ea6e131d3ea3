"""What passes between the engine's stages: the join makes steps, calibration gives each an outcome."""

from typing import Protocol

from monitor.records import Int8, Int32, record_dtype

ISSUE = 0  # a new prediction: stamp it with the thresholds in force
SCORE = 1  # its label is known: judge it against that stamp, then learn from it
LEARN = 2  # a row of a calibration file: learn from it, judge nothing
UNMATCHED = 3  # a label found no prediction, and waits for one
REJECTED = 4  # a record was refused

NO_STREAM = -1

# What a prediction needs of its label. A single class also serves as a set of one.
NEEDS_NUMBER, NEEDS_CLASS, NEEDS_SET, NEEDS_SCORE = 1, 2, 4, 8


class Step(Protocol):
    time: float  # the prediction's time; for UNMATCHED and REJECTED, the record's
    now: float  # the time of the event that caused this step
    key: int  # a hash of the prediction's identity: breaks ties and seeds draws
    ticket_at: int  # where the prediction's ticket starts in the batch's words
    label_time: float
    label: float  # the label as a number, or NaN
    token: int  # the label as a class
    score: float  # the label's ready-made score, or NaN
    tokens_at: int  # a label that is a set starts here in the batch's words, read as integers
    token_count: Int32  # -1 unless the label is a set
    event: Int32  # the batch's row that caused this step (for ISSUE and LEARN, the prediction), or -1
    stream: Int32  # the whole model's stream; NO_STREAM if an UNMATCHED or REJECTED record names none
    segment: Int32  # the segment's stream, or NO_STREAM
    version: Int32  # the model's versions, numbered from 1 as they appear; 0 for none
    source: Int32  # the number of the label source
    action: Int8
    deferred: bool  # a SCORE that was kept back until its cohort was mature


NOT_JUDGED, MISSED, COVERED = 0, 1, 2


class Outcome(Protocol):
    """How an ISSUE or SCORE step went for one stream, at the model's first target."""

    score: float  # SCORE: the label's nonconformity
    residual: float  # SCORE: label minus prediction, in the score's units; NaN where that has no meaning
    summary: float  # ISSUE: the prediction as one number, or NaN if it has none
    threshold: float  # the stamped threshold, comparable with `score`; NaN while warming
    lower: float  # the interval's ends; NaN for a set, an empty interval or while warming
    upper: float
    width: float  # the interval's width or the set's size, maybe infinite; NaN while warming
    frozen_width: float  # the same under the baseline's threshold
    adaptive: Int8  # SCORE: NOT_JUDGED, MISSED or COVERED
    frozen: Int8
    served: Int8


# Outcomes come as two arrays beside the steps: for `Step.stream`, and for `Step.segment` where there is one.
STEP = record_dtype(Step)
OUTCOME = record_dtype(Outcome)
