"""Awkward values that producers really send, from bytes through the engine."""

import json
import math

import numpy as np
import pytest

from monitor.engine.scratch import scratch_engine
from monitor.events.batch import LABEL, PREDICTION, concatenate
from monitor.events.decoder import RequestDecoder
from monitor.stats.steps import COVERED, ISSUE, MISSED, SCORE
from tests.events.records import NOW, settings_of

START = NOW - 10**6


class Run:
    """Events, which are labels if they have a `label`, in one batch."""

    def __init__(self, events, settings=""):
        parsed = settings_of(settings)
        decoder = RequestDecoder(parsed)
        batches = [
            decoder.decode(
                json.dumps({"time": START + n, **event}).encode(),
                LABEL if "label" in event else PREDICTION,
                NOW,
            )
            for n, event in enumerate(events)
        ]
        with scratch_engine(parsed) as engine:
            self.result = engine.process(concatenate(batches))
            self.snapshot = engine.snapshot()
        self.model = self.snapshot.models[0]
        self.labels = {name: count for name, count in self.snapshot.sources[0].labels.items() if count}
        self.calibration = self.model.streams[0].calibration
        self.issued, self.scored = (
            self.result.outcomes[self.result.steps["action"] == each] for each in (ISSUE, SCORE)
        )


def pairs(predictions, labels):
    return [
        event
        for n, (prediction, label) in enumerate(zip(predictions, labels, strict=True))
        for event in ({"id": n, **prediction}, {"id": n, "label": label})
    ]


def noise(count):
    return np.random.default_rng(0).normal(size=count).tolist()


@pytest.mark.parametrize(
    ("predicted", "labelled", "joins"),
    [
        (42, "42", True),
        ("42", 42.0, True),
        (2**53 + 1, str(2**53 + 1), True),
        (2**53 + 1, 2**53, False),
        (2**70, str(2**70), True),
        ("007", "7", False),
    ],
)
def test_ids(predicted, labelled, joins):
    run = Run([{"id": predicted, "prediction": 1}, {"id": labelled, "label": 1}])
    assert (run.model.predictions["matched"], run.snapshot.sources[0].waiting) == (joins, not joins)


def test_every_spelling_of_a_class_is_that_class():
    run = Run(pairs([{"probabilities": {"0": 0.25, "1": 0.75}}] * 6, [1, "1", 1.0, True, "1.0", False]))
    assert run.scored["score"].tolist() == [0.25] * 5 + [0.75]
    assert run.calibration.unknown_class_labels == 0


def test_a_class_that_the_model_never_listed_is_a_counted_miss():
    run = Run(pairs([{"probabilities": {"a": 0.9, "b": 0.1}}] * 301, ["a"] * 300 + ["zebra"]))
    assert run.scored["adaptive"][-2:].tolist() == [COVERED, MISSED]
    assert (run.calibration.unknown_class_labels, run.labels) == (1, {"matched": 301})


def test_numbers_sent_as_text():
    assert Run(pairs([{"prediction": "12.5"}], ["14"])).scored["score"].tolist() == [1.5]


def test_bad_numbers_are_counted_with_their_reason_and_the_rest_go_on():
    bad = [
        {"prediction": math.nan},
        {"prediction": math.inf},
        {"prediction": 1, "std": -1},
        {"probabilities": {"a": 1.7}},
    ]
    run = Run(pairs([*bad, {"prediction": 1}, {"prediction": 1}], [0, 0, 0, 0, math.nan, 3]))
    assert {key: n for key, n in run.snapshot.rejected.items() if n} == {
        ("prediction", "bad_number"): 4,
        ("label", "bad_number"): 1,
    }
    assert run.model.predictions["rejected"] == 4
    assert run.scored["score"].tolist() == [2]


@pytest.mark.parametrize(
    ("score", "usual", "odd"),
    [
        ("normalised", {"prediction": 0, "std": 1}, {"prediction": 0, "std": 0}),
        ("cqr", {"lower": -1, "upper": 1}, {"lower": 5, "upper": -5}),
        ("cqr", {"lower": -9, "upper": 9}, {"lower": -0.1, "upper": 0.1}),  # the threshold is negative
    ],
)
def test_degenerate_spreads_give_finite_scores_and_no_swapped_interval(score, usual, odd):
    run = Run(pairs([usual] * 300 + [odd], noise(301)), f'[defaults]\nscore = "{score}"')
    assert run.labels == {"matched": 301}
    assert np.isfinite(run.scored["score"]).all()
    assert np.isfinite(run.issued["threshold"][-1])
    assert (run.issued["threshold"][-1] < 0) == (usual.get("upper") == 9)
    assert not (run.issued["lower"] > run.issued["upper"]).any()


@pytest.mark.parametrize("score", ["lac", "aps", "raps"])
@pytest.mark.parametrize(
    ("table", "truth"),
    [([1, 0, 0], [1, 0, 0]), ([0.7, 0.2, 0.0999], [0.7, 0.2, 0.1]), ([1 / 3] * 3, [1 / 3] * 3)],
)
def test_degenerate_probabilities_give_sound_sets_and_no_alarm(score, table, truth):
    labels = np.random.default_rng(1).choice(3, 3000, p=truth).tolist()
    run = Run(
        pairs([{"probabilities": dict(enumerate(table))}] * 3000, labels), f'[defaults]\nscore = "{score}"'
    )
    coverage = run.calibration.targets[0].intervals["adaptive"]
    assert coverage.scored > 2500
    assert coverage.covered / coverage.scored > 0.88  # over three standard errors below the target
    assert (run.model.streams[0].alerts.alarms, run.snapshot.episodes) == (0, ())


def test_a_null_label_then_a_real_one_is_scored_once():
    run = Run([{"id": "a", "prediction": 1}, {"id": "a", "label": None}, {"id": "a", "label": 3}])
    assert run.scored["score"].tolist() == [2]
    assert run.labels == {"rejected": 1, "matched": 1}


def test_repeated_labels():
    run = Run([{"id": "a", "prediction": 5}, *({"id": "a", "label": label} for label in (0, 0, 1))])
    assert run.labels == {"matched": 1, "duplicate": 1, "conflict": 1}
    assert run.scored["score"].tolist() == [5]


def test_one_label_scores_two_versions():
    run = Run([*({"id": "a", "version": n, "prediction": n} for n in (1, 2)), {"id": "a", "label": 10}])
    assert sorted(run.scored["score"]) == [8, 9]
    assert [version.name for version in run.model.versions] == ["1", "2"]
    assert (run.model.predictions["matched"], run.labels) == (2, {"matched": 1})


@pytest.mark.parametrize("date", ["2286-11-20T17:46:39Z", "1970-01-01T00:00:00Z"])
@pytest.mark.parametrize("stray", [{"prediction": 0}, {"label": 0}])
def test_one_wild_date_expires_no_pending_prediction(date, stray):
    waiting = [{"id": f"w{n}", "prediction": 0} for n in range(50)]
    traffic = pairs([{"prediction": 0}] * 200, noise(200))
    late = [{"id": each["id"], "label": 1} for each in waiting]
    events = [*waiting, *traffic[:200], {"id": "stray", "time": date, **stray}, *traffic[200:], *late]
    run = Run(events, '[defaults]\ndeadline = "1h"')
    assert run.model.predictions["matched"] == 250
    assert run.snapshot.retimed == date.startswith("2286")


def test_eight_labels_with_two_misses_are_warming():
    served = {"prediction": 0, "served_lower": -1, "served_upper": 1}
    run = Run(pairs([served] * 8, [0.5] * 6 + [5] * 2))
    assert run.calibration.warming
    assert run.calibration.targets[0].intervals["adaptive"].recent is None
    assert run.snapshot.episodes == ()


@pytest.mark.parametrize(("target", "rank"), [(0.975, 390), (0.995, 398)])
def test_a_target_is_not_rounded(target, rank):
    run = Run(
        pairs([{"prediction": 0}] * 399, range(1, 400)),
        f'[defaults]\nmethod = "rolling"\ncoverage = {target}',
    )
    view = run.calibration.targets[0]
    assert (view.target, view.threshold) == (target, rank)


def test_a_new_segment_borrows_the_model_s_threshold_and_user_ids_stay_under_the_cap():
    events = pairs([{"prediction": 0, "user": f"u{n}"} for n in range(300)], noise(300))
    settings = '[defaults]\nsegment_by = ["user"]\n[limits]\nsegments = '
    capped = Run(events, settings + "20")
    assert len(capped.model.streams) <= 22  # with the whole model and the pool
    assert capped.model.pooled >= 280
    assert capped.labels == {"matched": 300}
    result = Run(events, settings + "1000").result
    assert result.steps[-2].action == ISSUE
    assert result.segment_outcomes[-2].threshold == result.outcomes[-2].threshold > 0
