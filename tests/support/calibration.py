"""Drives `Calibration` as the engine does, with a dictionary for a join."""

import math

import numpy as np

from monitor.config.calibration import CalibrationSettings
from monitor.config.inputs import Limits
from monitor.events.batch import Batch, Context, blank_rows, class_token
from monitor.records import joined, zeros
from monitor.state import codec
from monitor.stats.calibration import Calibration
from monitor.stats.steps import ISSUE, LEARN, NO_STREAM, SCORE, STEP

NUMBERS = ("prediction", "spread", "lower", "upper", "weight", "served_lower", "served_upper")


def predict(key, **fields):
    return {"action": ISSUE, "key": key, **fields}


def label(key, value, **fields):
    return {"action": SCORE, "key": key, "label": value, **fields}


def learn(key, value, **fields):
    return {"action": LEARN, "key": key, "label": value, **fields}


def interleave(predictions, labels, delay=0):
    """Each label comes after `delay` further predictions."""
    events = []
    for key in range(len(labels) + delay):
        if key < len(labels):
            events.append(predict(key, **predictions[key]))
        if key >= delay:
            events.append(label(key - delay, labels[key - delay]))
    return events


def residuals(values, delay=0):
    return interleave([{"prediction": 0.0}] * len(values), list(values), delay)


class Rig:
    def __init__(self, limits=None, models=None, **settings):
        """`models` gives some models settings of their own."""
        self.limits = limits or Limits()
        self.calibration = Calibration(self.limits)
        self.defaults, self.models = CalibrationSettings(**settings), models or {}
        self.slots, self.pending, self.faults, self.sets, self.clock = {}, {}, [], [], 0

    def settings(self, model):
        return self.models.get(model, self.defaults)

    def slot(self, model="m", segment=""):
        if (model, segment) not in self.slots:
            parent = self.slot(model) if segment else NO_STREAM
            slot = self.slots[model, segment] = max(self.slots.values(), default=-1) + 1
            self.calibration.open(
                slot, self.settings(model), parent=parent, seed=class_token(model + segment)
            )
        return self.slots[model, segment]

    def view(self, model="m", segment=""):
        return self.calibration.view(self.slot(model, segment))

    def target(self, model="m", segment=""):
        return self.view(model, segment).targets[0]

    def configure(self, **settings):
        self.defaults = CalibrationSettings(**settings)
        resets = [self.calibration.configure(slot, self.defaults) for slot in self.slots.values()]
        return resets[0]

    def restart(self):
        """Through bytes, and into other slots."""
        old, self.calibration = self.calibration, Calibration(self.limits)
        for (model, segment), slot in self.slots.items():
            saved = codec.decode(codec.encode(old.dump(slot)))
            self.slots[model, segment] = slot + 1
            parent = self.slots[model, ""] if segment else NO_STREAM
            seed = class_token(model + segment)
            self.calibration.load(slot + 1, self.settings(model), saved, parent=parent, seed=seed)

    def run(self, events, size=None):
        """The outcomes of the model and of the segment, for each event that was not refused."""
        size = size or len(events)
        parts = [self._run(events[at : at + size]) for at in range(0, len(events), size)]
        return tuple(joined(list(each)) for each in zip(*parts, strict=True))

    def _batch(self, events):
        rows, contexts, probabilities, tokens = blank_rows(len(events)), {}, [], []
        streams = np.full(len(events), NO_STREAM, np.int32)
        for name in NUMBERS:
            rows[name] = [event.get(name, math.nan) for event in events]
        for index, event in enumerate(events):
            listed = event.get("probabilities", {})
            context = Context(
                event.get("model", "m"), segment=event.get("segment", ""), classes=tuple(listed)
            )
            row = rows[index]
            row["context"] = contexts.setdefault(context, len(contexts))
            row["probabilities_at"], row["tokens_at"] = len(probabilities), len(tokens)
            probabilities += listed.values()
            if "served_set" in event:
                row["token_count"] = len(event["served_set"])
                tokens += map(class_token, event["served_set"])
            if event["action"] != SCORE:
                streams[index] = self.slot(context.model)
                self.slot(context.model, context.segment)
        lists = np.array(probabilities, float), np.array(tokens, np.int64)
        return Batch(rows, list(contexts), *lists, np.empty(len(events), object)), streams

    def _run(self, events):
        batch, streams = self._batch(events)
        admission = self.calibration.admit(batch, streams)
        self.faults += [admission.faults[row] for row in sorted(admission.faults)]
        steps, words, issued = [], [], {}
        for row, event in enumerate(events):
            key = event["key"]
            self.clock += 1
            now = event.get("time", self.clock)
            if event["action"] != SCORE:
                if row in admission.faults:
                    continue
                place, size = (event.get("model", "m"), event.get("segment", "")), int(admission.sizes[row])
                time, at = now, len(words)
                issued[key] = place, time, at, size
                words += [0] * size + [SENTINEL]
            elif key in issued:
                place, time, at, _ = issued[key]
            elif key in self.pending:
                place, time, ticket = self.pending.pop(key)
                at = len(words)
                words += ticket
            else:
                continue
            step = {"time": time, "now": now, "key": key, "ticket_at": at, "event": row}
            step |= {"stream": self.slot(place[0]), "segment": self.slot(*place) if place[1] else NO_STREAM}
            steps.append(step | {"action": event["action"]} | _label_fields(event, words))
        table, integers = zeros(STEP, len(steps)), np.array(words, np.int64)
        for name in steps[0] if steps else ():
            table[name] = [step[name] for step in steps]
        outcomes = self.calibration.run(batch, table, integers.view(float))
        self.sets += self.calibration.sets(table, integers.view(float))
        for key, (place, time, at, size) in issued.items():
            assert integers[at + size] == SENTINEL, "a ticket outgrew the size that `admit` gave"
            self.pending[key] = place, time, integers[at : at + size].tolist()
        return outcomes


SENTINEL = 0x5EA1ED


def _label_fields(event, words):
    value = event.get("label")
    fields = {"label": math.nan, "token": -1, "score": event.get("score", math.nan)}
    fields |= {"tokens_at": len(words), "token_count": -1}
    if isinstance(value, list):
        fields["token_count"] = len(value)
        words += map(class_token, value)
    elif value is not None:
        fields |= {"token": class_token(value), "label": math.nan if isinstance(value, str) else value}
    return fields
