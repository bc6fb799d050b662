"""Which corpus entries to mutate next.

Time is shared out, not executions: an entry whose mutants are dear gets fewer of them. Most of it
goes to the favoured entries, a small cheap set that takes every known edge, and to those that
have had little so far.
"""

import numpy as np
from numpy.typing import NDArray

from pyfuzz.jit import Integers, kernel
from pyfuzz.search.pool import Growing
from pyfuzz.search.rng import Rng, fraction

# Costs are in units of work: about one edge taken, or a nanosecond.
BATCH_COST = 2_000_000
_BYTES_PER_UNIT = 2
_FADE_COST = 300_000
"""An entry's share has fallen to a quarter once this much has been spent on it."""
_UNFAVOURED_SHARE = 0.02
_MAX_MERIT = 8
MUTANTS_PER_PICK = 32
"""Runs of similar inputs keep the target's branches predictable."""
_BOOKKEEPING_RATIO = 100
"""Work on the target for each step of keeping the weights current."""
_NOBODY = -1

_ENTRY = np.dtype(
    [
        ("score", np.float64),  # Lower is better.
        ("spent", np.float64),
        ("mutants", np.float64),
        ("merit", np.float64),
        ("edges_start", np.int64),
        ("edges_end", np.int64),
        ("favoured", np.bool_),
    ],
    align=True,
)
Entries = NDArray[np.void]
Floats = NDArray[np.float64]
Counts = NDArray[np.uint32]


class Scheduler:
    def __init__(self, edge_count: int, base_cost: int) -> None:
        self.base_cost = base_cost
        self._entries, self._edges = Growing(_ENTRY), Growing(np.uint32)
        self._champions = np.full(edge_count, _NOBODY)
        self._cumulative: Floats = np.zeros(0)
        self._spent = self._next_weighing = self._next_cull = 0.0
        self._champions_changed = False

    @property
    def favoured_count(self) -> int:
        return int(self._entries.values["favoured"].sum())

    def add(self, edges: Counts, size: int, work: int) -> None:
        cost = self.base_cost + work + size // _BYTES_PER_UNIT
        start = len(self._edges.values)
        self._entries.extend([(cost * (size + 1), cost, 1, 1, start, start + len(edges), False)])
        if _challenge(self._entries.values, edges, self._champions):
            self._edges.extend(edges)  # No other entry can ever be favoured.
            self._champions_changed = True
        else:
            self._entries.values["edges_end"][-1] = start
        if len(self._entries.values) < MUTANTS_PER_PICK:
            self._next_weighing = self._next_cull = 0

    def pick(self, rng: Rng, parents: Integers) -> Integers:
        """A batch's worth of parents, in the front of the given array."""
        entries = self._entries.values
        if self._champions_changed and self._spent >= self._next_cull:
            covered = np.zeros(len(self._champions), np.bool_)
            steps = _cull(entries, self._edges.values, self._champions, covered)
            self._next_cull = self._spent + _BOOKKEEPING_RATIO * steps
            self._champions_changed = False
        if self._spent >= self._next_weighing:
            self._cumulative = np.empty(len(entries))
            _weigh(entries, self._cumulative)
            self._next_weighing = self._spent + _BOOKKEEPING_RATIO * len(entries)
        return parents[: _pick(rng, entries, self._cumulative, parents)]

    def prefer(self, worth: Floats) -> None:
        """Give more to the entries whose edges are worth more, and are not many others' too."""
        entries, edges = self._entries.values, self._edges.values
        each = np.zeros(len(self._champions))
        each[: len(worth)] = worth
        each /= np.maximum(np.bincount(edges, minlength=len(each)), 1)
        running = np.concatenate([[0], np.cumsum(each[edges])])
        totals = running[entries["edges_end"]] - running[entries["edges_start"]]
        if totals.any():
            entries["merit"] = np.minimum(
                0.5 + 0.5 * totals / totals[totals > 0].mean(), _MAX_MERIT
            )

    def cost_of(self, entry: int) -> float:
        """Of one of its mutants."""
        record = self._entries.values[entry]
        return float(record["spent"] / record["mutants"])

    def charge(self, parents: Integers, work: Counts, sizes: Counts) -> float:
        cost = _charge(self._entries.values, parents, work, sizes, self.base_cost)
        self._spent += cost
        return cost

    def penalise(self, parent: int, cost: int) -> None:
        self._entries.values["spent"][parent] += cost
        self._spent += cost


@kernel
def _challenge(entries: Entries, edges: Counts, champions: Integers) -> bool:
    """Make the newest entry the champion of each edge on which it has the best score."""
    newest, won = len(entries) - 1, False
    for edge in edges:
        holder = champions[edge]
        if holder == _NOBODY or entries[newest]["score"] < entries[holder]["score"]:
            champions[edge], won = newest, True
    entries[newest]["favoured"] = won
    return won


@kernel
def _cull(entries: Entries, edges: Counts, champions: Integers, covered: NDArray[np.bool_]) -> int:
    """Favour champions until they take every edge. Returns the number of steps."""
    steps = len(champions)
    for index in range(len(entries)):
        entries[index]["favoured"] = False
    for edge, champion in enumerate(champions):
        if champion != _NOBODY and not covered[edge]:
            entry = entries[champion]
            entry["favoured"] = True
            for taken in edges[entry["edges_start"] : entry["edges_end"]]:
                covered[taken] = True
                steps += 1
    return steps


@kernel
def _weigh(entries: Entries, cumulative: Floats) -> None:
    total = 0.0
    for index in range(len(entries)):
        entry = entries[index]
        share = (1.0 if entry["favoured"] else _UNFAVOURED_SHARE) / (
            _FADE_COST + entry["spent"]
        ) ** 2
        total += share * entry["merit"] * entry["mutants"] / entry["spent"]
        cumulative[index] = total


@kernel
def _pick(rng: Rng, entries: Entries, cumulative: Floats, parents: Integers) -> int:
    count, cost = 0, 0.0
    while count < len(parents) and cost < BATCH_COST:
        point, low, high = fraction(rng) * cumulative[-1], 0, len(cumulative) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if cumulative[middle] <= point else (low, middle)
        parents[count : count + MUTANTS_PER_PICK] = low
        count += MUTANTS_PER_PICK
        cost += MUTANTS_PER_PICK * entries[low]["spent"] / entries[low]["mutants"]
    return min(count, len(parents))


@kernel
def _charge(entries: Entries, parents: Integers, work: Counts, sizes: Counts, base: int) -> float:
    total = 0
    for index, parent in enumerate(parents):
        cost = base + work[index] + sizes[index] // _BYTES_PER_UNIT
        entries[parent]["spent"] += cost
        entries[parent]["mutants"] += 1
        total += cost
    return float(total)
