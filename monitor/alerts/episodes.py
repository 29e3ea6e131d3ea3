"""Signals into episodes. A model has one open episode of an alert, however many segments share it."""

import math
from collections import deque
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from monitor.alerts.wording import Words, worded
from monitor.records import Saved
from monitor.stats.drift.signals import (
    ALERTS,
    CLOSED,
    COVERAGE,
    ESCALATED,
    INHERITED,
    OPENED,
    PAGED,
    UNLABELLED,
    UPDATED,
    Signal,
)
from monitor.stats.steps import NO_STREAM
from monitor.views.alerts import Episode

CLOSED_KEPT = 500
_ESCALATIONS_KEPT, _MOVED_NAMED = 20, 3
_PAGE_AT_ONCE = (COVERAGE, UNLABELLED)


class _Open(msgspec.Struct):
    episode: Episode
    members: dict[int, str]  # the streams that hold it open, with their segments' names
    worst: Words | None = None  # what it says once closed: its last figures are of the recovery
    furthest: float = 0.0


class Episodes:
    def __init__(self, saved: Saved | None) -> None:
        saved = saved or {"open": [], "closed": []}
        self._open = {
            (each.episode.alert, each.episode.model): each
            for each in msgspec.convert(saved["open"], list[_Open])
        }
        self._closed = deque(msgspec.convert(saved["closed"], list[Episode]), maxlen=CLOSED_KEPT)
        self._all: tuple[Episode, ...] | None = None

    def dump(self) -> Saved:
        return {"open": list(self._open.values()), "closed": list(self._closed)}

    def all(self) -> tuple[Episode, ...]:
        """Every open one and the latest closed ones, oldest first."""
        if self._all is None:
            episodes = [*self._closed, *(each.episode for each in self._open.values())]
            self._all = tuple(sorted(episodes, key=lambda episode: episode.start))
        return self._all

    def apply(self, signal: Signal, model: str, segments: Mapping[int, str]) -> list[Episode]:
        """Give the episodes that the signal opened, escalated or closed."""
        key, stream, now = (ALERTS[signal.alert], model), int(signal.stream), float(signal.now)
        segment, current = segments.get(stream, ""), self._open.get(key)
        member = current is not None and stream in current.members
        # A segment that had no label during the whole model's episode was never told that it ended its own.
        untold = signal.event == UPDATED and signal.alert == COVERAGE and not member
        if signal.event in (OPENED, INHERITED) or untold:
            return self._join(key, signal, segments)
        if current is None or not member:
            return []
        if signal.event == CLOSED:
            return self._leave(key, stream, now)
        if signal.event == UPDATED and stream != next(iter(current.members)):
            return []
        episode = _described(current, signal, segment, segments)
        if signal.event == ESCALATED:
            episode = _escalated(episode, now)
        elif signal.event == PAGED:
            episode = _paging(episode, now)
        current.episode, self._all = episode, None
        return [] if signal.event == UPDATED else [episode]

    def end(self, model: str, stream: int | None, now: float) -> list[Episode]:
        """Take a segment, the label source (NO_STREAM) or everything (None) out of a model's episodes."""
        ended = []
        for key in [(alert, model) for alert in ALERTS if (alert, model) in self._open]:
            ended += [self._close(key, now)] if stream is None else self._leave(key, stream, now)
        return ended

    def hand_over(self, model: str) -> Saved:
        """Remove a model's episodes, without ending any."""
        opened = [self._open.pop((alert, model)) for alert in ALERTS if (alert, model) in self._open]
        closed = [episode for episode in self._closed if episode.model == model]
        self._closed = deque((episode for episode in self._closed if episode.model != model), CLOSED_KEPT)
        self._all = None
        return {"open": opened, "closed": closed}

    def take_over(self, saved: Saved, slots: Mapping[int, int], now: float) -> None:
        other = Episodes(saved)
        self._closed.extend(other._closed)
        for key, each in other._open.items():
            # A label source stays behind, and what it held open ends.
            each.members = {slots[stream]: name for stream, name in each.members.items() if stream in slots}
            self._open[key] = each
            self._leave(key, NO_STREAM, now)
        self._all = None

    def _join(self, key: tuple[str, str], signal: Signal, segments: Mapping[int, str]) -> list[Episode]:
        stream, now = int(signal.stream), float(signal.now)
        segment, current, changes = segments.get(stream, ""), self._open.get(key), []
        if current and current.episode.segment and not segment:
            # What seemed to be one segment's trouble is the whole model's.
            changes, current = [self._close(key, now)], None
        self._all = None
        if current:
            current.members[stream] = segment
            if not current.episode.segment or len(current.members) > _MOVED_NAMED:
                return []
            current.episode = _escalated(_described(current, signal, segment, segments), now)
            return [current.episode]
        changed = None if math.isnan(signal.changed) else min(float(signal.changed), now)
        episode = Episode(alert=key[0], model=key[1], segment=segment, start=now, changed=changed)
        current = self._open[key] = _Open(episode, {stream: segment})
        current.episode = _described(current, signal, segment, segments)
        if signal.alert in _PAGE_AT_ONCE or signal.paging:
            current.episode = _paging(current.episode, now)
        return [*changes, current.episode]

    def _leave(self, key: tuple[str, str], stream: int, now: float) -> list[Episode]:
        members = self._open[key].members
        members.pop(stream, None)
        return [] if members else [self._close(key, now)]

    def _close(self, key: tuple[str, str], now: float) -> Episode:
        ended = self._open.pop(key)
        episode = replace(ended.episode, **ended.worst._asdict()) if ended.worst else ended.episode
        self._closed.append(replace(episode, end=max(now, episode.start)))
        self._all = None
        return self._closed[-1]


def _described(current: _Open, signal: Signal, segment: str, segments: Mapping[int, str]) -> Episode:
    if segment:
        moved = tuple(current.members.values())[:_MOVED_NAMED]
    else:
        streams = map(int, (signal.first_moved, signal.second_moved, signal.third_moved))
        moved = tuple(segments[stream] for stream in streams if stream in segments)
    words = worded(signal, segment, moved)
    distance = abs(float(signal.value - signal.usual))
    if signal.event != UPDATED or distance > current.furthest:
        current.worst, current.furthest = words, distance
    moved = moved or current.episode.moved
    return replace(current.episode, moved=moved, **words._asdict())


def _escalated(episode: Episode, now: float) -> Episode:
    return replace(episode, escalations=(*episode.escalations, now)[-_ESCALATIONS_KEPT:])


def _paging(episode: Episode, now: float) -> Episode:
    return episode if episode.severity == "page" else replace(episode, severity="page", paged=now)
