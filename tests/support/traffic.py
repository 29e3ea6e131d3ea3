"""Made-up and real traffic as columns, played through the real engine."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.config.load import parse_settings
from monitor.engine.scratch import scratch_engine
from monitor.events.batch import LABEL, Batch, Context, blank_rows

START, MINUTE, HOUR, DAY = 1_700_006_400.0, 60.0, 3600.0, 86400.0  # START is a midnight


@dataclass
class Traffic:
    """A regression model's predictions. A label whose time is NaN never comes."""

    time: np.ndarray
    residual: np.ndarray
    label_time: np.ndarray
    prediction: np.ndarray | float = 0.0
    arrival: np.ndarray | None = None  # when a label is read, if not at its own time
    segment: np.ndarray | None = None
    version: np.ndarray | None = None
    served: np.ndarray | float = np.nan  # the served interval's half-width
    model: str = "default"
    id_offset: np.ndarray | int = 0  # added to the labels' ids, to break the join

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def batch(self):
        count = len(self.time)
        rows = blank_rows(2 * count)
        predictions, labels = rows[:count], rows[count:]
        ids = np.random.default_rng(list(self.model.encode())).integers(-(2**62), 2**62, count)
        predictions["key"], labels["key"] = ids, ids + self.id_offset
        predictions["time"], predictions["prediction"] = self.time, self.prediction
        predictions["served_lower"] = self.prediction - self.served
        predictions["served_upper"] = self.prediction + self.served
        labels["time"], labels["prediction"], labels["kind"] = (
            self.label_time,
            self.prediction + self.residual,
            LABEL,
        )
        labels["token"] = labels["prediction"].copy().view(np.int64)
        none = np.zeros(count, int)
        segments, versions = (none if each is None else each + 1 for each in (self.segment, self.version))
        width = versions.max() + 1
        predictions["context"] = 1 + segments * width + versions
        contexts = [Context()] + [
            Context(
                self.model,
                version=f"v{version}" if version else "",
                segment=f"s{segment - 1}" if segment else "",
            )
            for segment in range(segments.max() + 1)
            for version in range(width)
        ]
        read = np.concatenate([self.time, self.label_time if self.arrival is None else self.arrival])
        order = np.lexsort((rows["kind"], read))[: np.isfinite(read).sum()]
        batch = Batch(rows, contexts, np.empty(0), np.empty(0, np.int64), np.full(2 * count, "id", object))
        return batch.take(order)


class Played(NamedTuple):
    changes: list  # each opening, escalation and closing
    snapshot: object

    @property
    def view(self):
        return self.snapshot.models[0].streams[0].alerts

    def episodes(self, alert=None):
        return [each for each in self.snapshot.episodes if alert in (None, each.alert)]


def play(traffic, size=50_000, **defaults):
    batch = traffic.batch() if isinstance(traffic, Traffic) else traffic
    parts = (batch.take(slice(start, start + size)) for start in range(0, len(batch), size))
    return play_batches(parts, parse_settings({"defaults": defaults}))


def play_batches(batches, settings):
    with scratch_engine(settings) as engine:
        changes = [episode for batch in batches for episode in engine.process(batch).episodes]
        return Played(changes, engine.snapshot())


def steady(random, count, every=MINUTE, delay=30.0):
    """Normal residuals at a steady rate."""
    time = START + every * np.arange(count)
    return Traffic(time, random.normal(size=count), time + delay, prediction=random.normal(size=count))


def scaled(traffic, factor, start, stop=None):
    residual = traffic.residual.copy()
    residual[start:stop] *= factor
    return traffic.but(residual=residual)


def deliveries(random, days, daily):
    """Independent delivery times whose labels come on delivery, under lunch and dinner peaks."""
    count = days * daily
    hours = np.choose(
        random.choice(3, count, p=(0.35, 0.45, 0.2)),
        [random.normal(12.5, 0.7, count), random.normal(19, 0.9, count), random.uniform(7, 24, count)],
    )
    time = np.sort(START + DAY * random.integers(days, size=count) + HOUR * hours)
    minutes = random.lognormal(np.log(30), 0.4, count)
    return Traffic(time, minutes - 30, time + MINUTE * minutes, prediction=30.0)


def slower(random, traffic, start, share=0.1, by=2 * HOUR):
    extra = by * (random.random(len(traffic.time)) < share) * (np.arange(len(traffic.time)) >= start)
    return traffic.but(residual=traffic.residual + extra / MINUTE, label_time=traffic.label_time + extra)


def withheld(random, traffic, until, *, true_times, order, lasting=1.0):
    """Each label is read at `until` where that is later, over `lasting` seconds in the given order."""
    held = until > traffic.label_time
    keys = {"time": traffic.label_time, "size": np.abs(traffic.residual), "any": random.random(len(held))}[
        order
    ]
    place = np.zeros(len(held))
    for batch in np.unique(until[held]):
        members = np.flatnonzero(held & (until == batch))
        place[members[np.argsort(keys[members])]] = np.linspace(0, lasting, len(members))
    arrival = np.where(held, until + place, traffic.label_time)
    return traffic.but(arrival=arrival, label_time=traffic.label_time if true_times else arrival)


def nightly(random, traffic, **how):
    return withheld(random, traffic, np.ceil((traffic.label_time - 2 * HOUR) / DAY) * DAY + 2 * HOUR, **how)


def outage(random, traffic, start, stop, backfill_after=0.0, **how):
    lost = (traffic.label_time >= start) & (traffic.label_time < stop)
    return withheld(random, traffic, np.where(lost, stop + backfill_after, 0.0), **how)


def gap(traffic, start, length):
    later = length * (np.arange(len(traffic.time)) >= start)
    return traffic.but(time=traffic.time + later, label_time=traffic.label_time + later)


def sparse(random, traffic, share):
    return traffic.but(
        label_time=np.where(random.random(len(traffic.time)) < share, traffic.label_time, np.nan)
    )
