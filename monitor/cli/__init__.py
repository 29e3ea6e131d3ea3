"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import os
import sys
from collections.abc import Callable

from cyclopts import App

from monitor.cli import check, commands, demo, replay, reshard, run
from monitor.errors import MonitorError
from monitor.version import VERSION

app = App(
    name="conformal-monitor",
    help="A streaming, drift-aware conformal monitor. New here? Try demo, then replay on your own history.",
    help_format="plaintext",  # the Markdown parser alone is a quarter of the time that help takes
    version=VERSION,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    *(demo.demo, replay.replay, check.check, run.run),  # in the order in which a newcomer needs them
    *(commands.rebaseline, commands.retire, reshard.reshard, run.warm_up),
)
for _position, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_position)


def main() -> None:
    # No command multiplies large matrices, and each copy of OpenBLAS would start a spinning thread a core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app()
        sys.stdout.flush()
    except MonitorError as error:
        sys.exit(f"conformal-monitor: {error}")
    except BrokenPipeError:  # as under `| head`; Python would flush, and fail, once more as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    finally:
        gc.freeze()  # or Python searches every loaded library for cycles as it exits
