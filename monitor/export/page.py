"""The daemon's page and the replay report: one document, which fetches its data or carries it."""

import base64
import hashlib
import html
import time
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import msgspec

from monitor.export import overview
from monitor.export.advice import daemon_problems
from monitor.export.fleet import owned_models
from monitor.export.history import History
from monitor.views.alerts import Episode
from monitor.views.snapshot import DaemonView, Snapshot

_STYLES = ("uplot/uPlot.min.css", "page.css")
_SCRIPTS = ("uplot/uPlot.iife.min.js", "format.js", "dom.js", "charts.js", "model.js", "fleet.js", "app.js")


def page_html() -> bytes:
    return _document("Conformal monitor", connect="'self'", data="").encode()


def page_data(view: DaemonView, histories: Sequence[History], *, raw: bool, model: str | None) -> bytes:
    """The fleet, and one model in detail: the one named, else the worst. Records and ids need `raw`."""
    snapshots = [shard.snapshot for shard in view.shards]
    episodes = overview.Episodes(
        (episode for snapshot in snapshots for episode in snapshot.episodes),
        [episode for shard in view.shards for episode in shard.firing],
    )
    owners = owned_models(view.shards)
    models = overview.worst_first((each for _, each in owners.values()), episodes)
    series = {name: _series(histories, name) for name in owners}
    details = []
    if models:
        shard, shown = owners[model if model is not None and model in owners else models[0].name]
        details.append(overview.model_detail(shown, shard.snapshot, episodes, series[shown.name], raw))
    daemon = {
        "version": view.version,
        "started": view.started,
        "now": time.time(),
        "ready": view.ready,
        "problems": [problem._asdict() for problem in daemon_problems(view)],
        "shards": [overview.shard_health(shard) for shard in view.shards],
    }
    return msgspec.json.encode(
        {
            "daemon": daemon,
            "raw": raw,
            "models": [overview.fleet_row(each, episodes, series[each.name]) for each in models],
            "details": details,
            "unowned": overview.explained(episodes.active("")),
            "rejected": overview.rejected(snapshots, raw),
        }
    )


def report_html(
    snapshot: Snapshot, history: History, episodes: Sequence[Episode], title: str, *, timed: bool = True
) -> str:
    """One file that needs no network. Where `episodes` lists an episode twice, the later entry stands.

    Unless `timed`, times are row numbers.
    """
    known = overview.Episodes((*episodes, *snapshot.episodes))
    models = overview.worst_first(snapshot.models, known)
    series = {model.name: history.series(model.name) for model in models}
    start, end = overview.time_span(series.values(), known, snapshot.time)
    data = {
        "report": {"title": title, "timed": timed, "start": start, "end": end, "episodes": known.all},
        "raw": True,
        "models": [overview.fleet_row(each, known, series[each.name]) for each in models],
        "details": [overview.model_detail(each, snapshot, known, series[each.name], True) for each in models],
        "unowned": overview.explained(known.active("")),
        "rejected": overview.rejected([snapshot], True),
    }
    # With no "<" left in it, nothing in the data can end its script element.
    text = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    return _document(f"{title} · Replay report", connect="'none'", data=text)


def _series(histories: Sequence[History], model: str) -> overview.Series:
    found = [history.series(model) for history in histories or [History()]]
    return max(found, key=lambda series: series["time"][-1:].tolist())


def _document(title: str, *, connect: str, data: str) -> str:
    style, script = _bundle(_STYLES), _bundle(_SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        f"connect-src {connect}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    parts = {"title": html.escape(title), "policy": policy, "style": style, "script": script, "data": data}
    return _bundle(("page.html",)).format(licence=_bundle(("uplot/LICENSE",)), **parts)


@cache
def _bundle(names: tuple[str, ...]) -> str:
    return "\n".join((files("monitor.export") / "assets" / name).read_text("utf-8") for name in names)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
