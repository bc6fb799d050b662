"""Input-to-state: finding one operand of a comparison in the input, and writing the other there."""

from collections import deque

import numpy as np

from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.outcome import Outcome
from pyfuzz.passes.table import ComparisonKind, Records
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
        # These sites can compare with something new each time, so they are always of interest.
        self._varies = (sites["is_equality"] & ~sites["has_constant"] != 0) | (
            sites["decision"] < 0
        )

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        self._is_outdated |= has_new_feature
        # Another worker's entry is solved by that worker.
        if has_new_feature and self.state.corpus.entries[index].stage:
            self._fresh_entries.append(index)

    def step(self) -> Result:
        state, cmplog, before = self.state, self.state.cmplog, self.state.cmplog.executions
        if self._is_outdated:
            self._find_candidates()
        data, parent = self._choose()
        limit = state.corpus.length_limit.for_parent(len(data), growth=_OPERAND_ROOM)
        candidates, patience = self._candidates, tuning.SITE_PATIENCE
        chance = self._random.random(len(candidates)) * (patience + self._tries[candidates])
        log = cmplog.log([data], candidates[chance < patience])
        self._tries[log["site"]] += 1
        if len(data) <= min(limit, _MAX_PROBED_BYTES):
            state.checksums.look_for(data, log)
            self._offer_to_descent(data, parent, log)
        self._follow_new_words(data, parent, log, limit)
        if state.checksums.sites:
            log = log[~np.isin(log["site"], state.checksums.sites)]
        log = log[self._random.permutation(len(log))[: tuning.MAX_SOLVED_COMPARISONS]]
        count = self._write(data, cmplog.as_byte_strings(log), limit)
        return self.evaluate(count, parent, cmplog.executions - before)

    def _choose(self) -> tuple[bytes, int]:
        """A lead, or else the latest entry with a new feature, or else any entry."""
        if self._leads:
            return self._leads.pop()
        state, fresh = self.state, self._fresh_entries
        parent = fresh.pop() if fresh else int(state.scheduler.pick(state.rng, 1)[0])
        return state.corpus[parent][:_MAX_INPUT_BYTES], parent

    def _find_candidates(self) -> None:
        """Work only on the comparisons that guard an edge which is still to be taken."""
        table, self._is_outdated = self.state.table, False
        self._is_open = table.coverable & ~self.state.feedback.covered
        has_open = np.zeros(len(table.edges) + 1, np.bool_)  # The last stands for no decision.
        has_open[table.edges["decision"][self._is_open]] = True
        self._guards = has_open[table.comparisons["decision"]]
        self._candidates = np.flatnonzero(self._guards | self._varies)

    def _write(self, data: bytes, log: Records, limit: int) -> int:
        """Fill the batch with copies of `data` that each hold a comparison's other operand."""
        channel, table, count = self.state.runner.channel, self.state.table, np.zeros(1, np.int64)
        batch = Batch(channel.data, channel.offsets, channel.sizes[:MAX_BATCH])
        parent, text = np.frombuffer(bytearray(data), np.uint8), np.zeros(_OPERAND_ROOM, np.uint8)
        sites = Sites(table.comparisons, table.case_values, self._is_open)
        write_operands(self.state.rng, log, sites, Edits(parent, batch, count, limit, text))
        return int(count[0])

    def _offer_to_descent(self, data: bytes, parent: int, log: Records) -> None:
        sites = log["site"][self._guards[log["site"]]]
        kinds = self.state.table.comparisons["kind"][sites]
        sites = sites[(kinds == ComparisonKind.INTEGER) | (kinds == ComparisonKind.FLOAT)]
        if len(sites) and data:
            self.state.cmplog.unsolved = Unsolved(data, parent, sites)

    def _follow_new_words(self, data: bytes, parent: int, log: Records, limit: int) -> None:
        for index in np.flatnonzero(log["has_constant"]):
            word = log["operands"][index, 1].tobytes()
            if word not in self._words:
                self._words.add(word)
                self._tries[log["site"][index]] = 0
                count = min(self._write(data, log[index : index + 1], limit), _MAX_LEADS_PER_WORD)
                edited = map(self.state.runner.channel.input, range(count))
                self._leads.extend(((each + _LEAD_PADDING)[:limit], parent) for each in edited)
