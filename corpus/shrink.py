"""Making an input simpler while a property holds.

Simpler means shorter, and then closer to all `0` characters. Candidates are judged many at a
time, since a batch costs little more than one input.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Cuttable = TypeVar("Cuttable", bytes, list[bytes])
Judge = Callable[[list[Cuttable]], int | None]
"""Gives the index of the first candidate that keeps the property, if one does."""

FILLER = b"0"
_MAX_CANDIDATES = 256
_MAX_CANDIDATE_BYTES = 2 << 20
_MAX_UNALIGNED_LENGTH = 64


def cut(data: Cuttable, judge: Judge[Cuttable], smallest_block: int = 1) -> Cuttable:
    """Remove blocks, from halves down to `smallest_block` items."""
    for size in _block_sizes(len(data), smallest_block):
        data = _sweep(data, judge, size, size, data[:0])
    return data


def shrink(data: bytes, judge: Judge[bytes]) -> bytes:
    """Simplify until no pass can go further."""
    previous = None
    while data != previous:
        previous, data = data, cut(data, judge)
        if len(data) <= _MAX_UNALIGNED_LENGTH:
            # A bracketed group or a record can only be removed whole, and may start anywhere.
            for size in range(len(data) - 1, 1, -1):
                data = _sweep(data, judge, size, 1, b"")
        for size in _block_sizes(len(data), 1):
            data = _sweep(data, judge, size, size, FILLER)
    return data


def _block_sizes(length: int, smallest: int) -> Iterator[int]:
    size = 1 << max(length - 1, 0).bit_length()
    while size >= smallest:
        yield size
        size //= 2


def _sweep(
    data: Cuttable, judge: Judge[Cuttable], size: int, step: int, filler: Cuttable
) -> Cuttable:
    """From the end to the start, overwrite each block with `filler`, or delete it if empty."""
    starts: Sequence[int] = range(0, len(data), step)[::-1]
    window = 4
    while starts and data:
        window = max(1, min(window, _MAX_CANDIDATES, _MAX_CANDIDATE_BYTES // len(data)))
        edits = [
            (position, edited)
            for position, at in enumerate(starts[:window])
            if (edited := data[:at] + filler * min(size, len(data) - at) + data[at + size :])
            != data
        ]
        winner = judge([edited for _, edited in edits]) if edits else None
        if winner is None:
            starts, window = starts[window:], 4 * window
        else:
            position, data = edits[winner]
            starts, window = starts[position + 1 :], 2 * (position + 1)
    return data
