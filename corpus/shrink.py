"""Making an input simpler while a property holds.

Simpler means shorter, and then closer to all `0` characters. Candidates are judged many at a
time, since a batch costs little more than one input.
"""

from collections.abc import Callable, Generator, Iterator

type Judge[Cuttable] = Callable[[list[Cuttable]], int | None]
"""Gives the index of the first candidate that keeps the property, if one does."""
type Passes[Cuttable] = Generator[list[Cuttable], int | None, Cuttable]
"""Yields candidates, is sent a judge's answer about them, and returns the simplest."""

FILLER = b"0"
_MAX_CANDIDATES = 256
_MAX_CANDIDATE_BYTES = 2 << 20
_MAX_UNALIGNED_LENGTH = 64
_LONG, _PATIENCE = 4096, 256
"""A sweep over a longer input ends after this many rejections in a row. Each candidate costs the
input's length, so trying every block would take quadratic time."""


class Shrinker[Cuttable: (bytes, list[bytes])]:
    """Shrinking in steps, so that the caller can pause or stop between any two candidates."""

    def __init__(self, data: Cuttable, passes: Callable[[Cuttable], Passes[Cuttable]]) -> None:
        self.best: Cuttable = data
        self._passes: Passes[Cuttable] = passes(data)
        self.candidates: list[Cuttable] = next(self._passes, [])
        """Those to judge next, in order. It is empty once no pass can go further."""
        self._rejected = 0

    def accept(self, index: int) -> None:
        """This candidate is the first that keeps the property."""
        self.best = self.candidates[index]
        self._answer(self._rejected + index)

    def reject(self, count: int) -> None:
        """None of the first `count` candidates keeps the property."""
        self.candidates, self._rejected = self.candidates[count:], self._rejected + count
        if not self.candidates:
            self._answer(None)

    def finish(self, judge: Judge[Cuttable]) -> Cuttable:
        while self.candidates:
            if (winner := judge(self.candidates)) is None:
                self.reject(len(self.candidates))
            else:
                self.accept(winner)
        return self.best

    def _answer(self, winner: int | None) -> None:
        self._rejected = 0
        try:
            self.candidates = self._passes.send(winner)
        except StopIteration:
            self.candidates = []


def shrink(data: bytes, judge: Judge[bytes]) -> bytes:
    return Shrinker(data, simplify).finish(judge)


def cut[Cuttable: (bytes, list[bytes])](data: Cuttable) -> Passes[Cuttable]:
    """Remove blocks, from halves down to single items."""
    for size in _block_sizes(len(data)):
        data = yield from _sweep(data, size, size, data[:0])
    return data


def simplify(data: bytes) -> Passes[bytes]:
    """Cut and fill until no pass can go further."""
    previous = None
    while data != previous:
        previous = data
        data = yield from cut(data)
        if len(data) <= _MAX_UNALIGNED_LENGTH:
            # A bracketed group or a record can only be removed whole, and may start anywhere.
            for size in range(len(data) - 1, 1, -1):
                data = yield from _sweep(data, size, 1, b"")
        for size in _block_sizes(len(data)):
            data = yield from _sweep(data, size, size, FILLER)
    return data


def _block_sizes(length: int) -> Iterator[int]:
    size = 1 << max(length - 1, 0).bit_length()
    while size:
        yield size
        size //= 2


def _sweep[Cuttable: (bytes, list[bytes])](
    data: Cuttable, size: int, step: int, filler: Cuttable
) -> Passes[Cuttable]:
    """From the end to the start, overwrite each block with `filler`, or delete it if empty."""
    starts = range(0, len(data), step)[::-1]
    window, rejections = 4, 0
    while starts and data and (len(data) <= _LONG or rejections < _PATIENCE):
        window = max(1, min(window, _MAX_CANDIDATES, _MAX_CANDIDATE_BYTES // len(data)))
        edits = [
            (position, data[:at] + block + data[at + size :])
            for position, at in enumerate(starts[:window])
            if (block := filler * min(size, len(data) - at)) != data[at : at + size]
        ]
        winner = (yield [edited for _, edited in edits]) if edits else None
        if winner is None:
            starts, window, rejections = starts[window:], 4 * window, rejections + len(edits)
        else:
            position, data = edits[winner]
            starts, window, rejections = starts[position + 1 :], 2 * (position + 1), 0
    return data
