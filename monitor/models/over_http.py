"""The client's way to a monitor that takes events over HTTP."""

import email.utils
import http.client
import ssl
import time
from collections.abc import Sequence
from urllib.parse import urlencode

import msgspec

from monitor.errors import MonitorError
from monitor.models.connection import Connection, Endpoint
from monitor.models.transport import Delivery, Kind, News, read_thresholds

_TIMEOUT = 15.0
_LONGEST_WAIT = 300.0  # whatever a proxy's Retry-After asks for


class _Rejected(msgspec.Struct):
    reason: str
    message: str = ""


class _Receipt(msgspec.Struct):
    rejected: list[_Rejected]


class _Document(msgspec.Struct):
    models: dict[str, msgspec.Raw]


class Http:
    """`token` defaults to CONFORMAL_MONITOR_TOKEN. `tls` is for an https URL with a private authority."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:9655",
        *,
        token: str | None = None,
        label_source: str | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._endpoint = Endpoint(url, token, tls)
        self._label_query = "?" + urlencode({"source": label_source}) if label_source else ""

    def sender(self) -> "_Sender":
        return _Sender(self._endpoint.connect(_TIMEOUT), self._label_query)

    def follower(self, model: str) -> "_Follower":
        return _Follower(self._endpoint.connect(_TIMEOUT), model)


class _Sender:
    def __init__(self, connection: Connection, label_query: str) -> None:
        self._ask, self.close = connection.ask, connection.close
        self._paths = {"predictions": "/v1/predictions", "labels": "/v1/labels" + label_query}

    def send(self, kind: Kind, events: Sequence[bytes]) -> Delivery:
        reply, body = self._ask(self._paths[kind], b"[" + b",".join(events) + b"]")
        if reply.status in (200, 422):
            rejected = msgspec.json.decode(body, type=_Receipt).rejected
            causes = [f"{each.reason}: {each.message}" for each in rejected]
            # A body that is refused whole gets one entry.
            return Delivery(causes * len(events) if reply.status == 422 and len(causes) == 1 else causes)
        if reply.status == 413:
            self.close()  # the server may not have read the body
            return self._send_halves(kind, events) if len(events) > 1 else Delivery([_cause(reply, body)])
        # A wrong token or address is not the events' fault, and can be mended at the monitor's end.
        return Delivery(again=events, why=_cause(reply, body), wait=_wait(reply.getheader("Retry-After", "")))

    def _send_halves(self, kind: Kind, events: Sequence[bytes]) -> Delivery:
        head, tail = events[: len(events) // 2], events[len(events) // 2 :]
        first = self.send(kind, head)
        if first.again:
            return first._replace(again=[*first.again, *tail])
        second = self.send(kind, tail)
        return second._replace(rejected=[*first.rejected, *second.rejected])


class _Follower:
    def __init__(self, connection: Connection, model: str) -> None:
        self._ask, self.close, self._model = connection.ask, connection.close, model

    def fetch(self) -> News | None:
        asked = time.time()
        reply, body = self._ask("/v1/thresholds?" + urlencode({"model": self._model}))
        if reply.status != 200:
            raise MonitorError(_cause(reply, body))
        text = msgspec.json.decode(body, type=_Document).models.get(self._model)
        return None if text is None else News(read_thresholds(text), asked)


def _cause(reply: http.client.HTTPResponse, body: bytes) -> str:
    return f"HTTP {reply.status}: {body[:300].decode(errors='replace').strip()}"


def _wait(retry_after: str) -> float:
    """The header holds seconds or a date."""
    date = email.utils.parsedate_tz(retry_after)
    seconds = email.utils.mktime_tz(date) - time.time() if date else 0.0
    return min(float(retry_after) if retry_after.isdecimal() else seconds, _LONGEST_WAIT)
