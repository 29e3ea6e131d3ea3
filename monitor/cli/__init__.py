"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys

from cyclopts import App

from monitor.cli import check, commands, demo, replay, reshard, run
from monitor.errors import MonitorError
from monitor.version import VERSION

app = App(name="conformal-monitor", help="A streaming, drift-aware conformal monitor.", version=VERSION)
app.command(demo.demo)
app.command(run.run)
app.command(replay.replay)
app.command(check.check)
app.command(commands.rebaseline)
app.command(commands.retire)
app.command(reshard.reshard)
app.command(run.warm_up)


def main() -> None:
    try:
        app()
    except MonitorError as error:
        sys.exit(f"conformal-monitor: {error}")
