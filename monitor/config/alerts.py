"""When a model's alerts open."""

from typing import Annotated

from monitor.config.types import YEAR, Duration, Section, about


class AlertSettings(Section, frozen=True, kw_only=True):
    false_alarm_budget: Annotated[
        Duration, about("One false alarm of the test is expected in this much exchangeable traffic.")
    ] = Duration(10 * YEAR)
