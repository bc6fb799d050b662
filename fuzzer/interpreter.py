"""Settings for the Python processes that pyfuzz starts itself. The API does not apply them."""

import gc
import os

_YOUNG_OBJECTS = 200_000
"""Allocations between garbage collections. By default, these take a third of numba's import."""


def tune_python() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    # Nothing here multiplies matrices, and starting BLAS's threads takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
