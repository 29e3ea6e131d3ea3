"""When a model's alerts open."""

import importlib.util
from typing import Annotated, Literal

import msgspec

from monitor.config.types import HOUR, MINUTE, YEAR, Duration, Section, about

Detector = Literal["adwin", "page_hinkley", "kswin"]


class AlertSettings(Section, frozen=True, kw_only=True):
    false_alarm_budget: Annotated[
        Duration, about("One false alarm of the test is expected in this much exchangeable traffic.")
    ] = Duration(10 * YEAR)
    hold_back: Annotated[
        Duration | None,
        about("How long the tests wait for a label. Unset: a little over the 99th-percentile delay."),
    ] = None
    coverage_tolerance: Annotated[
        Annotated[float, msgspec.Meta(ge=0, lt=1)] | None,
        about("How far under its target coverage may stay. Unset: a fifth of the miss rate."),
    ] = None
    page_after: Annotated[
        Duration, about("How long low coverage or a severe break must last to page, whatever the evidence.")
    ] = Duration(0)
    settle_after: Annotated[
        Duration, about("How long a stream must stay at a new level before that becomes its normal.")
    ] = Duration(HOUR)
    shortest_silence: Annotated[
        Duration, about("No shorter silence of predictions or labels is reported, whatever their rhythm.")
    ] = Duration(5 * MINUTE)
    detectors: Annotated[
        tuple[Detector, ...], about("river's detectors to run on the scores as a second opinion.")
    ] = ()

    def __post_init__(self) -> None:
        if self.false_alarm_budget <= 0:
            raise ValueError("`false_alarm_budget` must be above zero")
        if self.detectors and not importlib.util.find_spec("river"):
            raise ValueError("`detectors` needs river: install the `river` extra")
