"""How far the two operands of a comparison are from being equal. No measure suits every one."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Operands = NDArray[np.uint64]
Distances = NDArray[np.float64]
Measure = Callable[[Operands, ArrayLike], Distances]
"""Takes a row for each pair of operands, and their widths in bytes."""


def gap(operands: Operands, widths: ArrayLike) -> Distances:
    spare = 64 - 8 * np.asarray(widths, np.int64)
    difference = (operands[:, 0] - operands[:, 1]).view(np.int64) << spare >> spare
    return np.abs(difference.astype(np.float64))


def squared_gap(operands: Operands, widths: ArrayLike) -> Distances:
    """A sum of squares has no dead end for linear conditions on the same bytes."""
    return np.square(gap(operands, widths))


def bits_from_lowest_mismatch(operands: Operands, _widths: ArrayLike) -> Distances:
    """Sums and products carry only upwards."""
    difference = operands[:, 0] ^ operands[:, 1]
    matched = np.bitwise_count((difference & -difference) - np.uint64(1))
    return 64.0 - matched.astype(np.float64)


def mismatch(operands: Operands, _widths: ArrayLike) -> Distances:
    """Mostly a count of the conditions that fail, with their differing bits to break ties."""
    bits = np.bitwise_count(operands[:, 0] ^ operands[:, 1]).astype(np.float64)
    return np.array((bits > 0) + bits / 64)


def between_floats(operands: Operands, _widths: ArrayLike) -> Distances:
    """In representable numbers, so that a step from a tiny value towards a large one shows."""
    bits = operands.view(np.int64)
    order = np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
    high, low = order.max(axis=1).view(np.uint64), order.min(axis=1).view(np.uint64)
    return np.array(high - low, np.float64)


FOR_INTEGERS: list[Measure] = [squared_gap, bits_from_lowest_mismatch, mismatch]
