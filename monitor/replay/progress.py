"""A progress bar, on standard error and only when that is a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, float | None], None]]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    with Progress(
        *columns, TimeRemainingColumn(), console=console, transient=True, redirect_stdout=False
    ) as bar:
        bar.add_task("Starting", total=None)

        def show(doing: str, share: float | None) -> None:
            if doing != bar.tasks[0].description:
                bar.remove_task(bar.task_ids[0])
                bar.add_task(doing, total=None if share is None else 1.0)  # with no total, the bar pulses
            bar.update(bar.task_ids[0], completed=share)

        yield show
