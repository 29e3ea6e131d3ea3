"""`Calibrator` beside river and MAPIE, in labels per CPU-second.

Every label is predicted, judged and learned. The peers wrap a model that costs nothing, so that only
their conformal work is timed.
"""

import time
import warnings

import numpy as np

from monitor import Calibrator
from tests.benchmarks.table import against

REPEATS = 3


def _rate(work, count):
    """The best of a few runs, since other processes can only slow one down."""
    best = float("inf")
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        best = min(best, time.process_time() - start)
    return count / best


def _labels(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def arrays(window, count):
    calibrator, labels = Calibrator(window=window), _labels(count)
    calibrator.run(np.zeros(window + 1000), _labels(window + 1000, seed=1))
    predictions = np.zeros(count)
    fresh = iter([_labels(count, seed) for seed in range(2, 1 + REPEATS)] + [labels])
    return _rate(lambda: calibrator.run(predictions, next(fresh)), count)


def one_at_a_time(count):
    calibrator, labels = Calibrator(), _labels(count).tolist()

    def work():
        for label in labels:
            calibrator.update_one(calibrator.predict_one(0.0), label)

    work()
    return _rate(work, count)


def river(window, count):
    from river import base, conf

    class Zero(base.Regressor):
        def learn_one(self, x, y):
            pass

        def predict_one(self, x):
            return 0.0

    model, features = conf.RegressionJackknife(Zero(), confidence_level=0.9, window_size=window), {}
    labels = _labels(count).tolist()
    for label in _labels(window, seed=1).tolist():
        model.learn_one(features, label)

    def work():
        for label in labels:
            model.predict_one(features, with_interval=True)
            model.learn_one(features, label)

    return _rate(work, count)


def mapie(count):
    from mapie.regression import TimeSeriesRegressor
    from sklearn.dummy import DummyRegressor

    features, labels = np.zeros((1000, 1)), _labels(count)
    estimator = DummyRegressor(strategy="constant", constant=0.0).fit(features, _labels(1000))
    model = TimeSeriesRegressor(estimator, method="aci", cv="prefit").fit(features, _labels(1000, seed=1))

    def work():
        # This one call makes the interval, judges the label and moves α. It leaves the scores as they are.
        for index in range(count):
            model.adapt_conformal_inference(features[:1], labels[index : index + 1], 0.005, 0.9)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _rate(work, count)


def rows(scale=1.0):
    """`scale` shrinks the runs, but not the windows."""
    many, some, few = int(1_000_000 * scale), int(200_000 * scale), int(2000 * scale)
    small = arrays(1000, many)
    measured = [
        ("Calibrator, arrays, window 1,000, against river", small, river(1000, some), 2),
        ("Calibrator, arrays, window 10,000, against river", arrays(10_000, many), river(10_000, some), 3),
        ("Calibrator, window 1,000,000, against itself at 1,000", arrays(1_000_000, many), small, 0.25),
        ("Calibrator, one event a call, against MAPIE with ACI", one_at_a_time(some), mapie(few), 50),
    ]
    return [against(*row) for row in measured]
