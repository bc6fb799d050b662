"""Solving a comparison whose operand is computed from the input, not copied from it.

Find the bytes that move the operand, and then keep taking the step that comes nearest.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.table import ComparisonKind
from pyfuzz.search import tuning
from pyfuzz.search.budget import Share
from pyfuzz.search.cmplog import CmpLog, values
from pyfuzz.search.stages.cmplog import CmpLogStage
from pyfuzz.search.stages.stage import Result, SolvingStage
from pyfuzz.search.state import State

_MAX_PROBED_BYTES = 128
_MAX_FIELD_BYTES = 8
_MAX_STEPS = 70

Operands = NDArray[np.uint64]
Distance = Callable[[Operands], NDArray[np.float64]]


class DescentStage(SolvingStage):
    name, share = "descend", Share(tuning.DESCENT_SHARE)
    follows = CmpLogStage.name

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._attempts = np.zeros(len(state.cmplog.sites))

    def step(self) -> Result:
        cmplog, before = self.state.cmplog, self.state.cmplog.executions
        if not (unsolved := cmplog.unsolved.pop(self.follows, None)):
            return Result(tuning.SOLVER_STEP_COST)
        site = int(unsolved.sites[self._attempts[unsolved.sites].argmin()])
        self._attempts[site] += 1
        count = self.state.runner.channel.load(_descend(cmplog, unsolved.data, site))
        return self.evaluate(count, unsolved.parent, cmplog.executions - before)


def _descend(cmplog: CmpLog, data: bytes, site: int) -> list[bytes]:
    """The input that came nearest and its neighbours, for the fast build to run."""
    only = np.array([site])
    field = _influential_bytes(cmplog, data, only)
    if not 0 < len(field) <= _MAX_FIELD_BYTES:
        return []
    is_float = cmplog.sites["kind"][site] == ComparisonKind.FLOAT
    width = int(cmplog.sites["width"][site])
    measures = [_between_floats] if is_float else [_between_integers(width), _unmatched_bits]
    finalists: list[bytes] = []
    for distance in measures:
        nearest, best = data, np.inf
        for _ in range(_MAX_STEPS):
            steps = [nearest, *_neighbours(nearest, field)]
            log = cmplog.log(steps, only)
            distances = distance(values(log))
            if not len(log) or not distances.min() < best:
                break
            nearest, best = steps[log["input"][distances.argmin()]], distances.min()
        finalists += nearest, *_neighbours(nearest, field)
        if best == 0:
            break
    return finalists


def _influential_bytes(cmplog: CmpLog, data: bytes, only: NDArray[np.intp]) -> list[int]:
    places = range(min(len(data), _MAX_PROBED_BYTES))
    probes = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in places]
    probes += [data[:at] + bytes([data[at] ^ 0x41]) + data[at + 1 :] for at in places]
    log = cmplog.log([data, *probes], only)
    operands = values(log)
    differences = operands[:, 0] - operands[:, 1]
    moved = log["input"][~np.isin(differences, differences[log["input"] == 0])]
    return sorted({(int(index) - 1) % len(places) for index in moved})


def _neighbours(data: bytes, field: list[int]) -> list[bytes]:
    """The field with a bit flipped, or a power of two added or taken, in either byte order."""
    old, modulus = bytes(data[at] for at in field), 1 << 8 * len(field)
    news = {
        (new % modulus).to_bytes(len(field), order)
        for order in ("little", "big")
        for value in [int.from_bytes(old, order)]
        for bit in range(8 * len(field))
        for new in (value + (1 << bit), value - (1 << bit), value ^ (1 << bit))
    }
    copies = np.tile(np.frombuffer(data, np.uint8), (len(news), 1))
    copies[:, field] = np.frombuffer(b"".join(sorted(news)), np.uint8).reshape(len(news), -1)
    return [copy.tobytes() for copy in copies]


def _between_integers(width: int) -> Distance:
    def distance(operands: Operands) -> NDArray[np.float64]:
        difference = (operands[:, 0] - operands[:, 1]) << np.uint64(64 - 8 * width)
        return np.abs(difference.view(np.int64).astype(np.float64))

    return distance


def _unmatched_bits(operands: Operands) -> NDArray[np.float64]:
    """The bits from the lowest mismatch upwards, since sums and products carry only upwards."""
    difference = operands[:, 0] ^ operands[:, 1]
    matched = np.bitwise_count((difference & -difference) - np.uint64(1))
    return 64.0 - matched.astype(np.float64)


def _between_floats(operands: Operands) -> NDArray[np.float64]:
    """In representable numbers, so that a step from a tiny value towards a large one shows."""
    bits = operands.view(np.int64)
    order = np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
    high, low = order.max(axis=1).view(np.uint64), order.min(axis=1).view(np.uint64)
    return np.array(high - low, np.float64)
