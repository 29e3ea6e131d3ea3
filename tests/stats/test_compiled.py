import os
import subprocess
import sys

from numba.core.dispatcher import Dispatcher

from monitor.engine.warmup import warm_up


def test_each_cached_function_has_one_signature():
    """It also covers whatever the tests before it have called."""
    warm_up()
    modules = [module for name, module in sys.modules.items() if name.startswith("monitor.")]
    functions = {each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)}
    cached = [each for each in functions if each.stats.cache_path]
    assert len(cached) > 10
    assert [each.__name__ for each in cached if len(each.signatures) > 1] == []


def python(code, **environment):
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout


def test_draws_are_the_same_with_the_compiler_off_and_warn_of_nothing():
    code = (
        "from monitor import Calibrator\n"
        "issued = Calibrator(score='aps').fit(probabilities=[[0.6, 0.4]] * 20, label=[0] * 20)\n"
        "print(issued.threshold)"
    )
    assert python(code, NUMBA_DISABLE_JIT="1") == python(code, NUMBA_DISABLE_JIT="0")


def test_a_warm_start_does_not_load_what_only_compiling_needs():
    code = "import sys, monitor; monitor.Calibrator().predict([1.0]); print('numba.np.linalg' in sys.modules)"
    python(code, NUMBA_DISABLE_JIT="0")
    assert python(code, NUMBA_DISABLE_JIT="0") == "False\n"


def test_an_inner_function_that_an_entry_point_has_built_still_serves_other_callers():
    code = """
import numba, numpy as np
from monitor.records import zeros
from monitor.stats.drift.ranks import RANKS, rank
from monitor.stats.linking import WholeCompiler

def add(rows, one, other):
    return rank(rows[0], one, one, one) + rank(rows[0], other, other, other)

for options in ({"pipeline_class": WholeCompiler}, {}):
    rows = zeros(RANKS, 1)
    print(numba.njit(**options)(add)(rows, 0.25, 0.5), rows[0].seen)
"""
    assert python(code, NUMBA_DISABLE_JIT="0") == "1.0 2.0\n" * 2
