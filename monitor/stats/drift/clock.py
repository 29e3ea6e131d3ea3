"""A clock over event times that no single record can move."""

from typing import Protocol

from monitor.records import record_dtype
from monitor.stats.compiled import inner


class Clock(Protocol):
    time: float
    last: float
    before: float
    ticks: int


CLOCK = record_dtype(Clock)


@inner
def tick(clock: Clock, time: float) -> float:
    """Advance to the median of the last three times, if that is later, and give the advance."""
    middle = max(min(time, clock.last), min(max(time, clock.last), clock.before))
    clock.before, clock.last = clock.last, time
    clock.ticks += 1
    if clock.ticks <= 3:
        clock.time = middle if clock.ticks == 3 else time
        return 0.0
    advance = max(middle - clock.time, 0.0)
    clock.time = max(clock.time, middle)
    return advance
