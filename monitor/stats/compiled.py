"""The one door to numba: a decorator whose cache cannot go stale."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from monitor.stats.linking import PartCompiler, WholeCompiler, ignore_constants, keep_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
# Compiled code may call, or take constants and row types from, its own folder and these files only.
_SHARED = ("records.py", "events/batch.py", "stats/draws.py", "stats/steps.py")
_COMPILER = ("stats/compiled.py", "stats/linking.py")


def compiled(function: Function) -> Function:
    """Compile on first call, release the GIL while running, and keep the machine code between runs."""
    return _entry_point(function)


def borrowing(function: Function) -> Function:
    """Like `compiled`, but it counts no references: the caller keeps the arrays alive while it may run."""
    return _entry_point(function, _nrt=False)


def _entry_point(function: Function, **options: bool) -> Function:
    # numba watches only the function's own file, so an edited callee would give stale answers.
    numba.config.CACHE_DIR = _cache_folder(Path(function.__code__.co_filename).parent)
    try:
        build = numba.njit(error_model="numpy", nogil=True, pipeline_class=WholeCompiler, **options)
        dispatcher = build(function)
        keep_on_disk(dispatcher)
        return cast("Function", dispatcher)
    finally:
        numba.config.CACHE_DIR = os.environ.get("NUMBA_CACHE_DIR", "")


def inner(function: Function) -> Function:
    """For functions that only compiled code calls and that allocate nothing.

    They skip the Python wrapper, which is most of the compile time, and reference counting, which
    is most of the cost of passing arrays.
    """
    options = {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "_nrt": False,
        "pipeline_class": PartCompiler,
    }
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    ignore_constants(dispatcher)
    return cast("Function", dispatcher)


@functools.cache
def _cache_folder(folder: Path) -> str:
    digest = hashlib.sha256(numba.__version__.encode())
    for source in [*sorted(folder.glob("*.py")), *(_PACKAGE / name for name in _SHARED + _COMPILER)]:
        digest.update(source.read_bytes())
    return str(_cache_root() / digest.hexdigest()[:16])


@functools.cache
def _cache_root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(home) / "conformal-monitor" / "compiled")
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        # A read-only home costs a compilation at each start, not the start itself.
        root = Path(tempfile.mkdtemp(prefix="conformal-monitor-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
