"""Published results, through `Calibrator`."""

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from monitor import Calibrator
from tests.support.shared import shared_file


def three_ways(features, labels, seed):
    train_x, rest_x, train_y, rest_y = train_test_split(features, labels, test_size=0.4, random_state=seed)
    held_x, test_x, held_y, test_y = train_test_split(rest_x, rest_y, test_size=0.5, random_state=seed)
    return (train_x, train_y), (held_x, held_y), (test_x, test_y)


def test_split_conformal_sets():
    train, held, test = three_ways(
        *make_classification(6000, n_classes=3, n_informative=6, random_state=0), 0
    )
    model = LogisticRegression(max_iter=1000).fit(*train)
    calibrator = Calibrator(method="split").fit(probabilities=model.predict_proba(held[0]), label=held[1])
    results = calibrator.run(probabilities=model.predict_proba(test[0]), label=test[1])
    assert calibrator.threshold == pytest.approx(0.802, abs=0.0005)
    assert results.covered.mean() == pytest.approx(0.898, abs=0.00051)
    assert np.bincount(results.sets.sum(axis=1)).tolist() == [0, 393, 701, 106]


def test_split_conformal_intervals():
    train, held, test = three_ways(*make_regression(1000, n_features=10, noise=20, random_state=42), 42)
    model = RandomForestRegressor(100, random_state=42).fit(*train)
    calibrator = Calibrator(method="split").fit(model.predict(held[0]), held[1])
    exact = np.sort(np.abs(held[1] - model.predict(held[0])))[180]  # the forest varies with scikit-learn
    assert calibrator.threshold == exact == pytest.approx(86.94, rel=0.1)
    predictions = model.predict(test[0])
    assert calibrator.run(predictions, test[1]).covered.mean() == np.mean(
        np.abs(test[1] - predictions) <= exact
    )


def airfoil_coverage(splits):
    """Tibshirani, Barber, Candès and Ramdas (2019): unshifted, shifted, and shifted with weights."""
    table = np.loadtxt(shared_file("papers/airfoil.tsv"))
    features, labels = np.column_stack([table[:, :5], np.ones(len(table))]), table[:, 5]
    features[:, [0, 4]] = np.log(features[:, [0, 4]])
    weights, random, found = np.exp(features[:, 4] - features[:, 0]), np.random.default_rng(0), []
    for _ in range(splits):
        train, held, test = np.split(random.permutation(len(table)), [len(table) // 4, len(table) // 2])
        predictions = features @ np.linalg.lstsq(features[train], labels[train])[0]
        shifted = random.choice(test, len(test), p=weights[test] / weights[test].sum())
        plain = Calibrator(method="split").fit(predictions[held], labels[held])
        weighted = Calibrator(method="split").fit(predictions[held], labels[held], weight=weights[held])
        runs = (
            plain.run(predictions[test], labels[test]),
            plain.run(predictions[shifted], labels[shifted]),
            weighted.run(predictions[shifted], labels[shifted], weight=weights[shifted]),
        )
        found.append([run.covered.mean() for run in runs])
    return np.mean(found, axis=0)


def test_weights_restore_coverage_under_covariate_shift():
    # The paper has 2,000 splits. Over 500, the shifted figures have a standard error of about 0.003.
    assert airfoil_coverage(500) == pytest.approx([0.902, 0.822, 0.908], abs=0.008)
