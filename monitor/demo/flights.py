"""The demo's data and its model. CREDIT.md says where the flights come from."""

import csv
import gzip
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from monitor.models import Output, SklearnAdapter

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


class DelayModel:
    """As a flight leaves the gate, predicts how many minutes late it will arrive."""

    def __init__(self, history: Sequence[Flight]) -> None:
        from sklearn.compose import make_column_transformer
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder, StandardScaler

        landed = [flight for flight in history if flight.arrival_delay is not None]
        columns = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), [0, 1, 2, 3]), remainder=StandardScaler()
        )
        pipeline = make_pipeline(columns, Ridge())
        self._adapter = SklearnAdapter(
            pipeline.fit(_features(landed), [each.arrival_delay for each in landed])
        )

    def predict(self, flights: Sequence[Flight]) -> list[Output]:
        return self._adapter.predict(_features(flights))


def _features(flights: Sequence[Flight]) -> object:
    rows = [
        (
            *(flight.carrier, flight.origin, flight.destination),
            datetime.fromtimestamp(flight.departed, NEW_YORK).hour,
            *(flight.miles, flight.scheduled_minutes, flight.departure_delay),
        )
        for flight in flights
    ]
    return np.array(rows, object)
