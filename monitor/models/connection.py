"""HTTP to a monitor. It uses no proxy and follows no redirect, so the token goes nowhere else."""

import contextlib
import http.client
import os
import ssl
from urllib.parse import urlsplit

from monitor.config.types import TOKEN_VARIABLE
from monitor.errors import MonitorError


class Endpoint:
    """Where a monitor is, and how to be trusted by it."""

    def __init__(self, url: str, token: str | None = None, tls: ssl.SSLContext | None = None) -> None:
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

    def connect(self, timeout: float) -> "Connection":
        if self._tls:
            line = http.client.HTTPSConnection(self._host, self._port, timeout=timeout, context=self._tls)
            return Connection(line, self._prefix, self._headers)
        plain = http.client.HTTPConnection(self._host, self._port, timeout=timeout)
        return Connection(plain, self._prefix, self._headers)


class Connection:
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
