"""The HTTP interface."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from monitor.config.settings import Settings
from monitor.daemon.access import Access
from monitor.daemon.worker import Worker
from monitor.engine.engine import UnknownModelError
from monitor.errors import UnavailableError
from monitor.events.batch import LABEL, PREDICTION
from monitor.export.metrics import CONTENT_TYPE, render_metrics
from monitor.export.page import page_data, page_html
from monitor.export.thresholds import thresholds
from monitor.sources.http import FullError, Inbox, Receipt
from monitor.views.snapshot import DaemonView

_PATIENCE = 60.0  # long enough for a first start to compile
_PAGE_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'", "X-Content-Type-Options": "nosniff"}


class Daemon(Protocol):
    settings: Settings
    access: Access
    inbox: Inbox

    @property
    def workers(self) -> Sequence[Worker]: ...
    @property
    def ready(self) -> bool: ...
    def view(self) -> DaemonView: ...


def application(daemon: Daemon) -> Starlette:
    api = _Api(daemon)
    routes = [
        Route("/v1/predictions", api.predictions, methods=["POST"]),
        Route("/v1/labels", api.labels, methods=["POST"]),
        Route("/v1/rebaseline", api.rebaseline, methods=["POST"]),
        Route("/v1/retire", api.retire, methods=["POST"]),
        Route("/v1/thresholds", api.thresholds),
        Route("/v1/page", api.page_data),
        Route("/metrics", api.metrics),
        Route("/healthz", api.health),
        Route("/readyz", api.readiness),
        Route("/", api.page),
    ]
    errors = (HTTPException, UnavailableError, UnknownModelError, ClientDisconnect)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, _explain))


class _Api:
    """Plain methods may block, so Starlette runs them on threads; `async` ones never do."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    async def predictions(self, request: Request) -> Response:
        return await self._take(request, PREDICTION)

    async def labels(self, request: Request) -> Response:
        return await self._take(request, LABEL)

    def rebaseline(self, request: Request) -> Response:
        worker, model = self._owner(request)
        return _json(worker.shard.rebaseline(model).notes[0])

    def retire(self, request: Request) -> Response:
        worker, model = self._owner(request)
        return _json(worker.shard.retire(model).notes[0])

    def thresholds(self, request: Request) -> Response:
        self._need_ready()
        snapshots = [worker.shard.snapshot() for worker in self._daemon.workers]
        models = {name: model for snapshot in snapshots for name, model in thresholds(snapshot).items()}
        wanted = request.query_params.getlist("model")
        return _json({"models": {name: models[name] for name in wanted or models if name in models}})

    def page(self, request: Request) -> Response:
        return HTMLResponse(page_html(), headers=_PAGE_HEADERS)

    def page_data(self, request: Request) -> Response:
        histories = [worker.shard.history for worker in self._daemon.workers]
        raw, model = self._daemon.access.refusal(request) is None, request.query_params.get("model")
        data = page_data(self._daemon.view(), histories, raw=raw, model=model)
        return Response(data, media_type="application/json", headers={"Cache-Control": "no-store"})

    def metrics(self, request: Request) -> Response:
        return Response(render_metrics(self._daemon.view()), headers={"Content-Type": CONTENT_TYPE})

    async def health(self, request: Request) -> Response:
        stuck = [worker.shard.name for worker in self._daemon.workers if not worker.alive]
        return PlainTextResponse(f"stuck: {', '.join(stuck)}\n", 503) if stuck else PlainTextResponse("ok\n")

    async def readiness(self, request: Request) -> Response:
        self._need_ready()
        return PlainTextResponse("ready\n")

    async def _take(self, request: Request, kind: int) -> Response:
        self._need_trust(request)
        settings = self._daemon.settings
        if settings.kafka is not None:
            raise HTTPException(409, "this monitor reads Kafka: send events to its topics")
        source = request.query_params.get("source", settings.defaults.label_source)
        if all(source != model.label_source for model in (settings.defaults, *settings.models.values())):
            raise HTTPException(400, f"no model has the label source {source!r}")
        body = await _body(request, settings.limits.request_bytes)
        self._need_store()
        try:
            reply = self._daemon.inbox.put(body, kind, source)
        except FullError:
            raise UnavailableError("too many requests are waiting") from None
        return _acknowledge(await self._durable(asyncio.wrap_future(reply)))

    async def _durable(self, reply: asyncio.Future[Receipt]) -> Receipt:
        try:
            for _ in range(int(_PATIENCE)):
                await asyncio.wait([reply], timeout=1)
                if reply.done():
                    return reply.result()
                self._need_store()
            raise UnavailableError("the events were not stored in time")
        finally:
            reply.cancel()

    def _owner(self, request: Request) -> tuple[Worker, str]:
        self._need_trust(request)
        self._need_ready()
        name = request.query_params.get("model")
        if name is None:
            raise HTTPException(400, "name a model, as ?model=NAME")
        for worker in self._daemon.workers:
            if any(model.name == name for model in worker.shard.snapshot().models):
                return worker, name
        message = f"this monitor has no model named {name!r}"
        home = failover.home(name) if (failover := self._daemon.settings.failover) else None
        if home and all(worker.shard.name != home.name for worker in self._daemon.workers):
            message += f": ask the process that owns the shard {home.name} (see conformal_shard_owned)"
        raise UnknownModelError(message)

    def _need_trust(self, request: Request) -> None:
        if refusal := self._daemon.access.refusal(request):
            raise HTTPException(401, refusal, {"WWW-Authenticate": "Bearer"})

    def _need_store(self) -> None:
        for worker in self._daemon.workers:
            if worker.shard.store_error:
                raise UnavailableError(worker.shard.store_error)

    def _need_ready(self) -> None:
        if not self._daemon.ready:
            raise UnavailableError("the monitor is starting or stopping")


async def _body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"the body is over limits.request_bytes ({limit:,}): send smaller batches")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "send the body uncompressed")
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size > limit:
            raise too_large
    return b"".join(chunks)


def _acknowledge(receipt: Receipt) -> Response:
    rejected = [
        {"index": index, "reason": reason, "message": fault.message}
        for index, (reason, fault) in receipt.faults.items()
    ]
    accepted = receipt.events - len(rejected)
    return _json({"accepted": accepted, "rejected": rejected}, 422 if rejected and not accepted else 200)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code, dict(error.headers or {}))
    if isinstance(error, UnavailableError):
        return _json({"error": str(error)}, 503, {"Retry-After": "1"})
    return _json({"error": str(error)}, 404 if isinstance(error, UnknownModelError) else 400)


def _json(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content) + b"\n", status, headers, "application/json")
