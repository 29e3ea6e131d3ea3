"""The daemon as a whole: its threads, from start to clean stop. It installs no signal handlers."""

import ctypes
import gc
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Self

import uvicorn

from monitor.config.kafka import Cluster
from monitor.config.settings import Settings
from monitor.config.types import split_address
from monitor.daemon.access import Access
from monitor.daemon.api import application
from monitor.daemon.crew import make_crew
from monitor.daemon.worker import Worker
from monitor.engine.warmup import warm_up
from monitor.errors import MonitorError
from monitor.events.batch import Batch
from monitor.sources.http import Inbox
from monitor.state.folder import locked
from monitor.threads import in_thread, pause_after
from monitor.version import VERSION
from monitor.views.snapshot import DaemonView

log = logging.getLogger(__name__)

_M_ARENA_MAX = -8


class Service:
    def __init__(self, settings: Settings, *, afresh: bool = False) -> None:
        self.settings, self._afresh = settings, afresh
        self.stop = threading.Event()
        self.inbox = Inbox(2 * settings.limits.request_bytes)
        self._started, self._settings_ok = time.time(), True
        self._threads: list[Future[None]] = []
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        _share_one_heap()
        with ExitStack() as undo:
            undo.enter_context(locked(self.settings.state))
            self._crew = make_crew(self.settings, _warm_starts(self.settings), self.inbox, self._afresh)
            listener = undo.enter_context(_listen(self.settings.listen))
            self._host, port = listener.getsockname()[:2]
            self.url = f"http://{f'[{self._host}]' if ':' in self._host else self._host}:{port}"
            self.access = Access(self.settings, self._host)
            log.info("listening", extra={"url": self.url, "version": VERSION})
            if self.access.shut:
                log.warning("there is no token, so posting, commands and raw records are refused")
            server = uvicorn.Server(
                uvicorn.Config(
                    application(self),
                    lifespan="off",
                    ws="none",
                    log_config=None,
                    access_log=False,
                    proxy_headers=False,
                    server_header=False,
                    timeout_keep_alive=75,
                    timeout_graceful_shutdown=3,
                )
            )
            # These unwind from the bottom: the work stops first, so that requests in hand are answered.
            self._start("http", lambda: server.run([listener]), undo)
            undo.callback(setattr, server, "should_exit", True)
            self._start("work", self._work, undo)
            self._start("chores", self._do_chores, undo)
            undo.callback(self.stop.set)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()
        for thread in self._threads:
            thread.result()

    @property
    def workers(self) -> Sequence[Worker]:
        return self._crew.workers

    @property
    def ready(self) -> bool:
        return self._crew.ready.is_set() and not self.stop.is_set()

    def wait_ready(self, timeout: float | None = None) -> bool:
        """False if the service stopped, or the time ran out, before it was ready."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not (self.ready or self.stop.is_set() or time.monotonic() > deadline):
            self._crew.ready.wait(0.05)
        return self.ready

    def view(self) -> DaemonView:
        failover = self.settings.failover
        return DaemonView(
            version=VERSION,
            started=self._started,
            ready=self.ready,
            settings_ok=self._settings_ok,
            group_shards=tuple(each.name for each in failover.shards) if failover else (),
            in_group=self._crew.in_group,
            shards=tuple(worker.view() for worker in self.workers),
        )

    def reload(self, load: Callable[[], Settings]) -> None:
        """Take new settings; or, if they cannot be used, keep the old ones and show that."""
        try:
            settings = load()
            _check_reloadable(self.settings, settings)
            access, warm_starts = Access(settings, self._host), _warm_starts(settings)
            self._crew.reload(settings, warm_starts)
        except MonitorError as error:
            self._settings_ok = False
            log.error("the settings were not reloaded, and the old ones stay", extra={"cause": str(error)})
        else:
            self.settings, self.access, self._settings_ok = settings, access, True
            logging.getLogger("monitor").setLevel(settings.log_level.upper())
            log.info("the settings were reloaded")

    def _work(self) -> None:
        warm_up()
        gc.freeze()  # or every full collection walks all that numba has built
        if not self.stop.is_set():
            self._crew.run(self.stop)

    def _do_chores(self) -> None:
        pause = pause_after(0.0)
        while not self.stop.wait(pause):
            before = time.thread_time()
            for worker in self.workers:
                worker.do_chores()
            pause = pause_after(time.thread_time() - before)

    def _start(self, name: str, work: Callable[[], None], undo: ExitStack) -> None:
        """When any thread ends, the service ends: half a monitor would look healthy."""
        running = in_thread(name, work)
        running.add_done_callback(lambda _: self.stop.set())
        self._threads.append(running)
        undo.callback(running.exception)  # waits for it


def _share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each keeps its peak: 800 MB of waste under failover."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def _warm_starts(settings: Settings) -> Mapping[str, Batch]:
    if not any(model.calibration_file for model in (settings.defaults, *settings.models.values())):
        return {}
    from monitor.sources.files import read_warm_starts  # DuckDB is slow to import

    return read_warm_starts(settings)


def _check_reloadable(old: Settings, new: Settings) -> None:
    changed = [name for name in ("listen", "state", "failover") if getattr(old, name) != getattr(new, name)]
    changed += ["[kafka]"] * ((old.kafka is None) != (new.kafka is None))
    if old.failover and old.kafka and new.kafka:
        fixed = ("group", *Cluster.__struct_fields__)
        changed += [f"kafka.{name}" for name in fixed if getattr(old.kafka, name) != getattr(new.kafka, name)]
    if changed:
        raise MonitorError(f"a change to {' or '.join(changed)} needs a restart")


def _listen(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        code = error.errno or 0  # negative for a name that does not resolve
        cause = f"{os.strerror(code)}. Choose another with --listen HOST:PORT" if code > 0 else error
        raise MonitorError(f"cannot listen on {address!r}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted sockets inherit it
    return listener
