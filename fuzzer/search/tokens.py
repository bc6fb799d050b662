"""The dictionary that the program itself gives."""

import numpy as np

from pyfuzz.passes.frontier import frontier_edges
from pyfuzz.passes.table import EdgeTable, Mask
from pyfuzz.search.pool import Pool

_NEAR_WEIGHT, _REACHED_WEIGHT = 6, 2
_BYTES_PER_KEYWORD = 2
"""Keywords that were run together are cut at random, so it takes many draws to hit one."""
_LONGEST_WORD, _LONGEST_BLOCK, _MAX_COPIES = 32, 4096, 400


def programs_tokens(table: EdgeTable, covered: Mask) -> Pool:
    """Each stands several times if a function that uses it has been reached, and is not done."""
    weights = np.ones(len(table.functions), np.int64)
    weights[table.edges["function"][covered]] = _REACHED_WEIGHT
    weights[table.edges["function"][frontier_edges(table, covered)]] = _NEAR_WEIGHT
    tokens = table.tokens
    best = np.zeros(len(tokens), np.int64)
    np.maximum.at(best, table.token_uses["token"], weights[table.token_uses["function"]])
    return Pool(
        token[:_LONGEST_BLOCK]
        for token, weight in zip(tokens, best.tolist(), strict=True)
        for _ in range(weight * _copies(token))
    )


def _copies(token: bytes) -> int:
    if len(token) <= _LONGEST_WORD:
        return 1
    return min(len(token) // _BYTES_PER_KEYWORD, _MAX_COPIES)
