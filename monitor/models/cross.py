"""Jackknife+ and CV+: intervals with no held-out data.

Barber, Candès, Ramdas and Tibshirani (2021), "Predictive inference with the jackknife+". On exchangeable
data, with a target of 1 − α, jackknife+ covers at least 1 − 2α and CV+ at least 1 − 2α − √(2/n). Both are
usually close to the target itself.
"""

import math
from fractions import Fraction
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from monitor.errors import MonitorError
from monitor.models.adapters import Estimator, Features
from monitor.models.outputs import Output, outputs
from monitor.records import Floats

_CELLS = 2**22  # of the table of test rows by training rows that is held at once


def exact_coverage(coverage: float) -> Fraction:
    """The target as the decimal that was written, so that 90% of 10 is 9 and no more."""
    if not 0 < coverage < 1:
        raise MonitorError(f"coverage must be between 0 and 1, not {coverage}")
    return Fraction(str(coverage))


class CVPlus:
    """Fits a copy of a scikit-learn regressor without each fold, and one on all rows for the prediction.

    `folds` is a number of shuffled folds, or a scikit-learn splitter that holds each row out once.
    """

    def __init__(
        self,
        estimator: Estimator,
        *,
        coverage: float = 0.9,
        folds: object = 10,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        from sklearn.model_selection import KFold

        self._estimator, self._jobs = estimator, jobs
        self._coverage = exact_coverage(coverage)
        self._splitter = KFold(folds, shuffle=True, random_state=seed) if isinstance(folds, int) else folds
        self._models: list[Estimator] = []

    def fit(self, features: Features, labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        from sklearn.base import clone
        from sklearn.model_selection import cross_validate
        from sklearn.utils import _safe_indexing  # public and documented, despite its name

        labels = np.asarray(labels, float).ravel()
        fitted = cross_validate(
            self._estimator,
            features,
            labels,
            groups=groups,
            cv=self._splitter,
            n_jobs=self._jobs,
            scoring=_no_score,
            return_estimator=True,
            return_indices=True,
            error_score="raise",
        )
        folds = fitted["indices"]["test"]
        rows = np.concatenate(folds)
        if not np.array_equal(np.sort(rows), np.arange(len(labels))):
            raise MonitorError("CV+ needs folds that hold each row out exactly once")
        held_out = [
            np.ravel(model.predict(_safe_indexing(features, fold)))
            for model, fold in zip(fitted["estimator"], folds, strict=True)
        ]
        self._errors = np.abs(labels[rows] - np.concatenate(held_out))
        self._fold_sizes = [len(fold) for fold in folds]
        self._whole = clone(self._estimator).fit(features, labels)
        self._models = fitted["estimator"]
        return self

    def predict(self, features: Features) -> list[Output]:
        """One output a row, with its interval as `served_lower` and `served_upper`."""
        if not self._models:
            raise MonitorError("call `fit` before `predict`")
        by_fold = np.column_stack([model.predict(features) for model in self._models])
        lower, upper = np.empty((2, len(by_fold)))
        step = max(1, _CELLS // len(self._errors))
        for start in range(0, len(by_fold), step):
            part = slice(start, start + step)
            centres = np.repeat(by_fold[part], self._fold_sizes, axis=1)
            lower[part], upper[part] = -self._upper_end(-centres), self._upper_end(centres)
        return outputs(prediction=self._whole.predict(features), served_lower=lower, served_upper=upper)

    def _upper_end(self, centres: Floats) -> Floats:
        rank = math.ceil(self._coverage * (len(self._errors) + 1))
        if rank > len(self._errors):
            return np.full(len(centres), math.inf)
        return np.partition(centres + self._errors, rank - 1, axis=1)[:, rank - 1]


class JackknifePlus(CVPlus):
    """CV+ with one fold a row, so as many fits as there are rows."""

    def __init__(self, estimator: Estimator, *, coverage: float = 0.9, jobs: int | None = None) -> None:
        from sklearn.model_selection import LeaveOneOut

        super().__init__(estimator, coverage=coverage, folds=LeaveOneOut(), jobs=jobs)


def _no_score(*_: object) -> float:
    return 0.0
