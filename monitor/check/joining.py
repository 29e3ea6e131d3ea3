"""Whether the sampled labels find their predictions, and why not."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from monitor.check.finding import TOLERATED, Finding, share
from monitor.check.sampling import Sample
from monitor.config.settings import Settings
from monitor.config.types import Duration
from monitor.events.batch import LABEL, PREDICTION, Batch
from monitor.events.faults import brief

_LOW_RATE = 0.5
_SAMPLE_IDS = 3
# Ways in which two producers write one id differently.
_RESPELLINGS: dict[str, Callable[[str], str]] = {
    "letter case or surrounding spaces": lambda text: text.strip().lower(),
    "leading zeros": lambda text: text.lstrip("0"),
    "punctuation": lambda text: re.sub(r"[\W_]", "", text.removesuffix(".0")).lower(),
    "a prefix": lambda text: re.sub(r"^[A-Za-z]+[-_:/|]?", "", text),
    "a suffix, such as a row's index": lambda text: re.sub(r"[-_:/|]\d{1,5}$", "", text),
}


@dataclass
class Join:
    """The sampled labels of one source."""

    source: str
    labels: int = 0
    delays: list[float] = field(default_factory=list)  # one for each label that found a prediction
    overdue: int = 0
    mismatches: Counter[tuple[str, str]] = field(default_factory=Counter)  # a fault and its remedy
    label_ids: list[str] = field(default_factory=list)  # newest first; the unmatched lead
    prediction_ids: list[str] = field(default_factory=list)

    @property
    def examples(self) -> dict[str, str]:
        sides = {"prediction ids": self.prediction_ids[::-1], "label ids": self.label_ids}
        return {
            side: ", ".join(map(brief, list(dict.fromkeys(ids))[:_SAMPLE_IDS])) for side, ids in sides.items()
        }


def join_sample(settings: Settings, sample: Sample) -> list[Join]:
    predictions, labels = sample.accepted(PREDICTION), sample.accepted(LABEL)
    by_id: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for text, model, _, time in _events(predictions):
        by_id[text].setdefault(model, time)
    joins: dict[str, Join] = {}
    joined_ids: defaultdict[str, list[str]] = defaultdict(list)
    for text, named, source, time in _events(labels):
        join = joins.setdefault(source, Join(source))
        join.labels += 1
        models = by_id.get(text, {})
        fitting = [
            each for each in models if named in ("", each) and settings.model(each).label_source == source
        ]
        (joined_ids[source] if fitting else join.label_ids).append(text)
        if fitting:
            join.delays.append(time - models[fitting[0]])
            join.overdue += all(time - models[each] > settings.model(each).deadline for each in fitting)
        elif models:
            join.mismatches[_mismatch(settings, named, source, list(models))] += 1
    for join in joins.values():
        join.label_ids = join.label_ids[::-1] + joined_ids[join.source][::-1]
        own = [text for text, models in by_id.items() if join.source in _sources(settings, models)]
        join.prediction_ids = own or list(by_id)
    return list(joins.values())


def join_findings(join: Join, sample: Sample) -> Iterator[Finding]:
    if not join.prediction_ids:
        return  # why there are none is another finding
    for (text, advice), count in join.mismatches.most_common(3):
        yield Finding(
            f"{share(count, join.labels, 'labels')} {text}.", advice, count > TOLERATED * join.labels
        )
    unknown = join.labels - len(join.delays) - join.mismatches.total()
    if unknown > _LOW_RATE * join.labels:
        where = (
            "any prediction" if sample.complete else f"the latest {sample.searched:,} records of predictions"
        )
        yield Finding(
            f"{share(unknown, join.labels, 'labels')} have an id that is not in {where}.",
            _id_advice(join, sample, unknown),
            sample.complete or not join.delays,
        )
    yield from _delay_findings(join)


def _id_advice(join: Join, sample: Sample, unknown: int) -> str:
    theirs = set(join.prediction_ids)
    ours = {text for text in join.label_ids if text not in theirs}
    advice = "Compare the sample ids above, and map `fields.id` to the same thing on both sides."
    for difference, respell in _RESPELLINGS.items():
        respelt = set(map(respell, theirs))
        if sum(respell(text) in theirs or text in respelt for text in ours) > min(unknown, len(theirs)) / 10:
            advice = f"The ids differ by {difference}: make them agree, with `fields.id` or at a producer."
            break
    return advice if sample.complete else f"{advice} If labels come later than that, raise --search."


def _delay_findings(join: Join) -> Iterator[Finding]:
    found = len(join.delays)
    if join.overdue:
        longest = Duration(max(join.delays)).roughly()
        yield Finding(
            f"{share(join.overdue, found, 'labels')} come after their model's deadline, by event time.",
            f"Raise `deadline`: the longest delay is {longest}.",
            join.overdue > TOLERATED * found,
        )
    early = sum(delay < -1 for delay in join.delays)
    if early > TOLERATED * found:
        yield Finding(
            f"{share(early, found, 'labels')} are dated before their predictions.",
            "Check `timezone`, and that a label's `time` is when it became known.",
            problem=False,
        )


def _mismatch(settings: Settings, named: str, source: str, models: list[str]) -> tuple[str, str]:
    if named and named not in models:
        return (
            f"name the model {named!r}, but their predictions are of {models[0]!r}",
            'Map `model` alike on both sides, or set fields.model = "" for the labels.',
        )
    model = named or models[0]
    wanted = settings.model(model).label_source
    return (
        f"are in the source {source!r}, but the model {model!r} is scored by {wanted!r}",
        "Make the topic's `source` and the model's `label_source` agree.",
    )


def _sources(settings: Settings, models: dict[str, float]) -> set[str]:
    return {settings.model(model).label_source for model in models}


def _events(batch: Batch) -> Iterator[tuple[str, str, str, float]]:
    """Each row's id, model, source and time."""
    for text, code, time in zip(
        batch.notes, batch.rows["context"].tolist(), batch.rows["time"].tolist(), strict=True
    ):
        yield text, batch.contexts[code].model, batch.contexts[code].source, time
