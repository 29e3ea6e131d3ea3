"""What every score and method must do: ignore batch boundaries, restarts and other streams."""

import functools

import numpy as np
import pytest

from monitor.config.calibration import CalibrationSettings
from monitor.stats.calibration.layout import METHODS, SCORES
from monitor.stats.calibration.pages import pages_in_use
from tests.support.calibration import Rig, label, learn, predict

SMALL = {"window": 40, "segment_labels": 20, "gauge_span": 50}
CASES = [
    *({"score": score} for score in SCORES[1:]),
    *({"method": method, "score": score} for method in METHODS[1:] for score in (None, "aps")),
    *({"method": method, "score": "signed", "coverage": (0.8, 0.6)} for method in ("adaptive", "dtaci")),
    *(
        {"method": method, "score": "raps", "per_class": True, "coverage": (0.8, 0.9)}
        for method in ("adaptive", "split")
    ),
    {"method": "decayed", "decay": 0.5, "coverage": 0.4},
    {"score": "lac", "per_class": True, "window_age": 200.0},
    {"window_age": 60.0},
]
cases = pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))


@functools.cache
def traffic(score, seed=0, model="m", count=330):
    """Late, lost and reordered labels; classes that come and go; segments; weights from part-way."""
    random, timed = np.random.default_rng(seed), []
    for index in range(count):
        key, fields = seed * count + index, {"model": model, "segment": random.choice(["", "a", "b"]).item()}
        if score in ("lac", "aps", "raps", "multilabel"):
            names = random.permutation(list("uvwxyz"[: 2 + index // 70]))[: random.integers(2, 6)].tolist()
            fields["probabilities"] = dict(
                zip(names, random.dirichlet([0.7] * len(names)).round(1), strict=True)
            )
            fields["served_set"] = names[:1]
            truths = random.permutation([*names, *names, "never"]).tolist()
            truth = sorted(set(truths[: random.integers(4)])) if score == "multilabel" else truths[0]
        else:
            value, truth = random.normal(), random.normal(scale=1 + index / 100)
            fields |= {"prediction": value, "spread": random.random(), "lower": value - 1, "upper": value + 2}
            fields |= {"served_lower": -1.0, "served_upper": 1.0} if index % 2 else {}
        if index > count * 0.7 and index % 3:
            fields["weight"] = random.lognormal(sigma=0.5)
        if index < 12 and seed % 2:
            timed.append((-1, learn(key, truth, score=random.random(), time=0, **fields)))
            continue
        timed.append((index, predict(key, time=index, **fields)))
        if random.random() < 0.9:
            arrival = index + random.exponential(8)
            timed.append((arrival, label(key, truth, score=random.random(), time=arrival)))
    return [event for _, event in sorted(timed, key=lambda each: each[0])]


def play(rig, events, size, between=lambda: None):
    parts = []
    for start in range(0, len(events), size):
        parts.append(rig.run(events[start : start + size]))
        between()
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def assert_same(outcomes, expected):
    for ours, theirs in zip(outcomes, expected, strict=True):
        for name in theirs.dtype.names:
            np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def views(rig, model="m"):
    return [rig.view(model, segment) for segment in ("", "a", "b")]


@cases
@pytest.mark.parametrize("seed", [0, 1])
def test_batch_boundaries_and_restarts_change_nothing(case, seed):
    events, whole = traffic(case.get("score"), seed), Rig(**SMALL, **case)
    expected = whole.run(events)
    assert not whole.faults
    assert whole.target().intervals["adaptive"].scored > 150
    for size, restarts in ((1 + 6 * seed, False), (53, True)):
        rig = Rig(**SMALL, **case)
        assert_same(play(rig, events, size, rig.restart if restarts else lambda: None), expected)
        assert views(rig) == views(whole)
        assert rig.sets == whole.sets


@cases
def test_streams_are_independent_and_give_their_memory_back(case):
    events, alone = traffic(case.get("score")), Rig(**SMALL, **case)
    others = traffic("aps", 1, "other")
    rig = Rig(
        models={"other": CalibrationSettings(score="aps", method="dtaci", per_class=True)}, **SMALL, **case
    )
    mixed = sorted([*events, *others], key=lambda event: event["time"])
    ours = np.array([event["key"] < 330 for event in mixed])
    assert_same([np.asarray(each)[ours] for each in rig.run(mixed, 200)], alone.run(events))
    assert views(rig) == views(alone)
    for slot in rig.slots.values():
        rig.calibration.close(slot)
    assert pages_in_use(rig.calibration.memory.state.pages) == 1


@pytest.mark.parametrize("seed", range(12))
def test_any_change_of_settings_with_labels_pending_is_sound(seed):
    random = np.random.default_rng(seed)
    rig = Rig(**SMALL)
    events = traffic("lac" if seed % 2 else None, seed % 4)
    rig.run(events[:60])
    judged = rig.target().intervals["adaptive"].scored
    for start in range(60, len(events), 60):
        rig.configure(**SMALL | CASES[random.integers(len(CASES))] | {"window": int(random.integers(10, 60))})
        if random.random() < 0.3:
            rig.restart()
        outcomes, _ = rig.run(events[start : start + 60])
        verdicts = outcomes["adaptive"]
        assert not np.isnan(outcomes["score"][verdicts > 0]).any()
        assert not (outcomes["lower"] > outcomes["upper"]).any()
        judged += np.count_nonzero(verdicts)
    assert rig.target().intervals["adaptive"].scored <= judged


def test_a_slot_starts_clean_when_it_is_used_again():
    rig, events = Rig(**SMALL), traffic(None)
    expected = rig.run(events)
    for slot in rig.slots.values():
        rig.calibration.close(slot)
    rig.slots.clear()
    assert_same(rig.run(events), expected)
