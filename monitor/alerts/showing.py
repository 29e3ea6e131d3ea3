"""What on-call should hear of now, by the wall clock."""

from collections.abc import Iterator

from msgspec.structs import replace

from monitor.alerts.wording import span
from monitor.config.types import DAY, MINUTE
from monitor.views.alerts import Episode
from monitor.views.snapshot import ModelView, ShardView

SHOWN_FOR = 5 * MINUTE  # so that no scrape, and no rule's `for`, misses a short episode
_LAG_WARNS, _LAG_PAGES = 5 * MINUTE, 30 * MINUTE
_STALE = DAY  # an episode that ended this long before the newest data, and before now, is history
_GAP_MEMORY = 35 * DAY

_Key = tuple[str, str]  # an alert and a model


class _Receipts:
    """Records may have a steady rhythm in event time and still be delivered in batches."""

    def __init__(self) -> None:
        self._last = 0.0
        self._gaps: list[tuple[float, float]] = []  # the last two that ran out of patience, and when

    def patience(self, received: float, least: float) -> float:
        if self._last and received - self._last > least:
            self._gaps = [*self._gaps[-1:], (received - self._last, received)]
        self._last = received
        gaps = [gap for gap, ended in self._gaps if received - ended < _GAP_MEMORY]
        return max(least, 2 * min(gaps)) if len(gaps) == 2 else least


class Showing:
    def __init__(self) -> None:
        self._started: float | None = None
        self._reading_since: float | None = None
        self._closed: frozenset[Episode] = frozenset()
        self._shown: dict[_Key, tuple[Episode, float]] = {}  # with when each was first shown
        self._receipts: dict[_Key, _Receipts] = {}

    def update(self, shard: ShardView, now: float) -> tuple[Episode, ...]:
        """The episodes to show as firing: at most one for each alert and model."""
        if self._started is None:
            self._started = now
        intake = shard.intake
        lag = now - max(intake.caught_up or 0.0, self._started)
        live = self._reading_since is not None and not intake.catching_up
        if intake.catching_up or intake.broker_up is False or lag > _LAG_WARNS:
            self._reading_since = None
        elif self._reading_since is None:
            self._reading_since = now
        firing = {
            _key(episode): episode
            for episode in (*self._silences(shard, now), *self._open(shard, now), *_lagging(lag, now))
        }
        for episode in self._just_closed(shard, now, live=live):
            self._show(episode, now)
        models = {"", *(model.name for model in shard.snapshot.models)}
        self._shown = {
            key: (episode, since)
            for key, (episode, since) in self._shown.items()
            if key in firing or (now - since < SHOWN_FOR and episode.model in models)
        }
        for episode in firing.values():
            self._show(episode, now)
        return tuple(replace(episode, end=None) for episode, _ in self._shown.values())

    def _show(self, episode: Episode, now: float) -> None:
        """A new episode or a new page gets its own five minutes, and no warning cuts a page's short."""
        shown, since = self._shown.get(_key(episode), (episode, now))
        if (shown.severity, episode.severity) == ("page", "warning") and now - since < SHOWN_FOR:
            return
        same = (shown.start, shown.severity) == (episode.start, episode.severity)
        self._shown[_key(episode)] = episode, since if same else now

    def _open(self, shard: ShardView, now: float) -> Iterator[Episode]:
        """During a catch-up an open episode may be long over, unless the backlog is only minutes deep."""
        news = not shard.intake.catching_up or now - shard.snapshot.time < SHOWN_FOR
        for episode in shard.snapshot.episodes:
            if episode.end is None and (news or _key(episode) in self._shown):
                yield episode

    def _just_closed(self, shard: ShardView, now: float, *, live: bool) -> list[Episode]:
        known, snapshot = self._closed, shard.snapshot
        closed = [episode for episode in snapshot.episodes if episode.end is not None]
        self._closed = frozenset(closed)
        horizon = min(now, snapshot.time) - _STALE
        return [
            episode for episode in closed if live and episode not in known and (episode.end or 0.0) > horizon
        ]

    def _silences(self, shard: ShardView, now: float) -> Iterator[Episode]:
        receipts, self._receipts = self._receipts, {}
        for model in shard.snapshot.models:
            view = model.streams[0].alerts
            for alert, received, least in (
                ("PredictionsStopped", model.prediction_received, view.prediction_patience),
                ("LabelsStopped", model.label_received, view.label_patience),
            ):
                if not received or least is None:
                    continue
                key = alert, model.name
                self._receipts[key] = receipts.get(key) or _Receipts()
                patience = self._receipts[key].patience(received, least)
                # A monitor that was not reading cannot tell that nothing was sent.
                listened = self._reading_since is not None and now - self._reading_since >= min(
                    patience, MINUTE
                )
                if listened and now - received > patience:
                    yield from _silence(alert, model, received, patience, now)


def _key(episode: Episode) -> _Key:
    return episode.alert, episode.model


def _silence(alert: str, model: ModelView, received: float, patience: float, now: float) -> Iterator[Episode]:
    labels = alert == "LabelsStopped"
    if labels and not model.pending:
        return  # none is owed
    what = "label has matched" if labels else "prediction has come"
    # With the predictions silent too, the model may just be idle.
    paging = labels and model.prediction_received > received + patience / 2
    yield Episode(
        alert=alert,
        model=model.name,
        start=received + patience,
        severity="page" if paging else "warning",
        paged=received + patience if paging else None,
        summary=f"No {what} for {span(now - received)}; the model's rhythm explains {span(patience)}.",
        changed=received,
        kind="predictions continue" if paging else "silence",
        value=now - received,
    )


def _lagging(lag: float, now: float) -> Iterator[Episode]:
    if lag > _LAG_WARNS:
        since, paging = now - lag, lag > _LAG_PAGES
        yield Episode(
            alert="MonitorLagging",
            model="",
            start=since + _LAG_WARNS,
            severity="page" if paging else "warning",
            paged=since + _LAG_PAGES if paging else None,
            summary=f"The monitor has not been up to date with its input for {span(lag)}.",
            changed=since,
            kind="behind",
            value=lag,
        )
