"""The demo's data and its model. CREDIT.md says where the flights come from."""

import csv
import gzip
from collections import deque
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from monitor.models import SklearnAdapter

FILE = Path(__file__).with_name("flights.csv.gz")
NEW_YORK = ZoneInfo("America/New_York")


class Flight(NamedTuple):
    departed: float  # epoch seconds
    name: str
    carrier: str
    origin: str
    destination: str
    miles: float
    scheduled_minutes: float
    departure_delay: float  # minutes
    arrival_delay: float | None  # the label; None if the flight was diverted

    @property
    def arrived(self) -> float | None:
        if self.arrival_delay is None:
            return None
        return self.departed + 60 * (self.scheduled_minutes + self.arrival_delay - self.departure_delay)


def load_flights() -> list[Flight]:
    """Every flight that left New York from September to November 2013, in order of departure."""
    with gzip.open(FILE, "rt", encoding="utf-8") as file:
        return [
            Flight(
                departed=float(row["departed"]),
                name=row["carrier"] + row["number"],
                carrier=row["carrier"],
                origin=row["origin"],
                destination=row["destination"],
                miles=float(row["miles"]),
                scheduled_minutes=float(row["scheduled_minutes"]),
                departure_delay=float(row["departure_delay"]),
                arrival_delay=float(row["arrival_delay"]) if row["arrival_delay"] else None,
            )
            for row in csv.DictReader(file)
        ]


def _conditions(flights: Sequence[Flight]) -> list[list[float]]:
    """For each flight, the minutes that like flights lost en route, of those that landed before it left.

    They stand in for the wind and the queues, which the data does not have.
    """
    landings = deque(
        sorted(
            (flight.arrived, flight.arrival_delay - flight.departure_delay, _groups(flight))
            for flight in flights
            if flight.arrived and flight.arrival_delay is not None
        )
    )
    recent: dict[_Group, deque[float]] = {}
    rows = []
    for flight in flights:
        while landings and landings[0][0] < flight.departed:
            _, lost, groups = landings.popleft()
            for group in groups:
                recent.setdefault(group, deque(maxlen=group.latest)).append(lost)
        rows.append([sum(recent.get(group, ())) / group.latest for group in _groups(flight)])
    return rows


class _Group(NamedTuple):
    name: str
    latest: int  # how many of its flights count


def _groups(flight: Flight) -> tuple[_Group, ...]:
    length = min(flight.miles // 700, 3)
    return _Group(flight.destination, 4), _Group(flight.origin, 20), _Group(str(length), 30)


def features(flights: Sequence[Flight]) -> NDArray[np.object_]:
    """A row for each flight, which must be in order of departure. The last column is its departure delay."""
    known = [
        (
            *(flight.carrier, flight.origin, flight.destination),
            datetime.fromtimestamp(flight.departed, NEW_YORK).hour,
            *(flight.miles, flight.scheduled_minutes, *lately, flight.departure_delay),
        )
        for flight, lately in zip(flights, _conditions(flights), strict=True)
    ]
    return np.array(known, object)


def train(table: NDArray[np.object_], arrival_delays: Sequence[float | None]) -> SklearnAdapter:
    """As a flight leaves the gate, the model predicts how many minutes late it will arrive."""
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    categories = (OneHotEncoder(handle_unknown="ignore"), [0, 1, 2, 3])
    pipeline = make_pipeline(make_column_transformer(categories, remainder=StandardScaler()), Ridge())
    return SklearnAdapter(pipeline.fit(table, arrival_delays))
