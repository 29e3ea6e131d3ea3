"""Full conformal prediction for least squares and ridge regression, exact and with no grid of candidates.

With the test row added to the fit, every residual is linear in the test row's own. So each training row has
one range of candidate labels over which it fits better than the test row, and a sweep over the ends of those
ranges finds the last candidate that conforms.

On exchangeable data, coverage is at least the target. Fixed weights that favour recent rows limit the loss
under drift: Barber, Candès, Ramdas and Tibshirani (2023), "Conformal prediction beyond exchangeability".
"""

import math
from fractions import Fraction
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from monitor.errors import MonitorError
from monitor.models.cross import exact_coverage
from monitor.models.outputs import Output, outputs
from monitor.records import Floats


class FullConformalRidge:
    """`penalty` is scikit-learn's ridge `alpha`; 0 gives least squares. The intercept is not penalised."""

    def __init__(self, *, coverage: float = 0.9, penalty: float = 0.0, intercept: bool = True) -> None:
        if not 0 <= penalty < math.inf:
            raise MonitorError(f"the penalty must be zero or more, not {penalty}")
        self._coverage = exact_coverage(coverage)
        self._penalty, self._intercept = penalty, intercept
        self._residuals = np.empty(0)

    def fit(self, features: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """`weights` count in the quantile, where the test row has 1. The fit itself is unweighted."""
        table, labels = _finite("features", features, 2), _finite("labels", labels, 1)
        weights = np.ones(len(labels)) if weights is None else _finite("weights", weights, 1)
        if not len(table) == len(labels) == len(weights) > 0:
            raise MonitorError("features, labels and weights need the same number of rows, and at least one")
        if not ((weights >= 0) & (weights <= 1)).all():
            raise MonitorError("weights must be from 0 to 1, which is the test row's weight")
        self._weights = weights
        self._needed = float(self._coverage * (Fraction(weights.sum()) + 1))

        # Centring and scaling change no prediction, and keep a column's units from passing for collinearity.
        self._centre = table.mean(axis=0) if self._intercept else np.zeros(table.shape[1])
        design = self._design(table)
        stacked = np.vstack([design, math.sqrt(self._penalty) * np.eye(table.shape[1], design.shape[1])])
        lengths = np.linalg.norm(stacked, axis=0)
        constant = np.append(np.ptp(table, axis=0) == 0, False) if self._intercept else False
        self._scale = np.where((lengths == 0) | constant, 1.0, lengths)
        left, sizes, right = np.linalg.svd(stacked / self._scale, full_matrices=False)
        kept = sizes > sizes[0] * max(stacked.shape) * np.finfo(float).eps
        self._basis, self._sizes, self._directions = left[: len(table), kept], sizes[kept], right[kept]
        self._coefficients = self._basis.T @ labels
        self._residuals = labels - self._basis @ self._coefficients
        return self

    def predict(self, features: ArrayLike) -> list[Output]:
        """One output a row. The served interval is the smallest that holds the whole conformal set."""
        table = _finite("features", features, 2)
        if not len(self._residuals):
            raise MonitorError("call `fit` before `predict`")
        if table.shape[1] != len(self._centre):
            raise MonitorError(f"fitted on {len(self._centre)} features, but given {table.shape[1]}")
        design = self._design(table) / self._scale
        along = design @ self._directions.T
        # A row that points where no training row does is fitted exactly, whatever its label.
        novel = np.linalg.norm(design - along @ self._directions, axis=1) > 1e-8 * np.linalg.norm(
            design, axis=1
        )
        whitened = along / self._sizes
        reach = np.full((2, len(table)), math.inf)
        for row in np.flatnonzero(~novel):
            pull = self._basis @ whitened[row]
            reach[:, row] = [self._reach(side * self._residuals, pull) for side in (-1, 1)]
        reach *= 1 + (whitened**2).sum(axis=1)  # from the residual after refitting to the one before
        centre = whitened @ self._coefficients
        return outputs(prediction=centre, served_lower=centre - reach[0], served_upper=centre + reach[1])

    def _design(self, table: Floats) -> Floats:
        return np.column_stack([table - self._centre, np.ones(len(table))]) if self._intercept else table

    def _reach(self, residuals: Floats, pull: Floats) -> float:
        """The largest test residual r ≥ 0 at which too little weight has |residual − pull × r| < r."""
        start, stop = np.zeros(len(pull)), np.full(len(pull), math.inf)
        for bound, slope in ((residuals, 1 + pull), (-residuals, 1 - pull)):  # each asks bound < slope × r
            with np.errstate(divide="ignore", invalid="ignore"):
                crossing = bound / slope
            start = np.where(slope > 0, np.maximum(start, crossing), start)
            stop = np.where(slope < 0, np.minimum(stop, crossing), stop)
            stop[(slope == 0) & (bound >= 0)] = 0
        starts, stops = start < stop, (start < stop) & (stop < math.inf)
        ends = np.concatenate([stop[stops], start[starts]])
        order = np.argsort(ends, kind="stable")  # the ranges are open, so at a tie the stops come first
        changes = np.concatenate([-self._weights[stops], self._weights[starts]])[order]
        last = np.flatnonzero(np.append(0.0, np.cumsum(changes)) < self._needed)[-1]
        return float(np.append(ends[order], math.inf)[last])


def _finite(name: str, values: ArrayLike, dimensions: int) -> Floats:
    array = np.asarray(values, float)
    if array.ndim != dimensions or not np.isfinite(array).all():
        raise MonitorError(f"{name} must be a {dimensions}-dimensional array of finite numbers")
    return array
