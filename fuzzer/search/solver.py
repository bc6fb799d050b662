"""The stage that works from an input's comparisons."""

from collections import deque
from collections.abc import Callable

import numpy as np

from pyfuzz.executor.channel import MAX_BATCH, Channel
from pyfuzz.passes.table import ComparisonKind, EdgeTable, Mask, Records
from pyfuzz.search.checksums import Checksums
from pyfuzz.search.comparer import MAX_PROBED_INPUT_BYTES, Comparer
from pyfuzz.search.descent import descend
from pyfuzz.search.feedback import Feedback
from pyfuzz.search.havoc import Batch
from pyfuzz.search.operands import Edits, Sites, write_operands
from pyfuzz.search.pool import Pool
from pyfuzz.search.rng import Rng, draw

_PATIENCE = 8
"""A comparison that has resisted this many inputs is logged for every second one, and so on."""
_MAX_ENTRIES, _MAX_INPUT_BYTES = 160, 1 << 20
_MAX_LEADS_PER_WORD = 4
_LEAD_PADDING = b" " * 32
_TEXT_BYTES = 64


class Solver:
    def __init__(
        self, comparer: Comparer, table: EdgeTable, feedback: Feedback, channel: Channel, rng: Rng
    ) -> None:
        self.checksums = Checksums(comparer)
        self.parent = 0
        """The corpus entry that the latest input stems from."""
        self._feedback, self._is_outdated = feedback, True
        self._fresh_entries: list[int] = []
        self._leads: deque[tuple[bytes, int]] = deque(maxlen=256)
        """Inputs that have passed a keyword and no new edge, as happens in a loop over keywords."""
        self._comparer, self._table, self._channel, self._rng = comparer, table, channel, rng
        self._random = np.random.default_rng(draw(rng))
        sites = table.comparisons
        self._tries, self._descents = np.zeros((2, len(sites)))
        self._words: set[bytes] = set()
        self._is_open = table.coverable.copy()
        self._guards = np.ones(len(sites), np.bool_)
        # The same place can compare with something new each time, so it is never done with.
        self._varies = (sites["is_equality"] & ~sites["has_constant"] != 0) | (
            sites["decision"] < 0
        )
        self._candidates = np.arange(len(sites))
        self._unsolved: tuple[bytes, int] | None = None

    def note_new_edge(self, entry: int | None) -> None:
        """`entry` has brought it, unless another worker is solving that."""
        self._is_outdated = True
        if entry is not None:
            self._fresh_entries.append(entry)

    def choose(self, corpus: Pool, any_entry: Callable[[], int]) -> bytes:
        """The input to work on next: a lead, or else the latest with a new edge, or else any."""
        if self._is_outdated:
            self._update(self._feedback.covered)
        if self._leads:
            data, self.parent = self._leads.pop()
            return data
        self.parent = self._fresh_entries.pop() if self._fresh_entries else any_entry()
        return corpus[self.parent][:_MAX_INPUT_BYTES]

    def substitute(self, data: bytes, length_limit: int) -> int:
        """Fill the batch with copies of `data` that hold a comparison's other side."""
        candidates = self._candidates
        chance = self._random.random(len(candidates)) * (_PATIENCE + self._tries[candidates])
        log = self._comparer.log([data], candidates[chance < _PATIENCE])
        self._tries[log["site"]] += 1
        if len(data) <= min(length_limit, MAX_PROBED_INPUT_BYTES):
            self.checksums.look_for(data, log)
            self._choose_descent(data, log)
        self._follow_new_words(data, log, length_limit)
        log = log[~np.isin(log["site"], self.checksums.sites)] if self.checksums.sites else log
        log = log[self._random.permutation(len(log))[:_MAX_ENTRIES]]
        return self._write(data, self._comparer.as_byte_strings(log), length_limit)

    def descend(self) -> int:
        """Fill the batch with the result of a descent on the latest input, if it has one to try."""
        unsolved, self._unsolved = self._unsolved, None
        if unsolved is None or not self._guards[unsolved[1]]:
            return 0
        self._descents[unsolved[1]] += 1
        finalists = descend(self._comparer, *unsolved)
        return self._channel.load(finalists) if finalists else 0

    def _update(self, covered: Mask) -> None:
        """Work only on the comparisons that guard an edge which is still to be taken."""
        self._is_outdated = False
        self._is_open = self._table.coverable & ~covered
        has_open = np.zeros(len(covered) + 1, np.bool_)  # The last is for no decision.
        has_open[self._table.edges["decision"][self._is_open]] = True
        self._guards = has_open[self._table.comparisons["decision"]]
        self._candidates = np.flatnonzero(self._guards | self._varies)

    def _write(self, data: bytes, log: Records, length_limit: int) -> int:
        channel, count = self._channel, np.zeros(1, np.int64)
        batch = Batch(channel.data, channel.offsets, channel.sizes[:MAX_BATCH])
        parent, text = np.frombuffer(bytearray(data), np.uint8), np.zeros(_TEXT_BYTES, np.uint8)
        sites = Sites(self._table.comparisons, self._table.case_values, self._is_open)
        write_operands(self._rng, log, sites, Edits(parent, batch, count, length_limit, text))
        return int(count[0])

    def _choose_descent(self, data: bytes, log: Records) -> None:
        sites = log["site"][self._guards[log["site"]]]
        kinds = self._table.comparisons["kind"][sites]
        sites = sites[(kinds == ComparisonKind.INTEGER) | (kinds == ComparisonKind.FLOAT)]
        if len(sites) and data:
            self._unsolved = data, int(sites[self._descents[sites].argmin()])

    def _follow_new_words(self, data: bytes, log: Records, length_limit: int) -> None:
        for index in np.flatnonzero(log["has_constant"]):
            word = log["operands"][index, 1].tobytes()
            if word not in self._words:
                self._words.add(word)
                self._tries[log["site"][index]] = 0
                count = self._write(data, log[index : index + 1], length_limit)
                edited = map(self._channel.input, range(min(count, _MAX_LEADS_PER_WORD)))
                self._leads.extend(
                    ((each + _LEAD_PADDING)[:length_limit], self.parent) for each in edited
                )
