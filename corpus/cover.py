"""Weighted set cover: the fewest sets that cover every feature, and of those the lightest.

Reductions that preserve an optimum usually leave almost nothing, and HiGHS solves the rest.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, batched, pairwise

import numpy as np
from numpy.typing import NDArray

_MAX_LISTED_OWNERS, _SETS_AT_ONCE = 1 << 20, 128

Features = NDArray[np.uint32]
Indexes = NDArray[np.intp]


@dataclass(frozen=True)
class Cover:
    chosen: list[int]
    lower_bound: int
    """No cover has fewer sets."""
    is_lightest: bool
    """Whether no cover of as few sets weighs less."""

    @property
    def is_smallest(self) -> bool:
        return len(self.chosen) == self.lower_bound


def smallest_cover(sets: Sequence[Features], weights: Sequence[int], seconds: float) -> Cover:
    """Each set lists its features in ascending order, once each."""
    by_weight = sorted(range(len(sets)), key=weights.__getitem__)
    open_sets = _distinct({index: sets[index] for index in by_weight})
    forced: list[int] = []
    while open_sets:
        before = sum(map(len, open_sets.values()))
        open_sets = _take_essential(open_sets, forced)
        open_sets = _drop_implied_features(open_sets) if open_sets else open_sets
        if sum(map(len, open_sets.values())) == before:
            break
    if not open_sets:
        return Cover(sorted(forced), len(forced), is_lightest=True)
    indexes = list(open_sets)
    rest = _solve(list(open_sets.values()), [weights[index] for index in indexes], seconds)
    chosen = sorted(forced + [indexes[position] for position in rest.chosen])
    return Cover(chosen, len(forced) + rest.lower_bound, rest.is_lightest)


def _distinct(sets: dict[int, Features]) -> dict[int, Features]:
    """Drop empty sets. Of equal sets, keep only the first, which is the lightest."""
    first: dict[int, int] = {}  # By hash, as a copy of each set would double the memory.
    kept = {}
    for index, features in sets.items():
        twin = first.setdefault(hash(features.tobytes()), index)
        if len(features) and (twin == index or not np.array_equal(features, sets[twin])):
            kept[index] = features
    return kept


def _joined(sets: Iterable[Features]) -> Iterator[tuple[Indexes, Indexes]]:
    """Many at a time, end to end and with their bounds, since a call for each would be slow."""
    for some in batched(sets, _SETS_AT_ONCE, strict=False):
        yield np.concatenate(some, dtype=np.intp), np.array([0, *accumulate(map(len, some))])


def _parts(sets: dict[int, Features], wanted: NDArray[np.bool_]) -> dict[int, Features]:
    """The wanted features of each set that has any."""
    parts, indexes = {}, iter(sets)
    for features, bounds in _joined(sets.values()):
        places = np.flatnonzero(wanted[features])
        kept = features[places].astype(np.uint32)
        for (start, end), index in zip(pairwise(places.searchsorted(bounds).tolist()), indexes):  # noqa: B905 - The indexes go on.
            if start < end:
                parts[index] = kept[start:end]
    return parts


def owner_counts(sets: Iterable[Features], size: int) -> Indexes:
    """For each of so many features, the number of sets that have it."""
    counts = np.zeros(size, np.intp)
    for features, _ in _joined(sets):
        np.add.at(counts, features, 1)
    return counts


def _owner_counts(sets: dict[int, Features]) -> Indexes:
    return owner_counts(sets.values(), 1 + int(max(each[-1] for each in sets.values())))


def _take_essential(sets: dict[int, Features], forced: list[int]) -> dict[int, Features]:
    """Take each set that is the only one with some feature, because every cover needs it."""
    counts = _owner_counts(sets)
    essential = list(_parts(sets, counts == 1))
    forced += essential
    is_uncovered = owner_counts(map(sets.__getitem__, essential), len(counts)) == 0
    return _distinct(_parts(sets, is_uncovered))


def _drop_implied_features(sets: dict[int, Features]) -> dict[int, Features]:
    """Drop a feature if all sets with some rarer feature have it, since a cover gets it anyway."""
    members, counts = list(sets.values()), _owner_counts(sets)
    # To bound memory, only the rarest features have their sets listed. They imply most others.
    by_rarity = np.argsort(counts, kind="stable")
    rarest = by_rarity[np.cumsum(counts[by_rarity]) <= _MAX_LISTED_OWNERS]
    needed, is_rare = counts > 0, np.zeros(len(counts), np.bool_)
    is_rare[rarest] = True
    listed, counts = [features[is_rare[features]] for features in members], counts * is_rare
    owners = np.repeat(np.arange(len(members)), [len(each) for each in listed])
    owners, starts = owners[np.argsort(np.concatenate(listed))], np.cumsum(counts) - counts
    for feature in rarest:
        if not needed[feature]:
            continue
        first, *others = owners[starts[feature] : starts[feature] + counts[feature]].tolist()
        implied = members[first][needed[members[first]]]
        for other in others:
            if len(implied) == 1:
                break
            theirs = members[other]
            implied = implied[theirs.take(theirs.searchsorted(implied), mode="clip") == implied]
        needed[implied] = False
        needed[feature] = True
    return _distinct(_parts(sets, needed))


def _greedy(sets: list[Indexes], feature_count: int) -> list[int]:
    """Find a quick cover, for the solver to start from and to fall back on."""
    uncovered, chosen = np.ones(feature_count, np.bool_), []
    for index in sorted(range(len(sets)), key=lambda each: -len(sets[each])):
        if uncovered[sets[index]].any():
            uncovered[sets[index]] = False
            chosen.append(index)
    return chosen


def _solve(sets: list[Features], weights: list[int], seconds: float) -> Cover:
    import highspy  # Slow to load, and most corpora never get this far.

    deadline = time.monotonic() + seconds
    features, rows = np.unique(np.concatenate(sets), return_inverse=True)
    ends = np.cumsum([len(each) for each in sets])
    count, everything = len(sets), np.arange(len(sets))
    ones, zeros = np.ones(count), np.zeros(count)

    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("mip_rel_gap", 0.0)
    height, starts = len(features), np.r_[0, ends[:-1]]
    solver.addRows(height, np.ones(height), np.full(height, np.inf), 0, [], [], [])
    solver.addCols(count, ones, zeros, ones, len(rows), starts, rows, np.ones(len(rows)))
    solver.changeColsIntegrality(count, everything, np.full(count, highspy.HighsVarType.kInteger))

    def improve(chosen: list[int]) -> tuple[list[int], bool]:
        solver.setSolution(count, everything, np.isin(everything, chosen).astype(float))
        solver.setOptionValue("time_limit", max(deadline - time.monotonic(), 0.0))
        solver.run()
        solution = solver.getSolution()
        if solver.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible:
            chosen = np.flatnonzero(np.array(solution.col_value) > 0.5).tolist()
        return chosen, solver.getModelStatus() == highspy.HighsModelStatus.kOptimal

    chosen, is_fewest = improve(_greedy(np.split(rows, ends[:-1]), len(features)))
    if not is_fewest:
        bound = max(solver.getInfo().mip_dual_bound, 1.0)
        return Cover(chosen, min(math.ceil(bound - 1e-6), len(chosen)), is_lightest=False)
    solver.addRow(0, len(chosen), count, everything, ones)
    solver.changeColsCost(count, everything, np.array(weights, float))
    chosen, is_lightest = improve(chosen)
    return Cover(chosen, len(chosen), is_lightest)
