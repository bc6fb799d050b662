"""Byte strings packed end to end, so that kernels can read them."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.jit import Bytes, Integers, inlined
from pyfuzz.search.rng import Rng, below


class Growing:
    """An array with amortised appends."""

    def __init__(self, dtype: Any) -> None:
        self._storage: NDArray[Any] = np.zeros(64, dtype)
        self.values = self._storage[:0]

    def extend(self, items: Any) -> None:
        start = len(self.values)
        end = start + len(items)
        if end > len(self._storage):
            self._storage = np.zeros(2 * end, self._storage.dtype)
            self._storage[:start] = self.values
        self._storage[start:end] = items
        self.values = self._storage[:end]


class Strings(NamedTuple):
    data: Bytes
    bounds: Integers
    """String `n` runs from `bounds[n]` to `bounds[n + 1]`."""


class Pool:
    def __init__(self, strings: Iterable[bytes] = ()) -> None:
        self._data, self._bounds = Growing(np.uint8), Growing(np.int64)
        listed = list(strings)
        self._data.extend(np.frombuffer(b"".join(listed), np.uint8))
        self._bounds.extend([0, *accumulate(map(len, listed))])

    def __len__(self) -> int:
        return len(self._bounds.values) - 1

    def __getitem__(self, index: int) -> bytes:
        start, end = self._bounds.values[index : index + 2]
        return self._data.values[start:end].tobytes()

    @property
    def strings(self) -> Strings:
        return Strings(self._data.values, self._bounds.values)

    def longest(self, indexes: Integers) -> int:
        bounds = self._bounds.values
        return int((bounds[indexes + 1] - bounds[indexes]).max(initial=0))

    def add(self, string: bytes) -> None:
        self._data.extend(np.frombuffer(string, np.uint8))
        self._bounds.extend([len(self._data.values)])


@inlined
def span(strings: Strings, index: int) -> tuple[int, int]:
    """A string's start in `data`, and its length."""
    return strings.bounds[index], strings.bounds[index + 1] - strings.bounds[index]


@inlined
def random_span(rng: Rng, strings: Strings) -> tuple[int, int]:
    count = len(strings.bounds) - 1
    return span(strings, below(rng, count)) if count else (0, 0)
