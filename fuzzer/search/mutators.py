"""The havoc mutators.

Each edits the first `size` bytes of `buffer`, whose length is the limit, and returns the new
size. Only those that insert may be given an empty input.
"""

import numpy as np

from pyfuzz.search.corpus import Strings, random_span
from pyfuzz.search.jit import Bytes, inlined, move
from pyfuzz.search.rng import Rng, below, bits

_MAX_STEP = 35
_SHORT_BLOCK = 8
_ZERO, _NINE = b"09"
_MAX_DIGITS = 18

# Boundaries and common sizes. Those that fit a width come first.
_INTERESTING = np.array(
    [
        *(-128, -1, 0, 1, 16, 32, 64, 100, 127),
        *(-32768, -129, 128, 255, 256, 512, 1000, 1024, 4096, 32767),
        *(-(2**31), -32769, 32768, 65535, 65536, 2**24, 2**31 - 1),
        *(-(2**63), 2**31, 2**32 - 1, 2**32, 2**63 - 1),
    ]
)
_INTERESTING_BY_WIDTH = np.array(
    [sum(-(2**n) <= int(value) < 2**n for value in _INTERESTING) for n in range(-1, 64, 8)]
)


@inlined
def block_length(rng: Rng, limit: int) -> int:
    """From 1 to `limit`. Mostly short, but a length over n keeps a chance of about 1/n."""
    reach = (_SHORT_BLOCK << 32) // (bits(rng) + 1)
    return 1 + below(rng, min(reach, limit))


@inlined
def insertion_point(rng: Rng, size: int) -> int:
    """Often the end, since a trimmed input stops where the target would have read on."""
    return min(below(rng, size + 2 + size // 6), size)


@inlined
def _field(rng: Rng, size: int) -> tuple[int, int, bool]:
    """The place, width and byte order of an integer to edit."""
    choice = bits(rng) >> 24
    width = min(1 << ((choice & 3) * (choice >> 2 & 1)), size)
    return below(rng, size - width + 1), width, choice & 8 != 0


@inlined
def load_integer(buffer: Bytes, at: int, width: int, big_endian: bool) -> int:
    value = 0
    for index in range(width):
        value = value << 8 | buffer[at + (index if big_endian else width - 1 - index)]
    return value


@inlined
def store_integer(buffer: Bytes, at: int, width: int, big_endian: bool, value: int) -> None:
    for index in range(width):
        buffer[at + (width - 1 - index if big_endian else index)] = value >> (8 * index)


@inlined
def open_gap(buffer: Bytes, size: int, at: int, length: int) -> int:
    """Shift what follows `at` by `length`, which is negative to close a gap."""
    move(buffer, at + length, buffer, at, size - at)
    return size + length


@inlined
def flip_bit(rng: Rng, buffer: Bytes, size: int) -> int:
    buffer[below(rng, size)] ^= 1 << below(rng, 8)
    return size


@inlined
def set_random_byte(rng: Rng, buffer: Bytes, size: int) -> int:
    buffer[below(rng, size)] ^= 1 + below(rng, 255)
    return size


@inlined
def set_interesting(rng: Rng, buffer: Bytes, size: int) -> int:
    at, width, big_endian = _field(rng, size)
    value = _INTERESTING[below(rng, _INTERESTING_BY_WIDTH[width])]
    store_integer(buffer, at, width, big_endian, value)
    return size


@inlined
def add_small(rng: Rng, buffer: Bytes, size: int) -> int:
    at, width, big_endian = _field(rng, size)
    step = below(rng, 2 * _MAX_STEP) - _MAX_STEP
    value = load_integer(buffer, at, width, big_endian) + step + (step >= 0)
    store_integer(buffer, at, width, big_endian, value)
    return size


@inlined
def delete_block(rng: Rng, buffer: Bytes, size: int) -> int:
    length = block_length(rng, size)
    return open_gap(buffer, size, below(rng, size - length + 1) + length, -length)


@inlined
def copy_block(rng: Rng, buffer: Bytes, size: int) -> int:
    length = block_length(rng, size)
    move(buffer, below(rng, size - length + 1), buffer, below(rng, size - length + 1), length)
    return size


@inlined
def clone_block(rng: Rng, buffer: Bytes, size: int) -> int:
    """Insert a copy of a block, at a random place or right behind itself."""
    length = min(block_length(rng, size), len(buffer) - size)
    start = below(rng, size - length + 1)
    at = below(rng, size + 1) if below(rng, 2) else start + length
    size = open_gap(buffer, size, at, length)
    # The gap has moved whatever part of the block lay behind it.
    before = min(max(at - start, 0), length)
    move(buffer, at, buffer, start, before)
    move(buffer, at + before, buffer, start + before + length, length - before)
    return size


@inlined
def insert_byte(rng: Rng, buffer: Bytes, size: int) -> int:
    if size == len(buffer):
        return size
    at = insertion_point(rng, size)
    size = open_gap(buffer, size, at, 1)
    buffer[at] = below(rng, 256)
    return size


@inlined
def insert_run(rng: Rng, buffer: Bytes, size: int) -> int:
    """Insert one byte many times: a random one, or the one before."""
    length = min(block_length(rng, len(buffer)), len(buffer) - size)
    at = below(rng, size + 1)
    value = buffer[at - 1] if at and below(rng, 2) else np.uint8(below(rng, 256))
    size = open_gap(buffer, size, at, length)
    buffer[at : at + length] = value
    return size


@inlined
def put_bytes(rng: Rng, buffer: Bytes, size: int, source: Bytes, start: int, length: int) -> int:
    """Insert the bytes, or write them over what is there."""
    at = insertion_point(rng, size)
    if size + length <= len(buffer) and below(rng, 2):
        size = open_gap(buffer, size, at, length)
    length = min(length, len(buffer))
    at = min(at, len(buffer) - length)
    move(buffer, at, source, start, length)
    return max(size, at + length)


@inlined
def borrow_block(rng: Rng, buffer: Bytes, size: int, corpus: Strings) -> int:
    start, available = random_span(rng, corpus)
    length = min(block_length(rng, available), available)
    start += below(rng, available - length + 1)
    return put_bytes(rng, buffer, size, corpus.data, start, length)


@inlined
def splice(rng: Rng, buffer: Bytes, size: int, corpus: Strings) -> int:
    """Keep a head of this input, and go on with a tail of another."""
    start, available = random_span(rng, corpus)
    at = below(rng, size + 1)
    skipped = min(at, available) if below(rng, 2) else below(rng, available + 1)
    length = min(available - skipped, len(buffer) - at)
    move(buffer, at, corpus.data, start + skipped, length)
    return at + length


@inlined
def change_number(rng: Rng, buffer: Bytes, size: int) -> int:
    """Rewrite the next decimal number in the text, or write one where there is none."""
    start = end = below(rng, size)
    for at in range(start, min(size, start + 4 * _MAX_DIGITS)):
        if _ZERO <= buffer[at] <= _NINE:
            start = end = at
            break
    value = 0
    while end < min(size, start + _MAX_DIGITS) and _ZERO <= buffer[end] <= _NINE:
        value = 10 * value + buffer[end] - _ZERO
        end += 1
    nearby = abs(value + below(rng, 2 * _MAX_STEP) - _MAX_STEP)
    value = nearby if below(rng, 2) else abs(_INTERESTING[below(rng, len(_INTERESTING))])
    return write_decimal(buffer, size, start, end, max(value, 0))


@inlined
def write_decimal(buffer: Bytes, size: int, start: int, end: int, value: int) -> int:
    """Replace the bytes from `start` to `end` with a number, if it fits."""
    digits, rest = 1, value // 10
    while rest:
        digits, rest = digits + 1, rest // 10
    growth = digits - (end - start)
    if size + growth > len(buffer):
        return size
    size = open_gap(buffer, size, end, growth)
    for at in range(start + digits - 1, start - 1, -1):
        buffer[at] = _ZERO + value % 10
        value //= 10
    return size
