"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys

from cyclopts import App

from monitor.errors import MonitorError

app = App(name="conformal-monitor", help="A streaming, drift-aware conformal monitor.")


def main() -> None:
    try:
        app()
    except MonitorError as error:
        sys.exit(f"conformal-monitor: {error}")
