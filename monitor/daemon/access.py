"""Who may change state or see raw records."""

import hmac
import ipaddress
import os
from urllib.parse import urlsplit

from starlette.requests import Request

from monitor.config.settings import Settings
from monitor.config.types import TOKEN_VARIABLE

_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")


class Access:
    def __init__(self, settings: Settings, bound_to: str) -> None:
        self._token = (
            settings.token.reveal() if settings.token else os.environ.get(TOKEN_VARIABLE, "").strip()
        )
        self._on_loopback = _is_loopback(bound_to)

    @property
    def shut(self) -> bool:
        """Nobody can be let in."""
        return not self._token and not self._on_loopback

    def refusal(self, request: Request) -> str | None:
        """Why this request is not trusted, or None if it is."""
        if self._token:
            scheme, _, offered = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and hmac.compare_digest(
                offered.strip().encode(), self._token.encode()
            ):
                return None
            return "this needs the monitor's token, as `Authorization: Bearer TOKEN`"
        # Any web page can make a browser call loopback, under the page's origin or its own host name.
        names = [
            f"//{request.headers.get('host', 'localhost')}",
            request.headers.get("origin", "//localhost"),
        ]
        proxied = any(name.startswith(_PROXY_HEADERS) for name in request.headers)
        if self._on_loopback and not proxied and all(map(_names_loopback, names)):
            return None
        return f"beyond loopback this needs a token: set `token` or {TOKEN_VARIABLE} where the monitor runs"


def _names_loopback(url: str) -> bool:
    try:
        return _is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
