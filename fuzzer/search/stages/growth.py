"""Repeating a block of an input many times, for bugs that creep up.

A probe shows which blocks the target consumes when they are repeated. One that deepens the stack or
enlarges the allocations is repeated for as long as that goes on. For another, two logs show which
comparisons come nearer with each copy, and so how many copies reach their boundary. In some blocks
one byte differs from copy to copy, since a table grows only with distinct keys.
"""

from string import ascii_letters
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.outcome import Outcome
from pyfuzz.passes.table import ComparisonKind, Records
from pyfuzz.search import tuning
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.rng import draw
from pyfuzz.search.stages.stage import Result, SolvingStage
from pyfuzz.search.state import State

_MAX_PARENT_BYTES, _MAX_SOLVED_BYTES, _MAX_BATCH_BYTES = 4096, 1 << 17, 1 << 18
_PROBES, _PROBE_COPIES, _GROWTH = 24, 16, 8
_BLOCK_LENGTHS = np.array([1, 1, 1, 1, 2, 2, 3, 4, 5, 6, 8, 12, 16, 32])
_PEAKS = ("depth", "allocated")
_LONGEST_KEY, _LEAST_BYTES_PER_KEY = 6, 8


class _Block(NamedTuple):
    data: bytes
    start: int
    end: int
    key: int | None = None
    """The place of the byte that differs in each copy."""

    def repeated(self, copies: int) -> bytes:
        data, start, end, key = self
        if key is None:
            return data[:start] + data[start:end] * copies + data[end:]
        before, after = data[start:key], data[key + 1 : end]
        others = (before + _key_like(data[key : key + 1], n) + after for n in range(copies - 1))
        return data[:end] + b"".join(others) + data[end:]

    def most_copies(self, limit: int) -> int:
        longest = self.end - self.start + _LONGEST_KEY * (self.key is not None)
        return 1 + (limit - len(self.data)) // longest


def _key_like(original: bytes, number: int) -> bytes:
    """A name for a letter, a number for a digit, and else a byte."""
    if original.isdigit():
        return b"%d" % number
    if not original.isalpha():
        return bytes([number % 256])
    rest, last = divmod(number, len(ascii_letters))
    return (_key_like(original, rest) if rest else b"") + ascii_letters[last].encode()


class GrowthStage(SolvingStage):
    name, share = "grow", Share(tuning.GROWTH_SHARE, Pay.BY_WORK)
    keeps_hit_counts = False  # Each long input has new ones, and would slow the search down.

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._random, sites = np.random.default_rng(draw(state.rng)), state.table.comparisons
        kinds = ComparisonKind.INTEGER, ComparisonKind.BOUND, ComparisonKind.POINTERS
        self._sites = np.flatnonzero(np.isin(sites["kind"], kinds))
        self._steers = ~state.feedback.features.coverage_mask()
        self._promising: list[int] = []
        self._tries = np.zeros(len(sites))
        self._limit = state.config.max_length or tuning.DEFAULT_MAX_LENGTH

    @classmethod
    def applies(cls, state: State) -> bool:
        return state.has_checks and super().applies(state)

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        if self._steers[self.state.corpus.entries[index].novelty.features].any():
            self._promising.append(index)

    def step(self) -> Result:
        state, self._cost = self.state, 0.0
        picked = self._promising.pop() if self._promising else state.scheduler.pick(state.rng, 1)[0]
        self._parent, data = int(picked), state.corpus[picked]
        if not 0 < len(data) <= min(_MAX_PARENT_BYTES, self._limit // 2):
            return Result(tuning.IDLE_STEP_COST)
        lengths = np.minimum(self._random.choice(_BLOCK_LENGTHS, _PROBES), len(data))
        starts = self._random.integers(len(data) - lengths + 1)
        has_dried_up = state.evaluator.fruitless > tuning.KEYS_PATIENCE
        has_keys = self._random.integers(2, size=_PROBES) * has_dried_up
        keys = np.where(has_keys, self._random.integers(lengths), -1)
        places = zip(starts.tolist(), lengths.tolist(), keys.tolist(), strict=True)
        blocks = [
            _Block(data, start, start + length, None if key < 0 else start + key)
            for start, length, key in sorted(set(places))
        ]
        probes = [
            each.repeated(min(_PROBE_COPIES, each.most_copies(self._limit))) for each in blocks
        ]
        readings = self._run([data, *probes])
        if len(readings) > len(blocks):
            for peak in _PEAKS:
                if readings[peak].max() > 1.5 * readings[peak][0]:
                    self._escalate(blocks[readings[peak][1:].argmax()], peak)
            stored = readings["allocated"][0] + _LEAST_BYTES_PER_KEY * _PROBE_COPIES
            has_key = [each.key is not None for each in blocks]
            if len(tables := np.flatnonzero(has_key & (readings["allocated"][1:] >= stored))):
                self._escalate(blocks[self._random.choice(tables)], "allocated")
            consumed = np.flatnonzero(
                readings["work"][1:] >= readings["work"][0] + _PROBE_COPIES // 2
            )
            if len(consumed):
                self._reach_boundaries(blocks[self._random.choice(consumed)])
        return Result(self._cost)

    def _run(self, inputs: list[bytes]) -> Records:
        """Returns what the meters showed for each."""
        runner = self.state.runner
        parents = np.full(runner.affordable(runner.channel.load(inputs)), self._parent)
        evaluation = self.state.evaluator.evaluate(parents, self)
        self._cost += tuning.SOLVER_STEP_COST + evaluation.cost
        return evaluation.readings

    def _escalate(self, block: _Block, peak: str) -> None:
        copies, most, reached = _PROBE_COPIES, block.most_copies(self._limit), 0
        while copies < most:
            copies = min(copies * _GROWTH, most)
            readings = self._run([block.repeated(copies)])[peak]
            if not len(readings) or readings[0] <= 2 * reached:
                return
            reached = int(readings[0])

    def _reach_boundaries(self, block: _Block) -> None:
        state = self.state
        log = state.cmplog.log([block.repeated(2), block.repeated(3)], self._sites)
        self._cost += 2 * self.logging_cost(self._parent)
        self._cost += tuning.SOLVER_STEP_COST
        (before, sites_before), (after, sites_after) = (
            _gaps(log[log["input"] == n]) for n in (0, 1)
        )
        sites, old, new = np.intersect1d(sites_before, sites_after, return_indices=True)
        gaps, steps = after[new], before[old] - after[new]
        copies = 3 + gaps // np.maximum(steps, 1)
        is_reachable = (
            (steps > 0)
            & (copies > 2)
            & (copies < block.most_copies(min(self._limit, _MAX_SOLVED_BYTES)))
        )
        sites, copies = sites[is_reachable], copies[is_reachable]
        inputs: dict[int, bytes] = {}
        for place in np.argsort(self._tries[sites], kind="stable"):
            # A long input costs more, so a far boundary is tried less often than a near one.
            if (
                self._random.random() * self._tries[sites[place]] * copies[place]
                < _MAX_PARENT_BYTES
            ):
                self._tries[sites[place]] += 1
                inputs |= {
                    n: block.repeated(n) for n in range(copies[place] - 1, copies[place] + 2)
                }
            if sum(map(len, inputs.values())) > _MAX_BATCH_BYTES:
                break
        if inputs:
            self._run(list(inputs.values()))


def _gaps(log: Records) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """For each site in the log, how near its operands came to each other."""
    operands = log["operands"].view(np.int64)
    gaps = np.abs(operands[:, 0] - operands[:, 1])
    order = np.lexsort((gaps, log["site"]))
    sites, first = np.unique(log["site"][order], return_index=True)
    return gaps[order][first], sites
