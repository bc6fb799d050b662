"""Running inputs on the cmplog build, and reading what they compared."""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.channel import COMPARISON
from pyfuzz.executor.executor import Executor
from pyfuzz.passes.table import ComparisonKind, Records
from pyfuzz.search import tuning
from pyfuzz.search.runner import Runner

_TIMEOUT_SECONDS = 0.1
_LARGEST_FLOAT = 3e38


class Unsolved(NamedTuple):
    """An input, and the comparisons on its path that are worth a descent."""

    data: bytes
    parent: int
    sites: NDArray[np.uint32]


class CmpLog:
    def __init__(self, executor: Executor, runner: Runner, sites: Records) -> None:
        self.sites, self.executions = sites, 0
        self.unsolved: dict[str, Unsolved] = {}
        """Each stage that substitutes leaves its latest input here, for a descent."""
        self._executor, self._runner = executor, runner

    def log(
        self, inputs: Sequence[bytes], logged: NDArray[np.intp], forced: Sequence[int] = ()
    ) -> Records:
        """The comparisons at the `logged` sites, in order."""
        executor, runner = self._executor, self._runner
        options = runner.limits._replace(
            fuel=runner.limits.fuel * tuning.CMPLOG_SLOWDOWN,
            mode=runner.executor.mode,
            timeout_seconds=_TIMEOUT_SECONDS,
            logged=logged,
            forced=forced,
        )
        executor.run_batch(runner.affordable(executor.channel.load(inputs)), options)
        self.executions += executor.completed
        runner.executions += executor.completed
        executor.recycle_if_bloated()
        log = executor.channel.take_comparisons()
        return log[log["site"] < len(self.sites)]

    def as_byte_strings(self, log: Records) -> Records:
        """The log, with each float or wide integer in every form that an input may hold it in."""
        sites = self.sites[log["site"]]
        is_float = sites["kind"] == ComparisonKind.FLOAT
        is_wide = (sites["kind"] == ComparisonKind.BYTES) & (sites["width"] > 8)
        if not (is_float | is_wide).any():
            return log
        pairs = [(each["site"], *pair) for each in log[is_float] for pair in _float_forms(each)]
        for each, width in zip(log[is_wide], sites["width"][is_wide], strict=True):
            found, wanted = (operand[: min(width, 16)].tobytes() for operand in each["operands"])
            pairs += (each["site"], found, wanted), (each["site"], found[::-1], wanted[::-1])
        forms = np.zeros(len(pairs), COMPARISON)
        for form, (site, *operands) in zip(forms, pairs, strict=True):
            form["site"], form["sizes"] = site, list(map(len, operands))
            for side, operand in enumerate(operands):
                form["operands"][side, : len(operand)] = list(operand)
        return np.concatenate([log[~is_float & ~is_wide], forms], dtype=COMPARISON)


def values(log: Records) -> NDArray[np.uint64]:
    """The two operands of each entry, as a row of integers."""
    return np.ascontiguousarray(log["operands"][:, :, :8]).view(np.uint64).reshape(-1, 2)


def _float_forms(entry: np.void) -> Iterator[tuple[bytes, bytes]]:
    found, wanted = (struct.unpack_from("d", each)[0] for each in entry["operands"])
    if found == wanted or not math.isfinite(wanted):
        return
    for layout in ("<d", ">d", "<f", ">f"):
        if "d" in layout or not (abs(found) > _LARGEST_FLOAT or abs(wanted) > _LARGEST_FLOAT):
            yield struct.pack(layout, found), struct.pack(layout, wanted)
    yield b"%.15g" % found, repr(wanted).encode()
