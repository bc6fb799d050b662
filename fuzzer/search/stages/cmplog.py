"""The stage that logs an input's comparisons, and tries their operands in it."""

from collections import deque

import numpy as np

from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.outcome import Outcome
from pyfuzz.passes.table import ComparisonKind, Mask
from pyfuzz.search import tuning
from pyfuzz.search.budget import Share
from pyfuzz.search.cmplog import Log, Unsolved
from pyfuzz.search.havoc import Batch
from pyfuzz.search.rng import draw
from pyfuzz.search.stages.stage import Result, SolvingStage
from pyfuzz.search.state import State
from pyfuzz.search.substitution import MAX_GROWTH
from pyfuzz.search.words import Words

_MAX_INPUT_BYTES = 1 << 20
_MAX_PROBED_BYTES = 16 << 10
"""Descent and the test for checksums each run hundreds of copies of an input."""
_LEAD_PADDING = b" " * 32


class CmpLogStage(SolvingStage):
    name, share = "solve", Share(tuning.CMPLOG_SHARE)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._random, sites = np.random.default_rng(draw(state.rng)), state.table.comparisons
        self._fresh_entries: list[int] = []
        self._leads: deque[tuple[bytes, int]] = deque(maxlen=256)
        """Inputs that pass a keyword but take no new edge, as happens in a loop over keywords."""
        self._words = Words(state, self._random)
        self._candidates, self._descents = np.zeros(0, np.intp), np.zeros(0, np.bool_)
        self._tries, self._is_outdated = np.zeros(len(sites)), True

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        self._is_outdated |= has_new_feature
        # Another worker's entry is solved by that worker.
        if has_new_feature and self.state.corpus.entries[index].stage:
            self._fresh_entries.append(index)

    def step(self) -> Result:
        state, cmplog, before = self.state, self.state.cmplog, self.state.cmplog.executions
        if self._is_outdated:
            self._is_outdated, (logged, self._descents) = False, self.find_sites()
            self._candidates = np.flatnonzero(logged)
        candidates = self._candidates
        near = candidates[state.aim.sites[candidates]] if state.aim else candidates[:0]
        is_aimed = bool(len(near)) and self._random.random() < tuning.AIMED_SOLVING
        data, parent = self._choose(is_aimed)
        log = self._least_tried(cmplog.log_with_strings([data], near if is_aimed else candidates))
        sites = log.entries["site"]
        limit = state.corpus.length_limit.for_parent(len(data), growth=MAX_GROWTH)
        if self._descents[sites].any() and 0 < len(data) <= min(limit, _MAX_PROBED_BYTES):
            cmplog.unsolved[self.name] = Unsolved(data, parent, sites[self._descents[sites]])
        count = self.edit(data, parent, log, limit)
        return self.evaluate(count, parent, cmplog.executions - before)

    def find_sites(self) -> tuple[Mask, Mask]:
        """The comparisons to log, and those to descend on: any that guard an edge not yet taken."""
        sites = self.state.table.comparisons
        guards = self.state.substitution.review(self.state.feedback.covered)
        # These can compare with something new each time, so they are always of interest.
        varies = (sites["is_equality"] & ~sites["has_constant"] != 0) | (sites["decision"] < 0)
        varies &= sites["kind"] < ComparisonKind.BOUND
        is_number = np.isin(sites["kind"], (ComparisonKind.INTEGER, ComparisonKind.FLOAT))
        return guards | varies, guards & is_number

    def edit(self, data: bytes, parent: int, log: Log, limit: int) -> int:
        """Fill the batch from the shuffled log, and return its number of inputs."""
        checksums = self.state.checksums
        if len(data) <= min(limit, _MAX_PROBED_BYTES) and not self.state.is_structured:
            checksums.look_for(data, log.entries)
        if leads := self._words.of_strings(data, log, limit):
            self._leads.extend(((each + _LEAD_PADDING)[:limit], parent) for each in leads)
            self._tries[log.entries["site"][log.entries["sizes"].any(axis=1)]] = 0
        if checksums.sites:
            log = log.where(~np.isin(log.entries["site"], checksums.sites))
        channel = self.state.runner.channel
        batch = Batch(channel.data, channel.offsets, channel.sizes[:MAX_BATCH])
        keys = self._words.of_hash_tables(data, log, limit)
        count = self.state.substitution.write(batch, data, log, limit)
        return channel.load([*keys, *map(channel.input, range(count))]) if keys else count

    def vary(self, data: bytes) -> bytes:
        """A mutant meets other keys in a table, and has bytes where its parent had run out."""
        limit = self.state.corpus.length_limit.for_parent(len(data), growth=0)
        return self.state.havoc.mutants(data, 1, limit)[0]

    def _least_tried(self, log: Log) -> Log:
        """A draw that favours the comparisons that have resisted least. A loop's count as one."""
        _, which, counts = np.unique(log.entries["site"], return_inverse=True, return_counts=True)
        tries = self._tries[log.entries["site"]]
        ranks = self._random.exponential((1 + tries) ** 2 * counts[which])
        log = log.where(np.argsort(ranks)[: tuning.MAX_SOLVED_COMPARISONS])
        self._tries[log.entries["site"]] += 1
        return log

    def _choose(self, is_aimed: bool) -> tuple[bytes, int]:
        """A lead, or else the latest entry with a new feature, or else any entry or its mutant."""
        state, fresh = self.state, self._fresh_entries
        is_near = bool(is_aimed and fresh and state.corpus.records["aim"][fresh[-1]])
        if self._leads and not is_aimed:
            return self._leads.pop()
        is_fresh = is_near or (fresh and not is_aimed)
        parent = fresh.pop() if is_fresh else int(state.scheduler.pick(state.rng, 1)[0])
        data = state.corpus[parent][:_MAX_INPUT_BYTES]
        is_varied = not is_fresh and self._random.random() < tuning.VARIED_SOLVING
        return (self.vary(data) if is_varied else data), parent
