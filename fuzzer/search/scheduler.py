"""Which corpus entries to mutate next.

Time is shared out, not executions: an entry whose mutants are slow gets fewer of them. Most of it
goes to the favoured entries, a small cheap set that has every known feature, and to those that
have had little so far.
"""

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.features import FeatureMap
from pyfuzz.passes.frontier import find_gates, frontier_edges
from pyfuzz.passes.table import Mask
from pyfuzz.search import tuning
from pyfuzz.search.corpus import Corpus, Growing
from pyfuzz.search.jit import Integers, inlined, kernel
from pyfuzz.search.rng import Rng, fraction

NOBODY = -1

Entries = NDArray[np.void]
Floats = NDArray[np.float64]
Counts = NDArray[np.uint32]


class Scheduler:
    def __init__(self, corpus: Corpus, feature_count: int) -> None:
        self._corpus, self._features = corpus, Growing(np.uint32)
        self._champions = np.full(feature_count, NOBODY)
        """For each feature, the entry with the best score that has it."""
        self._cumulative: Floats = np.zeros(0)
        self._spent = self._next_weighing = self._next_cull = 0.0
        self._champions_changed = False
        self._aims: Floats | None = None
        """What each feature adds to an entry's aim."""

    def consider(self, index: int, features: Counts) -> None:
        """Take note of a new entry."""
        records = self._corpus.records
        if _challenge(records, index, features, self._champions):  # Others are never favoured.
            records["features_start"][index] = len(self._features.values)
            self._features.extend(features)
            records["features_end"][index] = len(self._features.values)
            self._champions_changed = True
        if self._aims is not None:
            records["aim"][index] = self._aims[features].sum()
        if len(records) < tuning.MUTANTS_PER_PICK:
            self._next_weighing = self._next_cull = 0

    def pick(self, rng: Rng, count: int) -> Integers:
        """The parents for one batch: at most `count`, and fewer if they are slow."""
        records, parents = self._corpus.records, np.empty(count, np.int64)
        if self._champions_changed and self._spent >= self._next_cull:
            covered = np.zeros(len(self._champions), np.bool_)
            steps = _cull(records, self._features.values, self._champions, covered)
            self._next_cull = self._spent + tuning.BOOKKEEPING_RATIO * steps
            self._champions_changed = False
        if self._spent >= self._next_weighing:
            self._cumulative = np.empty(len(records))
            _weigh(records, self._cumulative)
            self._next_weighing = self._spent + tuning.BOOKKEEPING_RATIO * len(records)
        return parents[: _pick(rng, records, self._cumulative, parents)]

    def prefer(self, worth: Floats) -> None:
        """Give more time to entries with valuable features. Those that share one split it."""
        if (totals := self._totals(self._split(worth))).any():
            merit = 0.5 + 0.5 * totals / totals[totals > 0].mean()
            self._corpus.records["merit"] = np.minimum(merit, tuning.MAX_MERIT)

    def aim(self, worth: Floats) -> None:
        """Give most of the time to the entries with these features."""
        self._aims, self._next_weighing = self._split(worth), 0
        self._corpus.records["aim"] = self._totals(self._aims)

    def _split(self, worth: Floats) -> Floats:
        holders = np.bincount(self._features.values, minlength=len(worth))
        return np.array(worth / np.maximum(holders, 1))

    def _totals(self, by_feature: Floats) -> Floats:
        totals = np.zeros(len(self._corpus))
        _add_up(self._corpus.records, self._features.values, by_feature, totals)
        return totals

    def charge(self, parents: Integers, work: Counts, sizes: Counts, base_cost: int) -> float:
        """Book a batch's mutants to their parents, if not `NOBODY`, and return the total cost."""
        cost = _charge(self._corpus.records, parents, work, sizes, base_cost)
        self._spent += cost
        return cost

    def penalise(self, parent: int, cost: int) -> None:
        self._corpus.records["spent"][parent] += cost
        self._spent += cost


class Policy:
    """CollAFL's seed policies, which say how valuable it is that an input takes an edge."""

    def __init__(self, name: str, features: FeatureMap) -> None:
        self._name, self._features = name, features
        self._ages = np.zeros(len(features.table.edges))

    def worth(self, covered: Mask) -> Floats:
        """By edge ID. A branch that stays untaken is worth less with each call."""
        table, edges = self._features.table, self._features.table.edges
        if self._name == "favoured":
            return np.zeros(len(edges))
        if self._name == "memory":
            return np.array(table.blocks["memory_accesses"][edges["target"]], np.float64)
        if self._name == "descendants":
            untaken, behind, _ = find_gates(self._features.graph, covered)
            prizes = np.sqrt(behind)
        else:
            untaken = frontier_edges(table, covered)
            prizes = np.ones(len(untaken))
        self._ages[untaken] += 1
        prizes /= self._ages[untaken]
        by_decision = np.bincount(edges["decision"][untaken], prizes, len(edges))
        return np.array(by_decision[edges["decision"]] * covered, np.float64)


@inlined
def _rank(entries: Entries, index: int) -> tuple[int, float]:
    return entries[index]["errors"], entries[index]["score"]


@kernel
def _challenge(entries: Entries, index: int, features: Counts, champions: Integers) -> bool:
    """Make an entry the champion of each feature on which it has the best score."""
    won = False
    for feature in features:
        holder = champions[feature]
        if holder == NOBODY or _rank(entries, index) < _rank(entries, holder):
            champions[feature], won = index, True
    entries[index]["favoured"] = won
    return won


@kernel
def _cull(entries: Entries, features: Counts, champions: Integers, covered: Mask) -> int:
    """Favour champions until they have every feature. Returns the number of steps."""
    steps = len(champions)
    for index in range(len(entries)):
        entries[index]["favoured"] = False
    for feature, champion in enumerate(champions):
        if champion != NOBODY and not covered[feature]:
            entry = entries[champion]
            entry["favoured"] = True
            for taken in features[entry["features_start"] : entry["features_end"]]:
                covered[taken] = True
                steps += 1
    return steps


@kernel
def _add_up(entries: Entries, features: Counts, by_feature: Floats, totals: Floats) -> None:
    for index in range(len(entries)):
        entry = entries[index]
        for feature in features[entry["features_start"] : entry["features_end"]]:
            totals[index] += by_feature[feature]


@inlined
def _share(entries: Entries, index: int) -> float:
    share = 1.0 if entries[index]["favoured"] else tuning.UNFAVOURED_SHARE
    return float(share / (tuning.FADE_COST + entries[index]["spent"]) ** 2)


@kernel
def _weigh(entries: Entries, cumulative: Floats) -> None:
    usual = aimed = total = 0.0
    for index in range(len(entries)):
        usual += _share(entries, index) * entries[index]["merit"]
        aimed += _share(entries, index) * entries[index]["aim"]
    boost = tuning.AIMED_SHARE / (1 - tuning.AIMED_SHARE) * usual / aimed if aimed else 0.0
    for index in range(len(entries)):
        entry = entries[index]
        share = _share(entries, index) * (entry["merit"] + boost * entry["aim"])
        total += share * entry["mutants"] / entry["spent"]
        cumulative[index] = total


@kernel
def _pick(rng: Rng, entries: Entries, cumulative: Floats, parents: Integers) -> int:
    count, cost = 0, 0.0
    while count < len(parents) and cost < tuning.BATCH_COST:
        point, low, high = fraction(rng) * cumulative[-1], 0, len(cumulative) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if cumulative[middle] <= point else (low, middle)
        parents[count : count + tuning.MUTANTS_PER_PICK] = low
        count += tuning.MUTANTS_PER_PICK
        cost += tuning.MUTANTS_PER_PICK * entries[low]["spent"] / entries[low]["mutants"]
    return min(count, len(parents))


@kernel
def _charge(entries: Entries, parents: Integers, work: Counts, sizes: Counts, base: int) -> float:
    total = 0
    for index, parent in enumerate(parents):
        cost = base + work[index] + sizes[index] // tuning.BYTES_PER_UNIT
        if parent != NOBODY:
            entries[parent]["spent"] += cost
            entries[parent]["mutants"] += 1
        total += cost
    return float(total)
