"""What calibration shows of one stream."""

import msgspec

Rung = tuple[float, float, float | None]


class Coverage(msgspec.Struct, frozen=True, gc=False):
    scored: int
    covered: int
    recent: float | None  # over the last `gauge_span` scored; None until there are enough


class ClassView(msgspec.Struct, frozen=True, gc=False):
    name: str
    coverage: Coverage  # adaptive
    threshold: float | None  # under per-class calibration


class TargetView(msgspec.Struct, frozen=True, kw_only=True):
    target: float
    alpha: float
    threshold: float | None  # None while warming; for the signed score, the upper side's
    lower_threshold: float | None = None  # for the signed score
    frozen_threshold: float | None = None
    intervals: dict[
        str, Coverage
    ]  # "adaptive", "frozen" and, where predictions say what they served, "served"
    width: float | None  # the recent mean of finite widths or set sizes
    frozen_width: float | None = None
    width_sum: float = 0.0  # of the finite ones, since the start
    width_count: int = 0
    infinite: int = 0
    empty: int = 0
    extrapolated: int = 0
    risk: float | None = None  # multi-label sets: the recent mean false-negative rate
    risk_sum: float = 0.0
    classes: tuple[ClassView, ...] = ()  # at most `class_series` of them
    # Under per-class calibration, in place of `threshold`. A class not named is warming, and in every set.
    class_thresholds: dict[str, float] | None = None
    # Where predictions have weights: (weight, threshold, lower_threshold), rising. One of a weight up to a
    # rung's is given that rung's thresholds at most.
    by_weight: tuple[Rung, ...] = ()


class CalibrationView(msgspec.Struct, frozen=True, kw_only=True):
    score: str  # empty until the first prediction settles it
    method: str
    sets: bool  # a classifier: widths are set sizes
    warming: bool  # too few labels for a threshold of its own
    window_size: int
    unknown_class_labels: int = 0
    gauge_span: int = 1000  # scored predictions that a recent coverage spans
    targets: tuple[TargetView, ...]
    raps_penalty: float = 0.0
    raps_free_ranks: int = 0
