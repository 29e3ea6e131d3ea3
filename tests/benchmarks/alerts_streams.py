"""The alert benchmark's rows on real streams, through the engine with its default settings."""

import dataclasses
import functools
from datetime import UTC, datetime

import numpy as np
from river.drift import ADWIN

from monitor.config.load import parse_settings
from monitor.engine.scratch import scratch_engine
from monitor.events.batch import LABEL, concatenate
from monitor.stats.steps import SCORE
from tests.support.files import read_batches
from tests.support.shared import SHARED
from tests.support.traffic import DAY, play

BROKEN, MONTH, WITHIN, STAYS = "ExchangeabilityBroken", 30.44 * DAY, 2000, 1000


def adwin_alarms(values):
    detector, alarms = ADWIN(), []
    for index, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected:
            alarms.append(index)
    return np.array(alarms, int)


@functools.cache
def streams():
    paths = sorted((SHARED / "streams").glob("*.csv.gz"))
    if not paths:
        raise SystemExit(f"no real streams in {SHARED}; set CONFORMAL_MONITOR_DATA")
    return {path.name.split(".")[0]: concatenate(read_batches(path)) for path in paths}


def _label_times(batch):
    return batch.rows["time"][batch.rows["kind"] == LABEL]


def _labels_during(episode, times):
    return ((times >= episode.start) & (times < (episode.end or np.inf))).sum()


def measure_noise(batch):
    with scratch_engine(parse_settings({})) as engine:
        result = engine.process(batch)
        snapshot = engine.snapshot()
    times, broken = _label_times(batch), [each for each in snapshot.episodes if each.alert == BROKEN]
    return {
        "ADWIN": len(adwin_alarms(result.outcomes["score"][result.steps["action"] == SCORE])),
        "exact": snapshot.models[0].streams[0].alerts.alarms,
        "episodes": len(broken),
        "open": sum(_labels_during(each, times) for each in broken) / len(times),
        "pages": sum(each.severity == "page" for each in snapshot.episodes),
        "others": len(snapshot.episodes) - len(broken),
        "months": (times[-1] - times[0]) / MONTH,
    }


def noise(random, share):
    rows = {name: measure_noise(batch) for name, batch in streams().items()}
    total = {key: sum(row[key] for row in rows.values()) for key in next(iter(rows.values()))}
    total["open"] = max(row["open"] for row in rows.values())
    print(
        "\nReal streams: alarms, ExchangeabilityBroken episodes, pages of any alert, episodes of other alerts"
    )
    print(" " * 22 + "".join(f"{key:>10}" for key in total))
    for name, row in {**rows, "all (open: the most)": total}.items():
        print(
            f"  {name:20}"
            + "".join(f"{value:10.3g}" if value < 1000 else f"{value:10}" for value in row.values())
        )
    quiet = total["episodes"] <= total["ADWIN"] / 8 and total["open"] <= 0.2
    return quiet and total["pages"] <= total["months"] / 2 and not rows.get("covid_tests", {}).get("pages")


def injected(batch, factor, since, labels):
    """The stream with the residuals of predictions from `since` on scaled, up to `labels` labels later."""
    times = _label_times(batch)
    until = times[min(np.searchsorted(times, since) + labels, len(times) - 1)]
    rows = batch.rows[: np.searchsorted(batch.rows["time"], until, "right")].copy()
    is_label = rows["kind"] == LABEL
    keys, made, predicted = (rows[name][~is_label] for name in ("key", "time", "prediction"))
    order = np.argsort(keys)
    own = order[np.searchsorted(keys[order], rows["key"][is_label])]
    residuals = rows["prediction"][is_label] - predicted[own]
    rows["prediction"][is_label] += residuals * (factor - 1) * (made[own] >= since)
    return dataclasses.replace(batch, rows=rows, notes=batch.notes[: len(rows)])


def _noticed(episodes, since, times):
    """The episode that opened or escalated within reach of the break."""
    until = times[min(np.searchsorted(times, since) + WITHIN, len(times) - 1)]
    for episode in episodes:
        for time in (episode.start, *episode.escalations):
            if since < time <= until:
                return episode
    return None


def measure_power(random, batch, trials):
    times = _label_times(batch)
    untouched = play(batch).episodes(BROKEN)
    points = times[random.integers(WITHIN, len(times) - WITHIN, 20 * trials)]
    row = {"none": np.mean([_noticed(untouched, since, times) is not None for since in points])}
    stayed = []
    for factor in (2, 3):
        found = []
        for since in points[:trials]:
            episodes = play(injected(batch, factor, since, WITHIN + STAYS)).episodes(BROKEN)
            found.append(episode := _noticed(episodes, since, times))
            if episode:
                stayed.append(episode.end is None or _labels_during(episode, times) >= STAYS)
        row[f"×{factor}"] = np.mean([each is not None for each in found])
    return row | {"stayed": np.mean(stayed)}


def power(random, share):
    trials = max(2, round(60 * share))
    print(f"\nOpened or escalated in {trials} trials ({20 * trials} for none), within {WITHIN:,} labels")
    rows = {
        name: measure_power(random, batch, trials)
        for name, batch in streams().items()
        if not any(context.classes for context in batch.contexts)
    }
    mean = {key: np.mean([row[key] for row in rows.values()]) for key in next(iter(rows.values()))}
    print(" " * 22 + "".join(f"{key:>8}" for key in mean))
    for name, row in {**rows, "mean": mean}.items():
        print(f"  {name:20}" + "".join(f"{value:8.0%}" for value in row.values()))
    opened = [
        datetime.fromtimestamp(each.start, UTC) for each in play(streams()["taxi_duration"]).episodes(BROKEN)
    ]
    print("  taxi_duration opens on", ", ".join(f"{day:%Y-%m-%d}" for day in opened))
    march = any((day.year, day.month) == (2020, 3) for day in opened)
    return (
        mean["×3"] >= 0.9 and mean["×2"] >= 0.75 and mean["none"] <= 0.15 and mean["stayed"] >= 0.95 and march
    )
