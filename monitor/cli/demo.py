import math
import signal
import threading

from monitor.errors import MonitorError


def demo(
    *, listen: str = "127.0.0.1:9655", speed: float | None = None, feed_kafka: str | None = None
) -> None:
    """Watch the monitor follow a model on real flights, through one injected fault. Needs no network.

    Parameters
    ----------
    listen
        HOST:PORT for the page and the metrics.
    speed
        How many times faster than life the flights go. Default: 50000, or 5000 with --feed-kafka.
    feed_kafka
        Run no monitor, and produce the events to this broker (HOST:PORT) until stopped.
    """
    if speed is not None and not 0 < speed < math.inf:
        raise MonitorError("--speed must be a number above zero")
    ending = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ending.set())

    from rich.console import Console

    from monitor.logs import set_up_logs

    console = Console(highlight=False)
    if feed_kafka:
        from monitor.demo import feed

        set_up_logs("warning")
        feed.run_feed(feed_kafka, speed or feed.SPEED, ending, console)
    else:
        from monitor.demo import local

        set_up_logs("error")  # the screen shows the alerts
        local.run_demo(listen, speed or local.SPEED, ending, console)
