"""Checking the quick ways to a clean state against a fresh process."""

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.executor import Executor

_CONFIRMATIONS = 8


def disagreement(data: bytes, executor: Executor, reference: Executor) -> NDArray[np.uint32]:
    """The counters on which the executor always differs from `reference`, in fork mode.

    What differs between two fresh processes as well, such as a process ID, does not count.
    """
    # What a harness sets up in its first call is not state that an input has left.
    earlier = [data] if executor.mode == "persistent" else []
    ours, fresh = executor.run(data), reference.run_after(earlier, data)
    counters = ours.differs_from(fresh)
    if ours.failed or fresh.failed:
        return counters[:0]
    for _ in range(_CONFIRMATIONS):
        if len(counters):
            counters = np.setdiff1d(
                counters, reference.run_after(earlier, data).differs_from(fresh)
            )
    return counters
