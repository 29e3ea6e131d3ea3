import json
import subprocess
import sys

import numpy as np
import pytest
from river import ensemble, linear_model, naive_bayes, optim, preprocessing
from sklearn.datasets import make_classification, make_multilabel_classification, make_regression
from sklearn.ensemble import (
    BaggingRegressor,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import BayesianRidge, LogisticRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from monitor.errors import MonitorError
from monitor.models import RiverAdapter, SklearnAdapter

FEATURES, LABELS = make_regression(80, 4, noise=10, random_state=0)
ROWS = [dict(enumerate(row)) for row in FEATURES]


def column(outputs, name):
    return [each[name] for each in json.loads(json.dumps(outputs))]


def test_importing_the_package_loads_no_heavy_library():
    heavy = "{'sklearn', 'river', 'kafka', 'numba', 'duckdb'}"
    code = f"import sys, monitor.models; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_classifier_gives_a_probability_for_each_class():
    features, labels = make_classification(60, n_classes=3, n_informative=4, random_state=0)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(features, np.array(list("cab"))[labels])
    (found,) = column(SklearnAdapter(model).predict(features[:1]), "probabilities")
    assert found == dict(zip("abc", model.predict_proba(features[:1])[0], strict=True))


def test_a_multi_label_classifier_gives_each_label_its_chance_of_being_present():
    features, labels = make_multilabel_classification(40, n_classes=3, random_state=0)
    labels[:, 2] = 0
    model = RandomForestClassifier(5, random_state=0).fit(features, labels)
    (found,) = column(SklearnAdapter(model).predict(features[:1]), "probabilities")
    first, second, _ = model.predict_proba(features[:1])
    assert found == {"0": first[0, 1], "1": second[0, 1], "2": 0.0}


def test_the_spread_of_a_forest_inside_a_pipeline_inside_a_search():
    pipeline = make_pipeline(StandardScaler(), RandomForestRegressor(5, random_state=0))
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [2, 4]}, cv=2).fit(FEATURES, LABELS)
    scaler, forest = search.best_estimator_
    votes = [tree.predict(scaler.transform(FEATURES)) for tree in forest.estimators_]
    found = SklearnAdapter(search, spread=True).predict(FEATURES)
    np.testing.assert_allclose(column(found, "prediction"), search.predict(FEATURES))
    np.testing.assert_allclose(column(found, "std"), np.std(votes, axis=0))


def test_bagging_members_get_their_own_columns_and_a_bayesian_model_gives_its_own_spread():
    bag = BaggingRegressor(Ridge(), 2, max_features=2, random_state=0).fit(FEATURES, LABELS)
    first = bag.estimators_[0].predict(FEATURES[:, bag.estimators_features_[0]])
    found = SklearnAdapter(bag, spread=True).predict(FEATURES)
    np.testing.assert_allclose(column(found, "std"), np.abs(first - bag.predict(FEATURES)))
    bayes = BayesianRidge().fit(FEATURES, LABELS)
    found = SklearnAdapter(bayes, spread=True).predict(FEATURES)
    np.testing.assert_allclose(column(found, "std"), bayes.predict(FEATURES, return_std=True)[1])


def test_a_pair_of_quantile_regressors():
    low, high = (QuantileRegressor(quantile=level, alpha=0).fit(FEATURES, LABELS) for level in (0.05, 0.95))
    (found,) = SklearnAdapter(quantiles=(low, high)).predict(FEATURES[:1])
    lower, upper = low.predict(FEATURES[:1])[0], high.predict(FEATURES[:1])[0]
    assert found == {"prediction": (lower + upper) / 2, "lower": lower, "upper": upper}


def test_a_river_classifier_says_nothing_until_it_has_met_a_class():
    model = preprocessing.StandardScaler() | naive_bayes.GaussianNB()
    adapter = RiverAdapter(model)
    assert adapter.predict_one(ROWS[0]) == {}
    for row, label in zip(ROWS, LABELS, strict=True):
        model.learn_one(row, bool(label > 0))
    expected = model.predict_proba_one(ROWS[0])
    assert adapter.predict_one(ROWS[0]) == {
        "probabilities": {"True": expected[True], "False": expected[False]}
    }


def test_a_river_ensemble_with_quantiles():
    model = preprocessing.StandardScaler() | ensemble.BaggingRegressor(
        linear_model.LinearRegression(), 2, seed=0
    )
    low, high = (linear_model.LinearRegression(loss=optim.losses.Quantile(level)) for level in (0.05, 0.95))
    for row, label in zip(ROWS, LABELS, strict=True):
        for each in (model, low, high):
            each.learn_one(row, label)
    scaler, bag = model.steps.values()
    point, row = model.predict_one(ROWS[0]), ROWS[0]
    spread = abs(bag.models[0].predict_one(scaler.transform_one(row)) - point)
    assert RiverAdapter(model, spread=True, quantiles=(low, high)).predict_one(row) == pytest.approx(
        {"prediction": point, "std": spread, "lower": low.predict_one(row), "upper": high.predict_one(row)}
    )


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (SklearnAdapter, "give a model"),
        (lambda: SklearnAdapter(LinearSVC()), "no probabilities"),
        (lambda: SklearnAdapter(LogisticRegression(), spread=True), "is a classifier"),
        (lambda: SklearnAdapter(GradientBoostingRegressor(), spread=True), "needs a random forest"),
        (lambda: SklearnAdapter(Ridge().fit(FEATURES, FEATURES)).predict(FEATURES), "several targets"),
        (lambda: RiverAdapter(linear_model.LinearRegression(), spread=True), "needs an ensemble"),
    ],
)
def test_misuse_is_named(misuse, cause):
    with pytest.raises(MonitorError, match=cause):
        misuse()
