"""Keywords and keys that the solver has not met before.

Matching one takes no new edge in a loop over keywords or in a table, so coverage alone would not
lead from one to the next.
"""

from collections import Counter
from zlib import crc32

import numpy as np

from pyfuzz.passes.table import ComparisonKind
from pyfuzz.search.cmplog import Log
from pyfuzz.search.state import State

_MAX_EDITS_PER_WORD, _MAX_WORDS_PER_SITE = 4, 4096
_MIN_HASH_BITS = 7
"""Two hashes each have so many bits set, and differ in as many."""
_PROBES, _TRIES_PER_KEY = 32, 4


class Words:
    def __init__(self, state: State, random: np.random.Generator) -> None:
        self._state, self._random, self._sites = state, random, state.table.comparisons
        self._string_sites = np.flatnonzero(self._sites["kind"] == ComparisonKind.BYTES)
        self._known: Counter[int] = Counter()
        """How often each word has been tried, by its hash."""
        self._counts: Counter[int] = Counter()
        self._fruitless: Counter[int] = Counter()

    def of_strings(self, data: bytes, log: Log, limit: int) -> list[bytes]:
        """Copies of the input that each hold a new string of the log."""
        log = log.where(self._sites["kind"][log.entries["site"]] == ComparisonKind.BYTES)
        return self._edits([data], log, log.string_pairs(), limit, tries=1)

    def of_hash_tables(self, data: bytes, log: Log, limit: int) -> list[bytes]:
        """Mutants reach other buckets, whose keys are compared once the hashes are forced equal."""
        tests = log.entries[self._sites["may_be_checksum"][log.entries["site"]] != 0]
        first, second = tests["operands"].T
        bits = np.bitwise_count([first, second, first ^ second]).min(axis=0)
        if not len(hashes := tests["site"][bits >= _MIN_HASH_BITS]):
            return []
        site, state = int(self._random.choice(hashes)), self._state
        if self._random.integers(1 + self._fruitless[site]):
            return []
        inputs = [data, *state.havoc.mutants(data, _PROBES, min(limit, len(data) + _PROBES))]
        log = state.cmplog.log_with_strings(inputs, np.append(self._string_sites, site), [site])
        is_hash = log.entries["site"] == site
        is_next = np.roll(is_hash, 1) & ~is_hash
        if is_next.any():
            log = log.where(is_next)
            pairs = log.string_pairs()
        else:  # The keys are numbers.
            log = log.where(is_hash)
            pairs = [(_number(a), _number(b)) for a, b in log.entries["operands"].tolist()]
        edits = self._edits(inputs, log, pairs, limit, _TRIES_PER_KEY)
        self._fruitless[site] = 0 if edits else self._fruitless[site] + 1
        return edits

    def _edits(
        self,
        inputs: list[bytes],
        log: Log,
        pairs: list[tuple[bytes, bytes]],
        limit: int,
        tries: int,
    ) -> list[bytes]:
        edits, rows = [], log.entries[["site", "input"]].tolist()
        for index, ((site, place), (first, second)) in enumerate(zip(rows, pairs, strict=True)):
            data = inputs[place]
            word, other = (first, second) if second in data else (second, first)
            is_new = self._known[crc32(word)] < tries and word not in data
            is_matched = other in data or log.entries["has_constant"][index]
            if is_new and is_matched and self._counts[site] < _MAX_WORDS_PER_SITE:
                self._known[crc32(word)] += 1
                self._counts[site] += 1
                one = log.where([index])
                edits += self._state.substitution.edits(data, one, limit, _MAX_EDITS_PER_WORD)
        return edits


def _number(value: int) -> bytes:
    return value.to_bytes(8, "little").rstrip(b"\0")
