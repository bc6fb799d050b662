"""Compiling hot loops with numba."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from pyfuzz.cache import digest, empty_entry, sources_digest
from pyfuzz.search.numba_hooks import HelperCompiler, HelperDispatcher, KernelCache, KernelCompiler

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

# Kernels allocate nothing, so they need no reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A compiled function that Python calls. Its machine code is cached."""
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_directory())
    try:
        compiled = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
        compiled._cache = KernelCache(function)
        return cast(Function, compiled)
    finally:
        numba.config.CACHE_DIR = previous


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A compiled function that only kernels call."""
    options = _OPTIONS | {"nopython": True, "forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, HelperDispatcher(function, {}, options, pipeline_class=HelperCompiler))


@cache
def cache_directory() -> Path:
    """numba would notice a change only in a kernel's own file, not in what it inlines."""
    return empty_entry(digest("kernels", sources_digest("search", "passes")))


def _memmove(_context: Any, target: Any, to: Any, source: Any, start: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, values[array]).data
            return builder.gep(data, [values[array + 1]])

        cgutils.raw_memmove(builder, address(0), address(2), values[-1], 1)

    return numba.void(target, numba.int64, source, numba.int64, numba.int64), generate


move: Callable[[Bytes, int, Bytes, int, int], None] = intrinsic(_memmove)
"""`move(target, to, source, start, length)`. Assigning one slice to another would allocate."""
