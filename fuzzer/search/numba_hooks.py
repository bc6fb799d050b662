"""Sparing numba the work that kernels do not need, which would be most of a first run's start.

These reach into numba, whose release the pin on llvmlite fixes.
"""

from pickle import UnpicklingError
from types import SimpleNamespace
from typing import Any

from numba.core import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral


class KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first load its whole compiler."""
        try:
            return self._load_overload(signature, context)
        except EOFError, UnpicklingError:  # A power cut leaves such files.
            self.flush()
            return None


class HelperDispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """numba would compile a helper anew for each constant and each width that it is given."""
        plain = map(unliteral, arguments)
        widened = [types.int64 if each in _NARROW else each for each in plain]
        return super().get_call_template(widened, keywords)


_NARROW = types.integer_domain - {types.uint64}


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """numba would optimise each function by itself, and then the whole twice."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(opt=2, loop_vectorize=False)
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """It stays IR, for the kernels to link. Machine code of its own would never run."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class KernelCompiler(Compiler):  # type: ignore[misc]
    library = _KernelLibrary

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class HelperCompiler(KernelCompiler):
    library = _HelperLibrary
