"""Input-to-state: finding one operand of a comparison in the input, and writing the other there."""

from collections import deque

import numpy as np

from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.outcome import Outcome
from pyfuzz.passes.table import ComparisonKind, Mask, Records
from pyfuzz.search import tuning
from pyfuzz.search.budget import Share
from pyfuzz.search.cmplog import Unsolved
from pyfuzz.search.havoc import Batch
from pyfuzz.search.operands import Edits, Sites, write_operands
from pyfuzz.search.rng import draw
from pyfuzz.search.stages.stage import Result, SolvingStage
from pyfuzz.search.state import State

_MAX_INPUT_BYTES = 1 << 20
_MAX_PROBED_BYTES = 16 << 10
"""Descent and the test for checksums each run hundreds of copies of an input."""
_MAX_LEADS_PER_WORD, _LEAD_PADDING = 4, b" " * 32
_OPERAND_ROOM = 64


class CmpLogStage(SolvingStage):
    name, share = "solve", Share(tuning.CMPLOG_SHARE)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._random, sites = np.random.default_rng(draw(state.rng)), state.table.comparisons
        self._fresh_entries: list[int] = []
        self._leads: deque[tuple[bytes, int]] = deque(maxlen=256)
        """Inputs that pass a keyword but take no new edge, as happens in a loop over keywords."""
        self._words: set[bytes] = set()
        self._tries, self._is_outdated = np.zeros(len(sites)), True
        self._is_open = state.table.coverable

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
        candidates, patience = self._candidates, tuning.SITE_PATIENCE
        near = candidates[state.aim.sites[candidates]] if state.aim else candidates[:0]
        is_aimed = bool(len(near)) and self._random.random() < tuning.AIMED_SOLVING
        data, parent = self._choose(is_aimed)
        limit = state.corpus.length_limit.for_parent(len(data), growth=_OPERAND_ROOM)
        chance = self._random.random(len(candidates)) * (patience + self._tries[candidates])
        log = cmplog.log([data], near if is_aimed else candidates[chance < patience])
        self._tries[log["site"]] += 1
        sites = log["site"][self._descents[log["site"]]]
        if len(sites) and 0 < len(data) <= min(limit, _MAX_PROBED_BYTES):
            cmplog.unsolved[self.name] = Unsolved(data, parent, sites)
        count = self.edit(data, parent, log[self._random.permutation(len(log))], limit)
        return self.evaluate(count, parent, cmplog.executions - before)

    def find_sites(self) -> tuple[Mask, Mask]:
        """The comparisons to log, and those to descend on: any that guard an edge not yet taken."""
        table, sites = self.state.table, self.state.table.comparisons
        self._is_open = table.coverable & ~self.state.feedback.covered
        has_open = np.zeros(len(table.edges) + 1, np.bool_)  # The last stands for no decision.
        has_open[table.edges["decision"][self._is_open]] = True
        guards = has_open[sites["decision"]]
        # These can compare with something new each time, so they are always of interest.
        varies = (sites["is_equality"] & ~sites["has_constant"] != 0) | (sites["decision"] < 0)
        varies &= sites["kind"] < ComparisonKind.BOUND
        is_number = np.isin(sites["kind"], (ComparisonKind.INTEGER, ComparisonKind.FLOAT))
        return guards | varies, guards & is_number

    def edit(self, data: bytes, parent: int, log: Records, limit: int) -> int:
        """Fill the batch from the shuffled log, and return its number of inputs."""
        checksums = self.state.checksums
        if len(data) <= min(limit, _MAX_PROBED_BYTES):
            checksums.look_for(data, log)
        self._follow_new_words(data, parent, log, limit)
        log = log[~np.isin(log["site"], checksums.sites)] if checksums.sites else log
        return self.write(data, log, limit)

    def _choose(self, is_aimed: bool) -> tuple[bytes, int]:
        """A lead, or else the latest entry with a new feature, or else any entry."""
        state, fresh = self.state, self._fresh_entries
        is_near = bool(is_aimed and fresh and state.corpus.records["aim"][fresh[-1]])
        if self._leads and not is_aimed:
            return self._leads.pop()
        is_fresh = is_near or (fresh and not is_aimed)
        parent = fresh.pop() if is_fresh else int(state.scheduler.pick(state.rng, 1)[0])
        return state.corpus[parent][:_MAX_INPUT_BYTES], parent

    def write(self, data: bytes, log: Records, limit: int) -> int:
        """Fill the batch with copies of `data` that each hold a comparison's other operand."""
        channel, table, count = self.state.runner.channel, self.state.table, np.zeros(1, np.int64)
        batch = Batch(channel.data, channel.offsets, channel.sizes[:MAX_BATCH])
        parent, text = np.frombuffer(bytearray(data), np.uint8), np.zeros(_OPERAND_ROOM, np.uint8)
        sites = Sites(table.comparisons, table.case_values, self._is_open)
        log = self.state.cmplog.as_byte_strings(log[: tuning.MAX_SOLVED_COMPARISONS])
        write_operands(self.state.rng, log, sites, Edits(parent, batch, count, limit, text))
        return int(count[0])

    def _follow_new_words(self, data: bytes, parent: int, log: Records, limit: int) -> None:
        for index in np.flatnonzero(log["has_constant"]):
            word = log["operands"][index, 1].tobytes()
            if word not in self._words:
                self._words.add(word)
                self._tries[log["site"][index]] = 0
                count = min(self.write(data, log[index : index + 1], limit), _MAX_LEADS_PER_WORD)
                edited = map(self.state.runner.channel.input, range(count))
                self._leads.extend(((each + _LEAD_PADDING)[:limit], parent) for each in edited)
