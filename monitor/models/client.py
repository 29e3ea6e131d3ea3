"""The serving client: builds intervals from the monitor's thresholds, and reports what it served."""

import contextlib
import functools
import json
import math
import os
import threading
import time as clock
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Self

import msgspec
import numpy as np

from monitor.errors import MonitorError
from monitor.events.validation import DEFAULT_MODEL
from monitor.models.outbox import CLOSE_SECONDS, Counts, Outbox
from monitor.models.outputs import Output, checked, plain
from monitor.models.serving import Builder, Served, already_served, served_fields
from monitor.models.transport import Follower, Kind, News, Transport

_LONGEST_PAUSE = 10.0
_FLOATS = (float, np.floating)
_encode = functools.partial(msgspec.json.encode, enc_hook=plain)


class Client:
    """One model's link to the monitor, for any number of threads and forked processes.

    `serve`, `build` and `label` do no I/O and raise nothing: faults are logged, and show in `counts`.
    Thresholds are fetched every `refresh` seconds. Up to `queue_bytes` of events wait out an outage.
    """

    def __init__(
        self,
        transport: Transport,
        model: str = DEFAULT_MODEL,
        *,
        version: str | None = None,
        refresh: float = 1.0,
        queue_bytes: int = 64 * 2**20,
    ) -> None:
        if isinstance(transport, str):
            raise MonitorError("a client takes `Http(url)` or `Kafka(brokers)`, not a bare address")
        if not (model and refresh > 0 and queue_bytes > 0):
            raise MonitorError("a client needs a model's name, and `refresh` and `queue_bytes` above zero")
        self._transport, self._model, self._refresh, self._queue_bytes = (
            transport,
            model,
            refresh,
            queue_bytes,
        )
        self._names = {"model": model} if version is None else {"model": model, "version": version}
        self._builder = Builder()
        self._news: News | None = None
        self._closed = False
        # Threads, locks and sockets do not survive a fork, so each process has its own. The parent's stay
        # listed in the child: collecting them would close connections that the parent still uses.
        self._sessions: dict[int, _Session] = {}
        self._session()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def serve(
        self, id: str | int, output: Output, *, time: float | datetime | None = None, **fields: object
    ) -> Served:
        """Build the interval or set at the model's first target, and report the prediction with it.

        `fields` are further fields of the event, such as those of its segment. An output that already says
        what it serves, as those of `CVPlus` do, is returned and reported as it is.
        """
        served = self._build(output, None, fields)

        def event() -> dict[str, object]:
            return {**_spelt({**checked(output), **served_fields(served)}), **self._names, **fields}

        if not isinstance(output, dict) or output:  # a model that has learned nothing may have nothing to say
            self._send("predictions", event, id, time)
        return served

    def build(self, output: Output, *, coverage: float | None = None, **fields: object) -> Served:
        """The interval or set at any of the model's targets. Reports nothing."""
        return self._build(output, coverage, fields)

    def label(
        self, id: str | int, label: object, *, time: float | datetime | None = None, **fields: object
    ) -> None:
        """Report the truth. With `model=None` it scores every model that has a prediction with this id."""
        self._send("labels", lambda: {"label": label, "model": self._model, **fields}, id, time)

    @property
    def counts(self) -> Counts:
        """Those of this process."""
        return self._session().outbox.counts

    @property
    def age(self) -> float | None:
        """Seconds since the thresholds were last known to be the monitor's; None before there are any."""
        return None if self._news is None else max(0.0, clock.time() - self._news.as_of)

    def wait_ready(self, timeout: float | None = None) -> bool:
        """Wait until there is a threshold to serve. False if the time ran out."""
        return self._news is not None or self._session().heard.wait(timeout)

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until every event so far has been delivered or rejected. False if the time ran out."""
        return self._session().outbox.flush(timeout)

    def close(self, timeout: float = CLOSE_SECONDS) -> bool:
        """Flush and stop. False if some events had to be dropped. A normal exit of Python flushes too."""
        self._closed = True
        session = self._session()
        session.stop.set()
        return session.outbox.close(timeout)

    def _build(self, output: Output, coverage: float | None, fields: Mapping[str, object]) -> Served:
        news = self._news
        try:
            self._session()
            if given := already_served(checked(output)):
                return given
            if news is None or not output:
                return Served("warming")
            served = self._builder.build(
                news.thresholds, output, coverage, {**output, **self._names, **fields}
            )
            return served._replace(age=max(0.0, clock.time() - news.as_of))
        except Exception as error:
            self._session().outbox.complain("no interval or set could be built", str(error))
            return Served("failed")

    def _send(
        self, kind: Kind, fields: Callable[[], dict[str, object]], id: object, time: float | datetime | None
    ) -> None:
        outbox = self._session().outbox
        try:
            # Stamped now, so that an event which waits out an outage keeps its true time.
            event = _encode({**fields(), "id": id, "time": clock.time() if time is None else time})
        except Exception as error:
            outbox.refuse(str(error))
        else:
            outbox.put(kind, event)

    def _session(self) -> "_Session":
        process = os.getpid()
        if process not in self._sessions:
            fresh = _Session(Outbox(self._transport, self._queue_bytes))
            if self._sessions.setdefault(process, fresh) is fresh:  # two threads may get this far
                self._start(fresh)
        return self._sessions[process]

    def _start(self, session: "_Session") -> None:
        name = "conformal-monitor-follow"
        try:
            session.outbox.start()
            if self._closed:
                session.outbox.close()
            else:
                threading.Thread(target=self._follow, args=(session,), name=name, daemon=True).start()
        except RuntimeError as error:
            session.outbox.complain("the client's threads could not start", str(error))

    def _follow(self, session: "_Session") -> None:
        pause = self._refresh
        while not session.stop.is_set():
            try:
                follower = session.follower = self._transport.follower(self._model)
                with contextlib.closing(follower):
                    while not session.stop.is_set():
                        # A monitor that lost its state is warming, and the last threshold beats none.
                        if (news := follower.fetch()) and news.thresholds.status == "ready":
                            self._news = news
                            session.heard.set()
                        pause = self._refresh
                        session.stop.wait(pause)
            except Exception as error:
                session.outbox.complain("the thresholds cannot be fetched", str(error) or repr(error))
                session.stop.wait(pause)
                pause = max(self._refresh, min(2 * pause, _LONGEST_PAUSE))


class _Session:
    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self.follower: Follower | None = None  # held here too, since a fork frees other threads' locals
        self.stop, self.heard = threading.Event(), threading.Event()


def _spelt(output: Mapping[str, object]) -> dict[str, object]:
    """Numbers that are not finite go as text. The encoder would write null, which reads as absent."""
    return {
        name: json.dumps(float(value)) if isinstance(value, _FLOATS) and not math.isfinite(value) else value
        for name, value in output.items()
    }
