import math

import numpy as np
import pytest
from mapie.regression import CrossConformalRegressor
from sklearn.datasets import make_regression
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from monitor.errors import MonitorError
from monitor.models import CVPlus, FullConformalRidge, JackknifePlus, cross
from tests.support.shared import shared_file


def ends(outputs):
    return np.array([(each["served_lower"], each["served_upper"]) for each in outputs])


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.95])
@pytest.mark.parametrize(
    "folds", [LeaveOneOut(), KFold(5, shuffle=True, random_state=1)], ids=["jackknife", "cv"]
)
@pytest.mark.parametrize(
    "model",
    [make_pipeline(StandardScaler(), Ridge()), DecisionTreeRegressor(random_state=0)],
    ids=["ridge", "tree"],
)
def test_intervals_agree_with_mapie(model, folds, coverage, monkeypatch):
    monkeypatch.setattr(cross, "_CELLS", 500)  # several chunks
    features, labels = make_regression(93, 4, noise=15, random_state=3)
    train, test = slice(63), slice(63, None)
    jackknife = isinstance(folds, LeaveOneOut)
    ours = (
        JackknifePlus(model, coverage=coverage)
        if jackknife
        else CVPlus(model, coverage=coverage, folds=folds)
    )
    theirs = CrossConformalRegressor(model, confidence_level=coverage, method="plus", cv=folds)
    _, expected = theirs.fit_conformalize(features[train], labels[train]).predict_interval(features[test])
    found = ends(ours.fit(features[train], labels[train]).predict(features[test]))
    np.testing.assert_allclose(found, expected[:, :, 0], rtol=0, atol=1e-9)


@pytest.mark.parametrize("predictor", [JackknifePlus(LinearRegression()), FullConformalRidge(penalty=100)])
def test_nine_rows_are_the_fewest_for_a_finite_interval_at_90_percent(predictor):
    features, labels = make_regression(10, 1, noise=1, random_state=0)
    assert np.isfinite(ends(predictor.fit(features[:9], labels[:9]).predict(features[9:]))).all()
    assert ends(predictor.fit(features[:8], labels[:8]).predict(features[9:])).tolist() == [
        [-math.inf, math.inf]
    ]


def conforms(features, labels, weights, row, candidate, penalty, coverage):
    """The definition: refit with the candidate, and rank its residual."""
    table, values = np.vstack([features, row]), np.append(labels, candidate)
    design = np.column_stack([table, np.ones(len(table))])
    gram = design.T @ design + np.diag([penalty] * table.shape[1] + [0])
    errors = np.abs(values - design @ np.linalg.solve(gram, design.T @ values))
    return weights[errors[:-1] < errors[-1]].sum() < coverage * (weights.sum() + 1)


@pytest.mark.parametrize("seed", range(24))
def test_full_conformal_matches_refitting_at_every_candidate(seed):
    random = np.random.default_rng(seed)
    features = random.standard_t(2, (14, 3))
    labels = features.sum(axis=1) + random.normal(size=14)
    weights = random.uniform(0.3, 1, 14) if seed % 2 else np.ones(14)
    penalty = [0.0, 2.0][seed // 2 % 2]
    row = random.normal(size=3) * [1, 6, 40][seed % 3]  # far rows give split and unbounded sets
    predictor = FullConformalRidge(coverage=0.75, penalty=penalty).fit(features, labels, weights)
    (output,) = predictor.predict([row])
    assert output["prediction"] == pytest.approx(Ridge(penalty).fit(features, labels).predict([row])[0])

    def inside(candidate):
        return conforms(features, labels, weights, row, candidate, penalty, 0.75)

    for end, outwards in ((output["served_lower"], -1), (output["served_upper"], 1)):
        if math.isinf(end):
            assert inside(outwards * 1e9)
        else:
            assert inside(end - outwards * 1e-6)
            assert not any(inside(end + outwards * gap) for gap in np.geomspace(1e-6, 1e7, 80))


def test_full_conformal_covers_exchangeable_data():
    random = np.random.default_rng(0)
    covered = []
    for _ in range(2000):
        features = random.normal(size=(20, 5))
        labels = features[:, 0] + random.standard_t(2, 20)
        ((lower, upper),) = ends(FullConformalRidge().fit(features[1:], labels[1:]).predict(features[:1]))
        covered.append(lower <= labels[0] <= upper)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)  # three standard errors


def test_units_and_redundant_columns_change_nothing_but_a_new_direction_is_unbounded():
    features, labels = make_regression(41, 2, noise=5, random_state=0)
    plain = FullConformalRidge().fit(features[:40], labels[:40]).predict(features[40:])
    odd = np.column_stack([features * [1e-9, 1e9], features[:, 0], np.full(41, 0.1)])
    predictor = FullConformalRidge().fit(odd[:40], labels[:40])
    np.testing.assert_allclose(ends(predictor.predict(odd[40:])), ends(plain))
    assert np.isinf(ends(predictor.predict(odd[40:] + np.array([0, 0, 0, 1])))).all()


@pytest.mark.parametrize(("decay", "coverage", "width"), [(1.0, 0.852, 0.565), (0.99, 0.890, 0.606)])
def test_the_elec2_result_of_barber_et_al_2023(decay, coverage, width):
    table = np.genfromtxt(shared_file("papers/elec2_morning.csv"), delimiter=",", names=True)
    features = np.column_stack([table[name] for name in table.dtype.names if name != "transfer"])
    labels = table["transfer"]
    predictor = FullConformalRidge(intercept=False)
    found = [
        predictor.fit(features[:row], labels[:row], decay ** np.arange(row, 0, -1)).predict(features[[row]])[
            0
        ]
        for row in range(100, len(labels))
    ]
    lower, upper = ends(found).T
    measured = np.mean((lower <= labels[100:]) & (labels[100:] <= upper)), np.mean(upper - lower)
    print(f"weights {decay}^age: coverage {measured[0]:.4f}, width {measured[1]:.4f}")
    # One unit of the last published digit. The exact weighted width is 0.6068. Testing candidates only at the
    # ties between residuals, as other code for this experiment does, loses about 0.0005 to rounding there.
    assert measured == pytest.approx((coverage, width), abs=0.001)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda: CVPlus(Ridge(), coverage=90), "between 0 and 1"),
        (lambda: CVPlus(Ridge()).predict([[1]]), "before `predict`"),
        (lambda: CVPlus(Ridge(), folds=ShuffleSplit(2)).fit(np.eye(20), range(20)), "exactly once"),
        (lambda: FullConformalRidge(penalty=-1), "zero or more"),
        (lambda: FullConformalRidge().fit([[1], [2]], [1, math.nan]), "finite"),
        (lambda: FullConformalRidge().fit([[1], [2]], [1, 2], [1, 5]), "from 0 to 1"),
        (lambda: FullConformalRidge().fit([[1], [2]], [1, 2]).predict([[1, 2]]), "fitted on 1"),
    ],
)
def test_misuse_is_named(misuse, cause):
    with pytest.raises(MonitorError, match=cause):
        misuse()
