"""One payment in a hundred is fraud. Only fraud is ever labelled, by a chargeback within 30 days."""

import csv
import json
from typing import NamedTuple

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.replay.run import Files, replay
from tests.support.events import DAY, START
from tests.support.files import write_rows

DAYS, DAILY, DEADLINE = 180, 700, 30


class Payments(NamedTuple):
    day: np.ndarray
    fraud: np.ndarray
    warm: np.ndarray  # it was given a set
    covered: np.ndarray  # by the truth, which the monitor learns late or never
    summary: object


def simulate(folder, seed, *, per_class=True):
    draw, count = np.random.default_rng(seed), DAYS * DAILY
    day = np.sort(draw.uniform(0, DAYS, count))
    fraud = draw.random(count) < 0.01
    risk = 1 / (1 + np.exp(-draw.normal(np.where(fraud, -2.0, -5.5), 1.3)))
    # Blatant fraud is disputed soonest, so an immature cohort's chargebacks are a biased sample.
    disputed = day + 0.99 * DEADLINE * draw.beta(1.5, 1 + 20 * risk)
    rows = [
        {"id": n, "time": START + DAY * day[n], "p_fraud": risk[n], "p_legitimate": 1 - risk[n]}
        for n in range(count)
    ]
    for n in np.flatnonzero(fraud & (disputed < DAYS)):
        rows[n] |= {"label": "fraud", "label_time": START + DAY * disputed[n]}
    settings = {"default_label": "legitimate", "deadline": f"{DEADLINE}d", "per_class": per_class}
    files = Files(write_rows(folder / "payments.csv", rows), decisions=folder / "decisions.csv")
    summary = replay(files, parse_settings({"defaults": settings}))
    with files.decisions.open() as file:
        sets = {int(row["id"]): row["set"] for row in csv.DictReader(file)}
    warm = np.array([bool(sets[n]) for n in range(count)])
    truths = np.where(fraud, "fraud", "legitimate")
    covered = np.array([truths[n] in json.loads(sets[n] or "[]") for n in range(count)])
    return Payments(day, fraud, warm, covered, summary)


@pytest.fixture(scope="module", params=[0, 1])
def payments(request, tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("fraud"), request.param)


def test_nothing_is_learned_before_the_first_cohort_is_mature(payments):
    assert not payments.warm[payments.day < DEADLINE].any()
    assert payments.warm[payments.day > DEADLINE + 2].all()


@pytest.mark.parametrize("of_fraud", [True, False])
def test_each_class_is_covered_in_every_month_from_then_on(payments, of_fraud):
    mine = payments.warm & (payments.fraud == of_fraud)
    months = [mine & (payments.day // 30 == month) for month in range(1, DAYS // 30)]
    for chosen in [*months, mine]:
        # Three standard errors, of these payments and of a window that is as large but at most 1,000.
        error = np.sqrt(0.09 / chosen.sum() + 0.09 / min(chosen.sum(), 1000))
        assert payments.covered[chosen].mean() == pytest.approx(0.9, abs=3 * error)


def test_every_payment_is_counted_once_and_no_alert_opens(payments):
    counts = payments.summary.predictions
    assert counts["matched"] == payments.summary.labels["matched"]
    assert counts["matched"] + counts["defaulted"] + counts["pending"] == DAYS * DAILY
    mature = ~payments.fraud & (payments.day < DAYS - DEADLINE)
    assert counts["defaulted"] == pytest.approx(mature.sum(), abs=2 * DAILY)
    assert payments.summary.alerts == []


def test_with_one_threshold_the_rare_class_is_missed(tmp_path):
    payments = simulate(tmp_path, 0, per_class=False)
    assert payments.covered[payments.warm].mean() == pytest.approx(0.9, abs=0.01)
    assert payments.covered[payments.warm & payments.fraud].mean() < 0.2
