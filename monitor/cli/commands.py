"""`rebaseline` and `retire`, which both ask a running monitor."""

from monitor.errors import MonitorError

_URL = "http://127.0.0.1:9655"
_TIMEOUT = 60.0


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
    from contextlib import closing
    from http.client import HTTPException
    from urllib.parse import urlencode

    import msgspec

    from monitor.models.connection import Endpoint

    class Reply(msgspec.Struct):
        text: str | None = None
        error: str | None = None

    try:
        with closing(Endpoint(url if "://" in url else f"http://{url}").connect(_TIMEOUT)) as connection:
            _, body = connection.ask(f"/v1/{action}?{urlencode({'model': model})}", b"")
        reply = msgspec.json.decode(body, type=Reply)
    except (OSError, HTTPException) as error:
        raise MonitorError(f"no monitor answered at {url}: {error}. Give its address with --url") from None
    except msgspec.DecodeError:
        reply = Reply()
    if reply.text is None:
        raise MonitorError(reply.error or f"{url} is not a conformal-monitor")
    print(f"{model}: {reply.text}")
