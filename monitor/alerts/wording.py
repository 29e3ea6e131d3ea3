"""A signal in words, for someone who has just been woken."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from monitor.config.types import DAY, HOUR, MINUTE
from monitor.stats.drift.bars import BIAS, MISSES, SIZE, TAIL
from monitor.stats.drift.signals import BROKEN, COVERAGE, SHIFTED, UNJOINED, UNLABELLED, WIDENED, Signal

# By feature and direction: the kind, and how a sentence starts.
_BREAKS = {
    (SIZE, True): ("errors larger", "Errors have grown"),
    (SIZE, False): ("errors smaller", "Errors have shrunk"),
    (BIAS, True): ("biased up", "Labels have moved above the predictions"),
    (BIAS, False): ("biased down", "Labels have moved below the predictions"),
    (TAIL, True): ("heavier tail", "Very large errors have become more common"),
    (MISSES, True): ("errors larger", "Errors have grown"),
}
_SHIFTS = {
    (BIAS, True): "higher",
    (BIAS, False): "lower",
    (SIZE, True): "more spread out",
    (SIZE, False): "less spread out",
}


class Words(NamedTuple):
    kind: str
    value: float
    summary: str


def worded(signal: Signal, segment: str, moved: Sequence[str]) -> Words:
    kind, value, text = _clause(signal)
    if signal.new_version:
        text += ", starting with a new model version"
    if segment:
        text = f"In {segment}, {text[0].lower()}{text[1:]}"
    if moved and list(moved) != [segment]:
        text += f"; {', '.join(moved)} moved most"
    return Words(kind, value, text + ".")


def _clause(signal: Signal) -> tuple[str, float, str]:
    value, usual, count = float(signal.value), float(signal.usual), f"{signal.count:,.0f}"
    movement, pace = (int(signal.feature), bool(signal.upward)), " gradually" if signal.gradual else ""
    if signal.alert == COVERAGE:
        kind = "served" if signal.served else "adaptive"
        text = f"{kind.title()} coverage is {value:.1%} over the last {count} labels"
        return kind, value, f"{text}, against a target of {100 * usual:g}%"
    if signal.alert == BROKEN:
        kind, text = _BREAKS[movement]
        text += (
            f"{pace}: the old threshold for {100 * usual:g}% covers {value:.1%} of the last {count} labels"
        )
        return kind, value, text
    if signal.alert == WIDENED:
        ratio = math.exp(min(value - usual, 700.0))
        text = f"Intervals or sets have{pace} grown to {ratio:.1f} times their usual size"
        return "wider", ratio, f"{text}, from {math.exp(usual):.3g} to {math.exp(value):.3g}"
    if signal.alert == SHIFTED:
        kind, size = _SHIFTS[movement], abs(value - usual)
        text = (
            f"Predictions have{pace} become {kind}, by {size:.1f} standard deviations over the last {count}"
        )
        return kind, size, text
    if signal.alert == UNLABELLED:
        text = f"No label has matched for {span(value)}, while {count} predictions came"
        if math.isnan(usual):
            return "none yet", value, f"{text}, and none ever has"
        return "predictions continue", value, f"{text}; the model's rhythm explains {span(usual)}"
    if signal.alert == UNJOINED:
        if not usual:
            text = f"None of the first {count} labels has matched a prediction"
            return (
                "never matched",
                value,
                f"{text}: the ids differ, or these labels are of earlier predictions",
            )
        return "stopped matching", value, f"{1 - value:.0%} of the last {count} labels found no prediction"
    return "rejected", value, f"{value:.1%} of the last {count} records were rejected"


def span(seconds: float) -> str:
    for unit, length in (("days", DAY), ("hours", HOUR), ("minutes", MINUTE)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"
