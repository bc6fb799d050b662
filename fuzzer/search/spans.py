"""Learning from the corpus which spans of text can stand in for which.

Two spans that follow the same token, and are followed by the same token, are most likely the same
part of a language's grammar. So one in the other's place mostly still passes the parser.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.search.jit import Bytes, inlined, kernel
from pyfuzz.search.mutators import insertion_point
from pyfuzz.search.rng import Rng, below
from pyfuzz.search.structure import (
    IS_WORD,
    NESTING,
    phrase_end,
    replace_words,
    word_end,
    word_start,
)

_ROWS, _WAYS = 2048, 64
_MAX_LEARNED_BYTES, _MAX_PHRASES = 512, 12
_EDGE = 0
"""Stands for the start or the end of the input."""
_SPACE, _ZERO, _NINE, _CASE_BIT = b" 09 "


class Spans(NamedTuple):
    """For each token, the different ways in which entries go on after it."""

    counts: NDArray[np.int64]
    places: NDArray[np.int64]
    """By token and way: a hash of the next two tokens, their place, and the end of their entry."""


def no_spans() -> Spans:
    return Spans(np.zeros(_ROWS, np.int64), np.zeros((_ROWS, _WAYS, 3), np.int64))


@inlined
def _token(data: Bytes, at: int, high: int) -> tuple[int, int]:
    """A hash of the next word or other byte, and its end. All numbers are alike."""
    while at < high and data[at] == _SPACE:
        at += 1
    if at == high:
        return _EDGE, at
    end, code = max(word_end(data[:high], at), at + 1), 1
    for place in range(at, at if _ZERO <= data[at] <= _NINE else end):
        code = (code * 263 + (data[place] | _CASE_BIT * IS_WORD[data[place]])) % 1000003
    return code + 1, end


@kernel
def learn_spans(rng: Rng, spans: Spans, corpus: Bytes, at: int, high: int) -> None:
    before, last = _EDGE, min(high, at + _MAX_LEARNED_BYTES)
    while at < last:
        token, end = _token(corpus, at, high)
        row, key = before % _ROWS, token << 20 | _token(corpus, end, high)[0]
        way = 0
        while way < spans.counts[row] and spans.places[row, way, 0] != key:
            way += 1
        way = way if way < _WAYS else below(rng, _WAYS)
        spans.counts[row] = max(spans.counts[row], way + 1)
        spans.places[row, way, 0], spans.places[row, way, 1] = key, at
        spans.places[row, way, 2] = high
        before, at = token, end


@inlined
def _is_last(data: Bytes, at: int, high: int) -> bool:
    return at == high or NESTING[data[at]] < 0


@inlined
def _place_of(token: int, data: Bytes, at: int, high: int) -> int:
    """Among the next phrases that are inside the same brackets, or -1."""
    for _ in range(_MAX_PHRASES):
        if _token(data, at, high)[0] == token:
            return at
        if _is_last(data, at, high):
            break
        at = phrase_end(data, at, high, 1)
    return -1


@inlined
def replace_span(rng: Rng, buffer: Bytes, size: int, corpus: Bytes, spans: Spans) -> int:
    at = insertion_point(rng, size)
    while at and buffer[at - 1] == _SPACE:
        at -= 1
    before, at = _token(buffer, word_start(buffer, 0, at - 1, size), size) if at else (_EDGE, 0)
    row = before % _ROWS
    if not spans.counts[row]:
        return size
    way = below(rng, spans.counts[row])
    start, high = spans.places[row, way, 1], spans.places[row, way, 2]
    stop, end = start, -1
    for _ in range(_MAX_PHRASES):
        stop = phrase_end(corpus, stop, high, 1)
        end = _place_of(_token(corpus, stop, high)[0], buffer, at, size)
        if _is_last(corpus, stop, high) or (end >= 0 and below(rng, 3)):
            break
    if end < 0 or (stop == high and below(rng, 2)):  # Most entries are cut short.
        end = phrase_end(buffer, at, size, below(rng, 3))
    return replace_words(buffer, size, at, end, corpus[start:stop], True)
