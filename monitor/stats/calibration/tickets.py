"""What is kept of a prediction until its label comes, as float64 words.

    header    the format, which parts follow, and the signatures of the streams that stamped it
    numbers   those that the prediction has: value, spread, band, weight, served interval
    counts    the number of classes, the draw, the served set's size
    lists     the probabilities, the classes' numbers unless they are 0, 1, 2, ..., the served set's tokens
    stamps    the model's, then the segment's

All but the stamps can be read under any settings. A stamp is the prediction's number in its stream, each
target's set sizes, then for each lane its count of labels and each target's thresholds and notes.
"""

import math
from typing import NamedTuple

from monitor.records import Floats
from monitor.stats.calibration.controllers import NOTES
from monitor.stats.calibration.layout import FIRST_SET_SCORE, SIGNED, Stream
from monitor.stats.calibration.scores import Point
from monitor.stats.compiled import inner

_FORMAT = 1
_VALUE, _SPREAD, _BAND, _WEIGHT, _SERVED, _CLASSES, _NUMBERED, _SERVED_SET = (8 << bit for bit in range(8))
SIGNATURE_BITS = 20
_SIGNATURES_AT = 12
BORROWED = -1.0  # in place of a lane's count of labels: the thresholds are the model's
UNLISTED = -1  # in place of a class's position or number


class Prediction(NamedTuple):
    """An absent number is NaN."""

    point: Point
    weight: float
    served_lower: float
    served_upper: float
    classes: int
    numbered: bool  # its classes are not the model's first ones, in order
    served_count: int  # -1 where there is no served set
    draw: float


class Ticket(NamedTuple):
    prediction: Prediction
    probabilities_at: int  # the classes' numbers follow them, then the served set's tokens
    stamps_at: int
    signature: int
    segment_signature: int


@inner
def served_at(ticket: Ticket) -> int:
    return ticket.stamps_at - ticket.prediction.served_count


@inner
def class_number(ticket: Ticket, words: Floats, position: int) -> int:
    if ticket.prediction.numbered:
        return int(words[ticket.probabilities_at + ticket.prediction.classes + position])
    return position


@inner
def class_position(ticket: Ticket, words: Floats, number: int) -> int:
    classes = ticket.prediction.classes
    if not ticket.prediction.numbered:
        return number if number < classes else UNLISTED
    for position in range(classes):
        if class_number(ticket, words, position) == number:
            return position
    return UNLISTED


@inner
def has_class_lanes(stream: Stream) -> bool:
    return stream.per_class and stream.score >= FIRST_SET_SCORE


@inner
def stamped_lanes(stream: Stream, classes: int) -> int:
    return classes if has_class_lanes(stream) else 2 if stream.score == SIGNED else 1


@inner
def lane_offset(stream: Stream, slot: int) -> int:
    """Where a lane's part starts in a stamp."""
    sizes = 2 * stream.targets if stream.score >= FIRST_SET_SCORE else 0
    return 1 + sizes + slot * (1 + stream.targets * (NOTES + stream.notes))


@inner
def track_offset(stream: Stream, slot: int, target: int) -> int:
    return lane_offset(stream, slot) + 1 + target * (NOTES + stream.notes)


@inner
def stamp_size(stream: Stream, classes: int) -> int:
    return lane_offset(stream, stamped_lanes(stream, classes))


@inner
def _parts(prediction: Prediction) -> int:
    point = prediction.point
    return (
        _VALUE * (not math.isnan(point.value))
        + _SPREAD * (not math.isnan(point.spread))
        + _BAND * (not (math.isnan(point.lower) or math.isnan(point.upper)))
        + _WEIGHT * (not math.isnan(prediction.weight))
        + _SERVED * (not (math.isnan(prediction.served_lower) or math.isnan(prediction.served_upper)))
        + _CLASSES * (prediction.classes > 0)
        + _NUMBERED * prediction.numbered
        + _SERVED_SET * (prediction.served_count >= 0)
    )


# The part to which each of the leading words belongs.
_WORD_PARTS = (_VALUE, _SPREAD, _BAND, _BAND, _WEIGHT, _SERVED, _SERVED, _CLASSES, _CLASSES, _SERVED_SET)


@inner
def _lists_size(prediction: Prediction) -> int:
    return prediction.classes * (1 + prediction.numbered) + max(0, prediction.served_count)


@inner
def size_before_stamps(prediction: Prediction) -> int:
    parts, size = _parts(prediction), 1
    for part in _WORD_PARTS:
        size += (parts & part) != 0
    return size + _lists_size(prediction)


@inner
def _put(words: Floats, at: int, present: int, value: float) -> int:
    if present:
        words[at] = value
        return at + 1
    return at


@inner
def _get(words: Floats, at: int, present: int, absent: float) -> tuple[float, int]:
    return (words[at], at + 1) if present else (absent, at)


@inner
def write(words: Floats, at: int, prediction: Prediction, signature: int, segment_signature: int) -> Ticket:
    """Write the header and the numbers. The caller fills in the lists, and the streams their stamps."""
    parts, point = _parts(prediction), prediction.point
    words[at] = _FORMAT + parts + ((signature + (segment_signature << SIGNATURE_BITS)) << _SIGNATURES_AT)
    at = _put(words, at + 1, parts & _VALUE, point.value)
    at = _put(words, at, parts & _SPREAD, point.spread)
    at = _put(words, at, parts & _BAND, point.lower)
    at = _put(words, at, parts & _BAND, point.upper)
    at = _put(words, at, parts & _WEIGHT, prediction.weight)
    at = _put(words, at, parts & _SERVED, prediction.served_lower)
    at = _put(words, at, parts & _SERVED, prediction.served_upper)
    at = _put(words, at, parts & _CLASSES, float(prediction.classes))
    at = _put(words, at, parts & _CLASSES, prediction.draw)
    at = _put(words, at, parts & _SERVED_SET, float(prediction.served_count))
    return Ticket(prediction, at, at + _lists_size(prediction), signature, segment_signature)


@inner
def read(words: Floats, at: int) -> Ticket:
    header = int(words[at])
    if header % 8 != _FORMAT:  # nothing of it can be trusted, so it reads as a prediction of nothing
        header = 0
    value, at = _get(words, at + 1, header & _VALUE, math.nan)
    spread, at = _get(words, at, header & _SPREAD, math.nan)
    lower, at = _get(words, at, header & _BAND, math.nan)
    upper, at = _get(words, at, header & _BAND, math.nan)
    weight, at = _get(words, at, header & _WEIGHT, math.nan)
    served_lower, at = _get(words, at, header & _SERVED, math.nan)
    served_upper, at = _get(words, at, header & _SERVED, math.nan)
    classes, at = _get(words, at, header & _CLASSES, 0.0)
    draw, at = _get(words, at, header & _CLASSES, 0.0)
    served_count, at = _get(words, at, header & _SERVED_SET, -1.0)
    point, numbered = Point(value, spread, lower, upper), (header & _NUMBERED) != 0
    prediction = Prediction(
        point, weight, served_lower, served_upper, int(classes), numbered, int(served_count), draw
    )
    signatures = header >> _SIGNATURES_AT
    model, segment = signatures % (1 << SIGNATURE_BITS), signatures >> SIGNATURE_BITS
    return Ticket(prediction, at, at + _lists_size(prediction), model, segment)
