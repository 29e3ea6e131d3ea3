"""The default controller beside its peers, on real and simulated streams with late labels.

Run with `python -m tests.benchmarks.calibration [real] [steady] [drifting] [rare]`. It prints Markdown
tables, then each bound that `adaptive` misses, and exits 1 if there is one.
"""

import sys
from typing import NamedTuple

import duckdb
import numpy as np
from scipy.stats import gmean, norm

from monitor import Calibrator
from tests.support.shared import SHARED

TARGET, ALPHA = 0.9, 0.1
PEERS = ("rolling", "aci", "dtaci", "pid")
METHODS = ("adaptive", *PEERS)
LOCAL_SPAN = 500
LABELS = 1_000_000


class Figures(NamedTuple):
    coverage: float
    local_error: float
    interval_score: float
    infinite: float


def interval_score(thresholds, scores):
    """Winkler's. An empty interval has no width, and an infinite one is capped at twice the largest score."""
    capped = np.clip(thresholds, 0, 2 * scores.max())
    return float(np.mean(2 * capped + 2 / ALPHA * np.maximum(scores - capped, 0)))


def figures(results, scores, skip=0):
    judged = ~np.isnan(results.covered)
    judged[:skip] = False
    covered, thresholds = results.covered[judged], results.threshold[judged]
    sums = np.cumsum(covered)
    local = (sums[LOCAL_SPAN:] - sums[:-LOCAL_SPAN]) / LOCAL_SPAN
    return Figures(
        covered.mean(),
        float(np.sqrt(np.mean((local - TARGET) ** 2))),
        interval_score(thresholds, scores[judged]),
        np.mean(thresholds == np.inf),
    )


def read_stream(path):
    """The arguments of `Calibrator.run` for a file's labelled rows, its classes, and the labels' scores."""
    table = duckdb.execute("FROM read_csv(?) WHERE label IS NOT NULL", [str(path)]).fetchnumpy()
    given = {name: np.asarray(table[name]) for name in ("time", "label_time", "label")}
    classes = [name[2:] for name in table if name.startswith("p_")]
    if not classes:
        return given | {"prediction": table["prediction"]}, None, np.abs(given["label"] - table["prediction"])
    probabilities = np.column_stack([table[f"p_{name}"] for name in classes])
    truth = given["label"].astype(str)[:, None] == np.array(classes)
    return given | {"probabilities": probabilities}, classes, 1 - probabilities[truth]


def simulate(labels, delay, method="adaptive", skip=0):
    results = Calibrator(method=method).run(np.zeros(len(labels)), labels, delay=delay)
    return figures(results, np.abs(labels), skip)


def drifts(count):
    at = np.arange(count)
    return {
        "steps": np.where(at // 25_000 % 2, 2.5, 1.0),
        "ramp": np.linspace(1, 4, count),
        "seasons of 8,000": 1 + 0.5 * np.sin(2 * np.pi * at / 8000),
        "seasons of 20,000": 1 + 0.5 * np.sin(2 * np.pi * at / 20_000),
    }


def rare_class(count, seed):
    """A well-calibrated classifier's probabilities and labels, of which 1% are positive."""
    random = np.random.default_rng(seed)
    labels = (random.random(count) < 0.01).astype(int)
    evidence = random.normal(size=count) + 1.5 * labels
    positive = 1 / (1 + 99 * np.exp(1.5**2 / 2 - 1.5 * evidence))
    return np.column_stack([1 - positive, positive]), labels


def _table(*header):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    return lambda *cells: print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def real():
    paths = sorted((SHARED / "streams").glob("*.csv.gz"))
    if not paths:
        yield f"real streams: there are none in {SHARED / 'streams'}; set CONFORMAL_MONITOR_DATA"
        return
    row = _table("Stream", "Coverage", *(f"`{method}`" for method in METHODS), "Infinite under `aci`")
    measured = []
    for path in paths:
        name, (given, classes, scores) = path.name.split(".")[0], read_stream(path)
        each = {
            method: figures(Calibrator(method=method, classes=classes).run(**given), scores)
            for method in METHODS
        }
        ours, best = each["adaptive"], min(each[peer].interval_score for peer in PEERS)
        measured.append([(one.interval_score / best, one.local_error) for one in each.values()])
        cells = (f"{score:.3f} / {error:.3f}" for score, error in measured[-1])
        row(name, f"{ours.coverage:.4f}", *cells, f"{each['aci'].infinite:.1%}")
        if ours.infinite or abs(ours.coverage - TARGET) > 0.007 or ours.interval_score > 1.03 * best:
            yield f"{name}: {ours}"
    means = dict(zip(METHODS, gmean(measured, axis=0), strict=True))
    row("Geometric mean", "", *(f"{score:.3f} / {error:.3f}" for score, error in means.values()), "")
    if means["adaptive"][0] >= min(means[peer][0] for peer in PEERS):
        yield "real streams: a peer has a better mean interval score"
    if means["adaptive"][1] > 1.05 * means["aci"][1]:
        yield f"real streams: local error is {means['adaptive'][1] / means['aci'][1]:.3f} times that of aci"


def steady(count=LABELS, seed=0):
    row = _table(
        "In flight", "Coverage", "Local error", "Interval score", "`aci`: local error", "`aci`: infinite"
    )
    for delay in (0, 500, 5000, 50_000):
        skip = delay + 1000
        labels = np.random.default_rng([seed, delay]).normal(size=count + skip)
        ours, aci = (simulate(labels, delay, method, skip) for method in ("adaptive", "aci"))
        ratio = ours.interval_score / interval_score(norm.ppf(1 - ALPHA / 2), np.abs(labels[skip:]))
        cells = f"{ours.coverage:.4f}", f"{ours.local_error:.4f}", f"{ratio:.4f}"
        row(f"{delay:,}", *cells, f"{aci.local_error:.3f}", f"{aci.infinite:.0%}")
        if ours.infinite or abs(ours.coverage - TARGET) > 0.003 or ours.local_error > 0.018 or ratio > 1.01:
            yield f"independent scores, {delay} in flight: {ours}"


def drifting(count=LABELS, seed=0):
    row = _table("Drift", "In flight", "Coverage", "`rolling`'s coverage", "Interval score")
    for name, scale in drifts(count).items():
        for delay in (500, 5000):
            labels = scale * np.random.default_rng([seed, delay]).normal(size=count)
            ours, rolling = simulate(labels, delay), simulate(labels, delay, "rolling")
            ratio = ours.interval_score / rolling.interval_score
            row(name, f"{delay:,}", f"{ours.coverage:.4f}", f"{rolling.coverage:.4f}", f"{ratio:.3f}")
            if ours.infinite or abs(ours.coverage - TARGET) > 0.005 or ratio > 1.05:
                yield f"{name}, {delay} in flight: {ours}"


def rare(count=LABELS // 5, seed=0):
    row = _table("1% positives", "Negatives covered", "Positives covered")
    probabilities, labels = rare_class(count, seed)
    for per_class in (False, True):
        results = Calibrator(per_class=per_class).run(probabilities=probabilities, label=labels, delay=500)
        coverage = [np.nanmean(results.covered[labels == each]) for each in (0, 1)]
        row("`per_class`" if per_class else "One threshold", *(f"{each:.3f}" for each in coverage))
        if per_class and max(abs(each - TARGET) for each in coverage) > 0.02:
            yield f"per-class coverage: {coverage}"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, steady, drifting, rare)}
    misses = [miss for name in sys.argv[1:] or parts for miss in parts[name]()]
    print("", *(f"MISSED {miss}" for miss in misses), f"{len(misses)} bounds missed", sep="\n")
    sys.exit(bool(misses))
