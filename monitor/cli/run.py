import signal
import threading
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def run(
    *,
    config: Path | None = None,
    listen: str | None = None,
    state: Path | None = None,
    start_afresh: Annotated[bool, Parameter(negative="", show_default=False)] = False,
) -> None:
    """Run the monitor. With no Kafka in the settings, it takes events over HTTP.

    Parameters
    ----------
    config
        The settings file. SIGHUP reloads it.
    listen
        HOST:PORT for HTTP. Default: 127.0.0.1:9655.
    state
        The state folder. Default: conformal-state.
    start_afresh
        Accept that the state folder was lost, and read Kafka from its earliest offsets again.
    """
    # First of all, so that a signal during the imports does not end the process.
    ending, reloading = threading.Event(), threading.Event()
    for number, event in ((signal.SIGTERM, ending), (signal.SIGINT, ending), (signal.SIGHUP, reloading)):
        signal.signal(number, lambda *_, event=event: event.set())

    from monitor.config.load import load_settings, with_options
    from monitor.config.settings import Settings
    from monitor.logs import set_up_logs

    def load() -> Settings:
        return with_options(load_settings(config), listen=listen, state=state)

    settings = load()
    set_up_logs(settings.log_level)

    from monitor.daemon.service import Service

    with Service(settings, afresh=start_afresh) as service:
        while not (ending.is_set() or service.stop.wait(0.2)):
            if reloading.is_set() and service.ready:
                reloading.clear()
                service.reload(load)


def warm_up() -> None:
    """Fill the cache of compiled code, so that the first start is quick. For image builds."""
    from monitor.engine import warmup

    warmup.warm_up()
