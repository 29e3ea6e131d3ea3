"""Several daemons that share shards, and the traffic for them."""

import contextlib
import random

import httpx

from tests.support.daemon import Daemon
from tests.support.events import START
from tests.support.kafka import unique

FIGURES = (
    "predictions_total",
    "labels_total",
    "pending_predictions",
    "scored_total",
    "covered_total",
    "threshold",
)


def traffic(model, numbers, seed=0, late=300):
    """Predictions and labels in time order. Some labels never come, some come twice, some are garbage."""
    chance = random.Random(f"{model}{numbers[0]}{seed}")
    predictions, labels = [], []
    for n in numbers:
        predictions.append({"id": f"{model}-{n}", "time": START + n, "model": model, "prediction": 0.0})
        label = {
            "id": f"{model}-{n}",
            "time": START + n + late + 0.5,
            "label": chance.gauss(0, 1 + n // 40_000 % 3),
        }
        labels += chance.choices(
            [[label], [], [label, label], [label, label | {"label": None}]], [97, 1, 1, 1]
        )[0]
    return predictions, labels


def topics_for(broker, names, partitions=2):
    return {name: tuple(broker.create_topic(unique(kind), partitions) for kind in "pl") for name in names}


def fleet_settings(broker, topics, shards, group, session="6s", more=""):
    """`topics` is a pair for each model, and `shards` the models of each shard; None means no failover."""
    text = f'{more}\n[kafka]\nbrokers = ["{broker.address}"]\ngroup = "{group}"\n'
    for pair in dict.fromkeys(topics.values()):
        for name, kind in zip(pair, ("predictions", "labels"), strict=True):
            text += f'[[kafka.topics]]\nname = "{name}"\nkind = "{kind}"\n'
    if shards is not None:
        text += f'[failover]\nsession_timeout = "{session}"\n'
    for shard, models in (shards or {}).items():
        own = sorted({topic for model in models for topic in topics[model]})
        text += f'[[failover.shards]]\nname = "{shard}"\nmodels = {models}\ntopics = {own}\n'
    return text


def figures(scrape):
    """The series that must not depend on faults."""
    wanted = {f"conformal_{name}" for name in FIGURES}
    return {
        (each.name, *sorted(each.labels.items())): each.value
        for each in scrape.samples
        if each.name in wanted
    }


def counted(found):
    """Records with an outcome, or pending. Labels still waiting are not in it."""
    return int(sum(value for key, value in found.items() if key[0].endswith(FIGURES[:3])))


def try_scrape(daemon):
    with contextlib.suppress(httpx.HTTPError):
        return daemon.scrape()


@contextlib.contextmanager
def daemons(folder, settings, count):
    fleet = [Daemon(folder / f"process-{number}", settings) for number in range(count)]
    try:
        yield fleet
    finally:
        for daemon in fleet:
            daemon.kill()
