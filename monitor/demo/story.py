"""What happens in the demo, and when: departures, arrivals and one injected fault."""

import bisect
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from monitor.demo.flights import NEW_YORK, features, load_flights, train
from monitor.models import Client

MODEL, SEGMENT = "arrival_delay", "origin"


def _at(month: int, day: int) -> float:
    return datetime(2013, month, day, 4, tzinfo=NEW_YORK).timestamp()  # the airports are quiet at four


START, FAULT, MENDED, END = _at(10, 10), _at(11, 3), _at(11, 17), _at(12, 1)


class Chapter(NamedTuple):
    start: float
    title: str
    text: str


CHAPTERS = (
    Chapter(
        START,
        "real traffic",
        "As each flight leaves New York, a scikit-learn model predicts its arrival delay and serves a 90% "
        "interval from the monitor's threshold. The label comes when the flight lands, hours later.",
    ),
    Chapter(
        FAULT,
        "INJECTED FAULT",
        "The clocks go back, and we pretend that the departure feed's did not: the model is told that every "
        "flight left an hour late. "
        "Frozen coverage will fall. Adaptive coverage returns, with wider intervals.",
    ),
    Chapter(MENDED, "fault removed", "The model gets true departure times again."),
)


def chapter_at(time: float) -> Chapter:
    return [chapter for chapter in CHAPTERS if chapter.start <= max(time, START)][-1]


def date(time: float) -> str:
    return f"{datetime.fromtimestamp(time, NEW_YORK):%d %b %Y}"


class Story:
    """Trains on the flights before the start, and plays the rest."""

    def __init__(self) -> None:
        flights = load_flights()
        table = features(flights)
        past = [row for row, flight in enumerate(flights) if (flight.arrived or END) < START]
        model = train(table[past], [flights[row].arrival_delay for row in past])
        table[[FAULT <= flight.departed < MENDED for flight in flights], -1] += 60  # the injected fault
        shown = [row for row, flight in enumerate(flights) if START <= flight.departed < END]
        self._flights, self._outputs = [flights[row] for row in shown], model.predict(table[shown])
        departures = [(flight.departed, False, row) for row, flight in enumerate(self._flights)]
        arrivals = [(flight.arrived, True, row) for row, flight in enumerate(self._flights) if flight.arrived]
        self._moments = sorted(departures + arrivals)
        self.end = self._moments[-1][0] + 1

    def play(
        self, client: Client, start: float, end: float, clock: Callable[[float], float] = float, lap: str = ""
    ) -> None:
        """Report what happened in this span. `clock` gives each event's time, and `lap` ends its id."""
        first, last = (bisect.bisect_left(self._moments, (time,)) for time in (start, end))
        for time, landed, row in self._moments[first:last]:
            flight = self._flights[row]
            name = f"{flight.name}-{row}{lap}"
            if landed:
                client.label(name, flight.arrival_delay, time=clock(time))
            else:
                client.serve(name, self._outputs[row], time=clock(time), origin=flight.origin)
