"""Checking the quick ways to a clean state against a fresh process."""

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.executor import Executor

_CONFIRMATIONS = 8


def disagreement(data: bytes, executor: Executor, reference: Executor) -> NDArray[np.uint32]:
    """The edges on which the executor always differs from `reference`, which is in fork mode.

    What differs between two fresh processes as well, such as a process ID, does not count.
    """
    # What a harness sets up in its first call is not state that an input has left.
    earlier = [data] if executor.mode == "persistent" else []
    ours, fresh = executor.run(data), reference.run_after(earlier, data)
    edges = ours.differs_from(fresh)
    if ours.failed or fresh.failed:
        return edges[:0]
    for _ in range(_CONFIRMATIONS):
        if len(edges):
            edges = np.setdiff1d(edges, reference.run_after(earlier, data).differs_from(fresh))
    return edges
