"""A stream's contents from its settings, and what of them survives a change of settings."""

import functools
import math
from fractions import Fraction

import msgspec
import numpy as np

from monitor.config.calibration import CalibrationSettings
from monitor.config.types import DAY
from monitor.events.batch import hash_text
from monitor.records import zeros
from monitor.stats.calibration import layout
from monitor.stats.calibration.controllers import DTACI_STEPS, FAST_STEPS
from monitor.stats.calibration.layout import Stream
from monitor.stats.calibration.memory import TABLES, Contents, row_counts
from monitor.stats.calibration.tickets import SIGNATURE_BITS

_EXPERTS = {"adaptive": len(FAST_STEPS), "dtaci": len(DTACI_STEPS)}
_DEFAULT_STEPS = {"aci": 0.005, "pid": 0.1}
_BASELINE = ("baseline", "baseline_labels", "baseline_from", "baseline_until", "baseline_time")
_NO_ENTRIES = np.empty((0, 1))


def fresh(settings: CalibrationSettings, *, seed: int, segment: bool, class_room: int) -> Contents:
    rows = zeros(layout.STREAM, 1)
    stream: Stream = rows[0]
    _apply(stream, settings)
    stream.seed, stream.class_room, stream.started = seed, class_room, -math.inf
    sides = 2 if settings.score == "signed" else 1
    stream.lane_count = max(sides, class_room * settings.per_class)
    stream.signature = _signature(settings, seed)
    contents: Contents = {table: zeros(TABLES[table], count) for table, count in row_counts(stream).items()}
    contents |= {"stream": rows, "queues": [_NO_ENTRIES] * stream.lane_count}
    contents["baselines"] = contents["queues"].copy()

    alphas, needs = zip(*(_miss_rate(each, sides, settings.window) for each in settings.targets), strict=True)
    stream.borrow_below = max(*needs, min(settings.window, settings.segment_labels)) if segment else 0
    tracks, experts = contents["tracks"], contents["experts"]
    tracks["alpha"] = tracks["level"] = alphas * stream.lane_count
    tracks["needs"], tracks["frozen"] = needs * stream.lane_count, math.nan
    experts["level"], experts["weight"] = (
        np.repeat(tracks["alpha"], stream.experts),
        1 / max(1, stream.experts),
    )
    contents["lanes"]["usual_weight"] = 1.0
    contents["tallies"]["target"] = settings.targets
    return contents


@functools.lru_cache(256)
def _miss_rate(target: float, sides: int, window: int) -> tuple[float, int]:
    """A side's miss rate, and the labels that a threshold for it needs."""
    alpha = (1 - Fraction(str(target))) / sides  # exactly, since 1 - 0.9 is not 0.1 in floating point
    return float(alpha), min(window, math.ceil(1 / alpha) - 1)


def _apply(stream: Stream, settings: CalibrationSettings) -> None:
    stream.score, stream.method = (
        layout.SCORES.index(settings.score or ""),
        layout.METHODS.index(settings.method),
    )
    stream.targets, stream.window, stream.span = len(settings.targets), settings.window, settings.gauge_span
    stream.max_age = settings.window_age or math.inf
    stream.step = settings.step or _DEFAULT_STEPS.get(settings.method, 0.0)
    stream.growth = -math.log(settings.decay) if settings.method == "decayed" else 0.0
    stream.penalty, stream.free_ranks = settings.raps_penalty, settings.raps_free_ranks
    stream.per_class, stream.inferred = settings.per_class, settings.score is None
    stream.weighted = settings.method == "decayed" or settings.score == "multilabel"
    stream.experts = _EXPERTS.get(settings.method, 0)
    stream.notes = stream.experts * (2 if settings.method == "dtaci" else 1)
    # A label outage can hold a prediction for a second deadline.
    stream.patience = 2 * getattr(settings, "deadline", 30 * DAY)


def _signature(settings: CalibrationSettings, salt: int) -> int:
    meaning = (settings.score, settings.method, settings.targets, settings.per_class, int(salt))
    return 1 + hash_text(msgspec.json.encode(meaning).decode()) % ((1 << SIGNATURE_BITS) - 1)


def restart_baseline(contents: Contents) -> None:
    stream: Stream = contents["stream"][0]
    stream.baseline, stream.baseline_labels = layout.GATHERING, 0
    stream.baseline_from = stream.baseline_until = stream.issued
    contents["lanes"]["baseline_labels"] = 0
    contents["baselines"] = [_NO_ENTRIES] * stream.lane_count


def rescale(contents: Contents) -> None:
    """Make the stream a weighted one, whose next label weighs 1."""
    stream: Stream = contents["stream"][0]
    stream.weighted, stream.rescaled = True, stream.learned
    contents["lanes"]["origin"] = contents["lanes"]["learned"]


def carry_over(
    old: Contents, new: Contents, before: CalibrationSettings, after: CalibrationSettings
) -> list[str]:
    """Copy into `new`, which is fresh, all of `old` that still applies. Gives phrases for the rest."""
    was: Stream = old["stream"][0]
    now: Stream = new["stream"][0]
    if after.score is None and (before.score is None or was.score in (layout.ABSOLUTE, layout.LAC)):
        now.score = was.score
    for name in ("issued", "learned", "classes_seen", "unknown_labels", "started", "borne_out"):
        setattr(now, name, getattr(was, name))
    tokens = old["classes"]["token"][:: was.targets]
    new["classes"]["token"][: len(tokens) * now.targets] = np.repeat(tokens, now.targets)

    same_scores = _score_meaning(was) == _score_meaning(now)
    same_rule = same_scores and was.method == now.method
    kept = [
        (before.targets.index(each), at) for at, each in enumerate(after.targets) if each in before.targets
    ]
    _carry_counts(old, new, kept)
    if same_scores:
        _carry_scores(old, new)
    else:
        restart_baseline(new)
    if same_rule:
        _carry_tracks(old, new, kept)
    same_stamps = same_rule and before.targets == after.targets
    now.signature = was.signature if same_stamps else _signature(after, was.signature + was.issued)

    phrases = {
        "the window, baseline and thresholds, since the score changed": not same_scores,
        "the controller, since the method changed": same_scores and not same_rule,
        "the counts and controller of each changed target": len(kept) < was.targets,
        "the gauges, since their span changed": was.span != now.span,
        "the stamps of pending predictions, whose labels will be learned but not judged": not same_stamps,
    }
    return [phrase for phrase, applies in phrases.items() if applies and was.issued + was.learned]


def _score_meaning(stream: Stream) -> tuple[object, ...]:
    raps = (stream.penalty, stream.free_ranks) if stream.score == layout.RAPS else ()
    return stream.score, stream.per_class and stream.score >= layout.FIRST_SET_SCORE, raps


def _carry_counts(old: Contents, new: Contents, kept: list[tuple[int, int]]) -> None:
    was, now = old["stream"][0], new["stream"][0]
    if was.span == now.span:
        now.judged = was.judged
    new["history"]["width"] = new["history"]["frozen_width"] = math.nan
    for source, target in kept:
        new["tallies"][target] = old["tallies"][source]
        new["classes"][target :: now.targets][: was.class_room] = old["classes"][source :: was.targets]
        if was.span == now.span:
            new["history"].reshape(now.targets, -1)[target] = old["history"].reshape(was.targets, -1)[source]


def _carry_scores(old: Contents, new: Contents) -> None:
    was, now = old["stream"][0], new["stream"][0]
    count = min(was.lane_count, now.lane_count)
    for name in ("lanes", "queues", "baselines"):
        new[name][:count] = old[name][:count]
    for name in (*_BASELINE, "rescaled"):
        setattr(now, name, getattr(was, name))
    now.weighted |= was.weighted
    if now.growth and now.growth != was.growth:
        rescale(new)
    if now.max_age < math.inf and was.max_age == math.inf:
        now.started = math.inf  # scores kept without a time age from the next prediction


def _carry_tracks(old: Contents, new: Contents, kept: list[tuple[int, int]]) -> None:
    was, now = old["stream"][0], new["stream"][0]
    count, needs = min(was.lane_count, now.lane_count), new["tracks"]["needs"].copy()
    for table, each in (("tracks", 1), ("experts", now.experts)):
        sources = old[table].reshape(was.lane_count, was.targets, each)
        targets = new[table].reshape(now.lane_count, now.targets, each)
        for source, target in kept:
            targets[:count, target] = sources[:count, source]
    new["tracks"]["needs"] = needs
