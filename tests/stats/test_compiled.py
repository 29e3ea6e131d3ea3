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
