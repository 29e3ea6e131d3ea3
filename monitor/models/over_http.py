"""The client's way to a monitor that takes events over HTTP."""

import contextlib
import email.utils
import http.client
import os
import ssl
import time
from collections.abc import Sequence
from urllib.parse import urlencode, urlsplit

import msgspec

from monitor.config.types import TOKEN_VARIABLE
from monitor.errors import MonitorError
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
        try:
            parts = urlsplit(url)
            self._host, self._port, self._prefix = parts.hostname or "", parts.port, parts.path.rstrip("/")
            if parts.scheme not in ("http", "https") or not self._host or parts.username:
                raise ValueError
        except ValueError:
            raise MonitorError("write the monitor's URL as http://HOST:PORT or https://HOST:PORT") from None
        self._tls = (tls or ssl.create_default_context()) if parts.scheme == "https" else None
        token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
        if not token.isprintable():  # the library's own error would quote it
            raise MonitorError("the token holds a control character")
        self._headers = {"Content-Type": b"application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}".encode()
        self._label_query = "?" + urlencode({"source": label_source}) if label_source else ""

    def sender(self) -> "_Sender":
        return _Sender(self._connect(), self._label_query)

    def follower(self, model: str) -> "_Follower":
        return _Follower(self._connect(), model)

    def _connect(self) -> "_Connection":
        if self._tls:
            line = http.client.HTTPSConnection(self._host, self._port, timeout=_TIMEOUT, context=self._tls)
            return _Connection(line, self._prefix, self._headers)
        plain = http.client.HTTPConnection(self._host, self._port, timeout=_TIMEOUT)
        return _Connection(plain, self._prefix, self._headers)


class _Connection:
    """Follows no redirect, so the token goes nowhere else."""

    def __init__(self, line: http.client.HTTPConnection, prefix: str, headers: dict[str, bytes]) -> None:
        self._line, self._prefix, self._headers = line, prefix, headers
        self.close = line.close

    def ask(self, path: str, body: bytes | None = None) -> tuple[http.client.HTTPResponse, bytes]:
        if self._line.sock is not None:
            # Servers close idle connections, which is no fault. The monitor takes a repeat as a duplicate.
            with contextlib.suppress(ConnectionError):
                return self._exchange(path, body)
            self._line.close()
        return self._exchange(path, body)

    def _exchange(self, path: str, body: bytes | None) -> tuple[http.client.HTTPResponse, bytes]:
        self._line.request("GET" if body is None else "POST", self._prefix + path, body, self._headers)
        reply = self._line.getresponse()
        return reply, reply.read()


class _Sender:
    def __init__(self, connection: _Connection, label_query: str) -> None:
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
    def __init__(self, connection: _Connection, model: str) -> None:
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
