"""Have numba build each inner function once, inside its entry point, and load it with no more than it needs.

Left alone it builds a function anew for each constant argument, and again in every caller up the chain.
This more than halves the first start, and the inlining nearly doubles the speed. It leans on numba's
internals, which is why pyproject.toml holds numba to one minor version.
"""

from collections.abc import Callable
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime.nrt import rtsys
from numba.core.types.misc import unliteral


def ignore_constants(function: Any) -> None:
    if hasattr(function, "get_call_template"):  # it is plain Python with the compiler off
        template = function.get_call_template
        function.get_call_template = lambda types, named: template([*map(unliteral, types)], named)


def keep_on_disk(function: Any) -> None:
    if hasattr(function, "py_func"):
        function._cache = _Cache(function.py_func)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own first imports all that it could compile, which is a third of a warm start."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Part(JITCodeLibrary):  # type: ignore[misc]
    """An inner function's code: linked into its callers, and never built by itself."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> "_Part":
        return self

    def set_env(self, name: str, environment: object) -> None:
        pass


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    """An entry point's code. LLVM inlines a function with one caller, once it knows of no other."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN7monitor"):
                # It may now change its arguments, so a later module must not find it under its usual name.
                function.linkage, function.name = "internal", f"{function.name}.own"
        super()._optimize_final_module()


class PartCompiler(Compiler):  # type: ignore[misc]
    library = _Part

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class WholeCompiler(PartCompiler):
    library = _Whole
