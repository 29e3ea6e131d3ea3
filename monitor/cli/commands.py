"""`rebaseline` and `retire`, which both ask a running monitor."""

import json
import os

from monitor.errors import MonitorError

_URL = "http://127.0.0.1:9655"


def rebaseline(model: str, /, *, url: str = _URL) -> None:
    """Accept a model's present behaviour as normal: restart its baseline and close its episodes.

    Parameters
    ----------
    model
        The model's name.
    url
        The running monitor. Its token, if it has one, is read from CONFORMAL_MONITOR_TOKEN.
    """
    _ask(url, "rebaseline", model)


def retire(model: str, /, *, url: str = _URL) -> None:
    """Forget a model: its statistics, its pending predictions and its alerts.

    Parameters
    ----------
    model
        The model's name.
    url
        The running monitor. Its token, if it has one, is read from CONFORMAL_MONITOR_TOKEN.
    """
    _ask(url, "retire", model)


def _ask(url: str, action: str, model: str) -> None:
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.parse import urlencode
    from urllib.request import Request, urlopen

    from monitor.config.types import TOKEN_VARIABLE

    base = url if "://" in url else f"http://{url}"
    try:
        request = Request(f"{base.rstrip('/')}/v1/{action}?{urlencode({'model': model})}", b"", method="POST")
        if token := os.environ.get(TOKEN_VARIABLE, "").strip():
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        try:
            response = urlopen(request, timeout=60)
        except HTTPError as refusal:
            response = refusal
        with response:
            reply = json.load(response)
    except (OSError, HTTPException, ValueError) as error:
        raise MonitorError(f"no monitor answered at {url}: {getattr(error, 'reason', error)}") from None
    if "text" not in reply:
        raise MonitorError(reply.get("error", f"{url} is not a conformal-monitor"))
    print(f"{model}: {reply['text']}")
