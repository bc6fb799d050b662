"""A worker's corpus, laid out so that kernels can read it."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.search import tuning
from pyfuzz.search.jit import Bytes, Integers, inlined
from pyfuzz.search.messages import Entry
from pyfuzz.search.rng import Rng, below

RECORD = np.dtype(
    [
        ("size", np.int64),
        ("fuel", np.int64),
        ("errors", np.int64),
        ("score", np.float64),  # The cost of a run times the size. Lower is better.
        ("spent", np.float64),  # The cost of the entry's own run and of its mutants.
        ("mutants", np.float64),
        ("merit", np.float64),  # The seed policy's factor.
        ("aim", np.float64),  # The worth of its features on the way to the goals.
        ("features_start", np.int64),
        ("features_end", np.int64),
        ("favoured", np.bool_),
    ],
    align=True,
)
"""The scheduler's notes on an entry."""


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
    """Byte strings packed end to end."""

    data: Bytes
    bounds: Integers
    """String `n` runs from `bounds[n]` to `bounds[n + 1]`."""


def pack(strings: Iterable[bytes]) -> Strings:
    listed = list(strings)
    data = np.frombuffer(bytearray().join(listed), np.uint8)
    return Strings(data, np.array([0, *accumulate(map(len, listed))], np.int64))


class GrowingStrings:
    def __init__(self) -> None:
        self._data, self._bounds = Growing(np.uint8), Growing(np.int64)
        self._bounds.extend([0])

    @property
    def strings(self) -> Strings:
        return Strings(self._data.values, self._bounds.values)

    def append(self, data: bytes) -> None:
        self._data.extend(np.frombuffer(data, np.uint8))
        self._bounds.extend([len(self._data.values)])


class Corpus:
    """Kernels and stages name an entry by its index here."""

    def __init__(self, max_length: int | None = None) -> None:
        self.entries: list[Entry] = []
        self.length_limit = LengthLimit(max_length)
        self._contents: set[bytes] = set()
        self._strings, self._records = GrowingStrings(), Growing(RECORD)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> bytes:
        return self.entries[index].data

    def __contains__(self, data: bytes) -> bool:
        return data in self._contents

    @property
    def strings(self) -> Strings:
        return self._strings.strings

    @property
    def records(self) -> NDArray[np.void]:
        return self._records.values

    def cost(self, index: int) -> float:
        """Of one run."""
        return float(self.records["score"][index] / (len(self[index]) + 1))

    def add(self, entry: Entry, work: int, fuel: int = 0, errors: int = 0) -> int:
        """`work` is the cost of running it. Returns its index."""
        size = len(entry.data)
        cost = work + size // tuning.BYTES_PER_UNIT
        self.entries.append(entry)
        self._contents.add(entry.data)
        self._strings.append(entry.data)
        self._records.extend([(size, fuel, errors, cost * (size + 1), cost, 1, 1, 0, 0, 0, False)])
        # One long find must not make all mutants long.
        if entry.parent is None or size <= 2 * self.length_limit.for_parent(0, 0):
            self.length_limit.make_room(size)
        return len(self) - 1


class LengthLimit:
    """The limit on the mutants' length, which grows only when short inputs stop finding things."""

    def __init__(self, maximum: int | None) -> None:
        self._is_chosen = maximum is not None
        self._maximum = maximum or tuning.DEFAULT_MAX_LENGTH
        self._shared = min(tuning.FIRST_LENGTH, self._maximum)
        self._fruitless = 0

    def make_room(self, size: int) -> None:
        self._shared = self.for_parent(min(size + size // 4, tuning.MAX_SHARED_LENGTH), growth=0)
        self._fruitless = 0

    def for_parent(self, size: int, growth: int) -> int:
        """It is below the parent's size only if the user chose such a limit."""
        most = self._maximum if self._is_chosen else max(self._maximum, size)
        return min(max(self._shared, size + growth), most)

    def count(self, mutants: int) -> None:
        self._fruitless += mutants
        if self._fruitless > tuning.PATIENCE_PER_BYTE * self._shared:
            self._shared = min(2 * self._shared, self._maximum)
            self._fruitless = 0


@inlined
def span(strings: Strings, index: int) -> tuple[int, int]:
    """A string's start in `data`, and its length."""
    return strings.bounds[index], strings.bounds[index + 1] - strings.bounds[index]


@inlined
def random_span(rng: Rng, strings: Strings) -> tuple[int, int]:
    count = len(strings.bounds) - 1
    return span(strings, below(rng, count)) if count else (0, 0)
