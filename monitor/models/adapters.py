"""From a fitted scikit-learn estimator or a river model to the fields of a prediction event."""

import inspect
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

from monitor.errors import MonitorError
from monitor.models.outputs import Output, outputs
from monitor.records import Floats

# Both libraries go by duck typing, for their models and for the tables that those take.
Estimator: TypeAlias = Any
Features: TypeAlias = Any


class SklearnAdapter:
    """A fitted estimator, pipeline or search. A classifier gives `probabilities`, a regressor `prediction`.

    `spread=True` adds `std`, for the `normalised` score: the spread of a forest's or a bagging ensemble's
    members, or a Bayesian model's own. `quantiles=(low, high)`, two fitted quantile regressors, adds `lower`
    and `upper`, for the `cqr` score; with no estimator beside them, the prediction is their midpoint.
    """

    def __init__(
        self,
        estimator: Estimator | None = None,
        *,
        spread: bool = False,
        quantiles: tuple[Estimator, Estimator] | None = None,
    ) -> None:
        from sklearn.base import is_classifier

        self._estimator: Estimator = getattr(estimator, "best_estimator_", estimator)
        self._spread, self._quantiles = spread, quantiles
        self._classifies = estimator is not None and is_classifier(estimator)
        _check_parts(estimator, self._classifies, spread, quantiles)
        if self._classifies and not hasattr(estimator, "predict_proba"):
            raise MonitorError(
                f"{type(estimator).__name__} gives no probabilities: wrap it in CalibratedClassifierCV"
            )
        if spread and not _has_spread(self._estimator):
            raise MonitorError(
                "`spread` needs a random forest, extra trees, bagging, or a `predict` that takes `return_std`"
            )

    def predict(self, features: Features) -> list[Output]:
        """One output a row."""
        if self._classifies:
            return self._probabilities(features)
        columns = {}
        if self._quantiles:
            columns["lower"], columns["upper"] = (model.predict(features) for model in self._quantiles)
        if self._estimator is None:
            return outputs(prediction=(columns["lower"] + columns["upper"]) / 2, **columns)
        prediction = self._estimator.predict(features)
        if self._spread:
            columns["std"] = _spread(self._estimator, features)
        return outputs(prediction=prediction, **columns)

    def _probabilities(self, features: Features) -> list[Output]:
        rows = self._estimator.predict_proba(features)
        if isinstance(rows, list):
            # Multi-label: a table for each label, whose column for 1 is the one wanted.
            classes = self._estimator.classes_
            if any(not set(np.asarray(each).tolist()) <= {0, 1} for each in classes):
                raise MonitorError("the model predicts several targets: monitor each as a model of its own")
            rows = np.column_stack([table @ (each == 1) for table, each in zip(rows, classes, strict=True)])
            names = list(map(str, range(len(classes))))
        else:
            names = list(map(str, self._estimator.classes_))
        return [{"probabilities": dict(zip(names, row, strict=True))} for row in rows.tolist()]


class RiverAdapter:
    """A river model or pipeline, which may go on learning. The options are those of `SklearnAdapter`."""

    def __init__(
        self,
        model: Estimator | None = None,
        *,
        spread: bool = False,
        quantiles: tuple[Estimator, Estimator] | None = None,
    ) -> None:
        from river.base import Classifier

        self._model, self._spread, self._quantiles = model, spread, quantiles
        self._steps = list(getattr(model, "steps", {"only": model}).values())
        self._classifies = isinstance(self._steps[-1], Classifier)
        _check_parts(model, self._classifies, spread, quantiles)
        if spread and not hasattr(self._steps[-1], "models"):
            raise MonitorError("`spread` needs an ensemble, such as ARFRegressor or BaggingRegressor")

    def predict_one(self, features: Mapping[Hashable, object]) -> Output:
        """Empty while a classifier has met no class."""
        model: Estimator = self._model
        if self._classifies:
            chances = {str(name): float(value) for name, value in model.predict_proba_one(features).items()}
            return {"probabilities": chances} if chances else {}
        output: Output = {}
        if self._quantiles:
            output["lower"], output["upper"] = (float(each.predict_one(features)) for each in self._quantiles)
        middle = (output["lower"] + output["upper"]) / 2 if model is None else model.predict_one(features)
        output["prediction"] = float(middle)
        if self._spread:
            *transformers, ensemble = self._steps
            for transformer in transformers:
                features = transformer.transform_one(features)
            output["std"] = float(np.std([member.predict_one(features) for member in ensemble.models] or 0))
        return output


def _check_parts(model: object, classifies: bool, spread: bool, quantiles: object) -> None:
    if model is None and (spread or not quantiles):
        raise MonitorError("give a model, or `quantiles` alone")
    if classifies and (spread or quantiles):
        raise MonitorError("`spread` and `quantiles` are for regressors, and this model is a classifier")


def _has_spread(estimator: Estimator) -> bool:
    from sklearn.ensemble import BaggingRegressor, ExtraTreesRegressor, RandomForestRegressor

    if hasattr(estimator, "steps"):
        return _has_spread(estimator[-1])
    # Boosting has `estimators_` too, but those are corrections, not opinions.
    averages = isinstance(estimator, RandomForestRegressor | ExtraTreesRegressor | BaggingRegressor)
    return averages or "return_std" in inspect.signature(estimator.predict).parameters


def _spread(estimator: Estimator, features: Features) -> Floats:
    from sklearn.utils import check_array

    if hasattr(estimator, "steps"):
        return _spread(estimator[-1], estimator[:-1].transform(features) if len(estimator) > 1 else features)
    if not hasattr(estimator, "estimators_"):
        return np.asarray(estimator.predict(features, return_std=True)[1])
    # The members were fitted on a bare array, and those of bagging on some of its columns.
    table = check_array(features, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    columns = getattr(estimator, "estimators_features_", [slice(None)] * len(estimator.estimators_))
    votes = [each.predict(table[:, own]) for each, own in zip(estimator.estimators_, columns, strict=True)]
    return np.asarray(np.std(votes, axis=0))
