"""The tokens that mutants are made with: the user's, the program's, and those of the finds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyfuzz.passes.constants import MAX_TOKEN_BYTES
from pyfuzz.passes.frontier import frontier_edges
from pyfuzz.passes.table import EdgeTable, Mask
from pyfuzz.search.corpus import GrowingStrings, Strings, pack

_NEAR_WEIGHT, _REACHED_WEIGHT = 6, 2
_MAX_STUDIED_BYTES, _LONGEST_BLOCK, _LONGEST_KEYWORD = 1024, 2048, 17
_WORD = re.compile(rb"[A-Za-z_]{2,%d}" % MAX_TOKEN_BYTES)


class Tokens(NamedTuple):
    users: Strings
    programs: Strings
    learned: Strings


class Vocabulary:
    def __init__(self, users: Sequence[bytes], programs: Sequence[bytes] = ()) -> None:
        self.everyday_tokens = [*users, *(each for each in programs if len(each) == 1)]
        """Those that are likely to be a language's own, without the program's longer strings."""
        self._users, self._programs, self._learned = pack(users), pack([]), GrowingStrings()
        self._known: set[bytes] = set()

    @property
    def tokens(self) -> Tokens:
        return Tokens(self._users, self._programs, self._learned.strings)

    def learn(self, find: bytes, parent: bytes) -> None:
        """A word that a find has gained may be what made it new."""
        gained, old = (set(_WORD.findall(each, 0, _MAX_STUDIED_BYTES)) for each in (find, parent))
        for word in sorted(gained - old - self._known):
            self._known.add(word)
            self._learned.append(word)
            self.everyday_tokens.append(word)

    def weigh(self, table: EdgeTable, covered: Mask) -> None:
        """Draw the program's tokens more often if their functions are at the frontier."""
        weights = np.ones(len(table.functions), np.int64)
        weights[table.edges["function"][covered]] = _REACHED_WEIGHT
        weights[table.edges["function"][frontier_edges(table, covered)]] = _NEAR_WEIGHT
        best = np.zeros(len(table.tokens), np.int64)
        np.maximum.at(best, table.token_uses["token"], weights[table.token_uses["function"]])
        self._programs = pack(
            token
            for token, weight in zip(table.tokens, best.tolist(), strict=True)
            for _ in range(weight * (len(token) <= MAX_TOKEN_BYTES))
        )


def cuts(tokens: Iterable[bytes]) -> Iterator[bytes]:
    """Every piece that could be one of the keywords that were run together in a long token."""
    for block in (each[:_LONGEST_BLOCK] for each in tokens if len(each) > MAX_TOKEN_BYTES):
        for length in range(2, _LONGEST_KEYWORD + 1):
            yield from (block[at : at + length] for at in range(len(block) - length + 1))
