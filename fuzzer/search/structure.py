"""Mutators that respect structure: the words and brackets of text, and the lengths of records.

They keep to the contract of those in mutators.py.
"""

import numpy as np

from pyfuzz.search.corpus import Strings, random_span
from pyfuzz.search.jit import Bytes, inlined, move
from pyfuzz.search.mutators import (
    block_length,
    insertion_point,
    load_integer,
    open_gap,
    put_bytes,
    store_integer,
)
from pyfuzz.search.rng import Rng, below

_SPACE = ord(" ")
IS_WORD = np.array([chr(n).isalnum() or chr(n) == "_" or n > 127 for n in range(256)])
NESTING = np.array([(chr(n) in "([{<") - (chr(n) in ")]}>") for n in range(256)])
_MAX_TOKEN = 32
_MAX_PHRASE_BYTES = 256
_MAX_HEADER_DISTANCE = 512
_RECORD_EXTRAS = np.array([0, 4, 8, 8])
"""Bytes of a record that its length field may leave out: a type, a checksum, or both."""


@inlined
def word_start(data: Bytes, low: int, at: int, high: int) -> int:
    floor = max(low, at - _MAX_TOKEN)
    while floor < at < high and IS_WORD[data[at]] and IS_WORD[data[at - 1]]:
        at -= 1
    return at


@inlined
def word_end(data: Bytes, at: int) -> int:
    while at < len(data) and IS_WORD[data[at]]:
        at += 1
    return at


@inlined
def phrase_end(data: Bytes, at: int, high: int, words: int) -> int:
    """After so many words, where a bracket with its content counts as one."""
    depth, high = 0, min(high, at + _MAX_PHRASE_BYTES)
    while at < high and (words > 0 or depth > 0):
        byte = data[at]
        depth = max(depth + NESTING[byte], 0)
        at += 1
        continues = at < high and IS_WORD[byte] and IS_WORD[data[at]]
        words -= depth == 0 and byte != _SPACE and not continues
    return at


@inlined
def replace_words(buffer: Bytes, size: int, at: int, end: int, words: Bytes, parts: bool) -> int:
    """If `parts`, with a space where words would merge."""
    parts = parts and len(words) > 0
    before = int(parts and at > 0 and IS_WORD[buffer[at - 1]] and IS_WORD[words[0]])
    after = int(parts and end < size and IS_WORD[buffer[end]] and IS_WORD[words[-1]])
    growth = before + len(words) + after - (end - at)
    if size + growth > len(buffer):
        return size
    size = open_gap(buffer, size, end, growth)
    buffer[at : at + before + len(words) + after] = _SPACE
    move(buffer, at + before, words, 0, len(words))
    return size


@inlined
def _put_words(rng: Rng, buffer: Bytes, size: int, source: Bytes, start: int, length: int) -> int:
    """Insert between two words, or in place of a few."""
    at = word_start(buffer, 0, insertion_point(rng, size), size)
    end = phrase_end(buffer, at, size, max(0, below(rng, 5) - 1))
    return replace_words(buffer, size, at, end, source[start : start + length], below(rng, 8) > 0)


@inlined
def put_token(rng: Rng, buffer: Bytes, size: int, tokens: Strings) -> int:
    start, length = random_span(rng, tokens)
    if below(rng, 2):
        return put_bytes(rng, buffer, size, tokens.data, start, length)
    return _put_words(rng, buffer, size, tokens.data, start, length)


@inlined
def borrow_phrase(rng: Rng, buffer: Bytes, size: int, corpus: Strings) -> int:
    low, available = random_span(rng, corpus)
    start = word_start(corpus.data, low, low + below(rng, available), low + available)
    end = phrase_end(corpus.data, start, low + available, block_length(rng, 64) // 2 + 1)
    return _put_words(rng, buffer, size, corpus.data, start, end - start)


@inlined
def delete_phrase(rng: Rng, buffer: Bytes, size: int) -> int:
    at = word_start(buffer, 0, below(rng, size), size)
    end = phrase_end(buffer, at, size, 1 + below(rng, 3))
    return open_gap(buffer, size, end, at - end)


@inlined
def resize_record(rng: Rng, buffer: Bytes, size: int) -> int:
    """Insert or delete bytes, and adjust each field before them that looks like their length."""
    at = 1 + below(rng, size)
    growth = min(block_length(rng, len(buffer)), len(buffer) - size)
    if below(rng, 3) == 0:
        growth = -min(growth, size - at)
    inner_end, field = size, max(0, at - _MAX_HEADER_DISTANCE)
    while field < at:
        step = 1
        for form in range(5):
            width, big_endian = 4 >> (form // 2), form % 2 == 0
            if field + width > at:
                continue
            length = load_integer(buffer, field, width, big_endian)
            end = field + width + length
            # It reaches exactly to the end of what holds it, or is too wide to be small by chance.
            fills = inner_end in (end, end - width, end - width - field)
            holds = at - _RECORD_EXTRAS[-1] <= end <= size and (width == 4 or below(rng, 4) == 0)
            if (fills or holds) and length + growth >= 0:
                store_integer(buffer, field, width, big_endian, length + growth)
                inner_end, step = end if holds and width < 4 else inner_end, width
                break
        field += step
    size = open_gap(buffer, size, at - min(growth, 0), growth)
    filler = below(rng, 3)
    for index in range(at, at + growth):
        buffer[index] = below(rng, 256) if filler == 2 else buffer[index - 1] * filler
    return size


@inlined
def _find_record(rng: Rng, data: Bytes, low: int, high: int) -> tuple[int, int]:
    """The start and end of something that begins with its length in four bytes."""
    places = high - low - 3
    first, big_endian = below(rng, max(places, 1)), below(rng, 2) == 0
    extra = _RECORD_EXTRAS[below(rng, len(_RECORD_EXTRAS))]
    for step in range(min(places, _MAX_HEADER_DISTANCE)):
        at = low + first + step - places * (first + step >= places)
        if data[at if big_endian else at + 3]:  # No record is that long.
            continue
        end = at + 4 + load_integer(data, at, 4, big_endian) + extra
        if end <= high and end > at + 4 + extra:
            return at, end
    return low, low


@inlined
def borrow_record(rng: Rng, buffer: Bytes, size: int, corpus: Strings) -> int:
    """Insert another input's record before one of this input's."""
    low, available = random_span(rng, corpus)
    start, end = _find_record(rng, corpus.data, low, low + available)
    if size + end - start > len(buffer):
        return size
    at, _ = _find_record(rng, buffer, 0, size)
    size = open_gap(buffer, size, at, end - start)
    move(buffer, at, corpus.data, start, end - start)
    return size
