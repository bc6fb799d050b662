"""Input-to-state: edits of an input that each hold the other operand of a comparison."""

import math
import struct
from collections.abc import Iterator

import numpy as np

from pyfuzz.executor.native import lib
from pyfuzz.passes.table import ComparisonKind, EdgeTable, Mask
from pyfuzz.search.cmplog import Log
from pyfuzz.search.corpus import pack
from pyfuzz.search.havoc import Batch
from pyfuzz.search.operands import Edits, Sites, write_operands
from pyfuzz.search.rng import Rng

MAX_GROWTH: int = lib.MAX_STRING
"""The most that an edit adds to an input."""

_LARGEST_FLOAT = 3e38


class Substitution:
    def __init__(self, rng: Rng, table: EdgeTable) -> None:
        self._is_open = table.coverable
        """By edge ID: whether a switch's case is worth an edit."""
        self._rng, self._table, self._text = rng, table, np.zeros(MAX_GROWTH, np.uint8)

    def review(self, covered: Mask) -> Mask:
        """Take note of the edges that are covered. Returns the comparisons that guard any other."""
        table = self._table
        self._is_open = table.coverable & ~covered
        has_open = np.zeros(len(table.edges) + 1, np.bool_)  # The last stands for no decision.
        has_open[table.edges["decision"][self._is_open]] = True
        return np.array(has_open[table.comparisons["decision"]])

    def write(self, batch: Batch, data: bytes, log: Log, limit: int) -> int:
        """Fill the batch, and return its number of inputs."""
        parent, count = np.frombuffer(bytearray(data), np.uint8), np.zeros(1, np.int64)
        sites = Sites(self._table.comparisons, self._table.case_values, self._is_open)
        log = self._as_byte_strings(log)
        write_operands(self._rng, log, sites, Edits(parent, batch, count, limit, self._text))
        return int(count[0])

    def edits(self, data: bytes, log: Log, limit: int, most: int) -> list[bytes]:
        batch = Batch.with_room(most, limit)
        return batch.inputs(self.write(batch, data, log, limit))

    def _as_byte_strings(self, log: Log) -> Log:
        """The log, with each float or wide integer in every form that an input may hold it in."""
        sites = self._table.comparisons[log.entries["site"]]
        is_float = sites["kind"] == ComparisonKind.FLOAT
        is_wide = (sites["kind"] == ComparisonKind.BYTES) & (sites["width"] > 8)
        if not (is_float | is_wide).any():
            return log
        floats = log.entries["operands"].view(np.float64)
        rows = [(n, *pair) for n in np.flatnonzero(is_float) for pair in _float_forms(*floats[n])]
        for n, pair in zip(np.flatnonzero(is_wide), log.where(is_wide).string_pairs(), strict=True):
            found, wanted = (each[: sites["width"][n]] for each in pair)
            rows += (n, found, wanted), (n, found[::-1], wanted[::-1])
        forms = log.entries[[row[0] for row in rows]]
        strings, bounds = pack(each for row in rows for each in row[1:])
        forms["operands"] = len(log.strings) + bounds[:-1].reshape(-1, 2)
        forms["sizes"] = np.diff(bounds).reshape(-1, 2)
        entries = np.concatenate([log.entries[~is_float & ~is_wide], forms], dtype=forms.dtype)
        return Log(entries, np.concatenate([log.strings, strings]))


def _float_forms(found: float, wanted: float) -> Iterator[tuple[bytes, bytes]]:
    if found == wanted or not math.isfinite(wanted):
        return
    for layout in ("<d", ">d", "<f", ">f"):
        if "d" in layout or not (abs(found) > _LARGEST_FLOAT or abs(wanted) > _LARGEST_FLOAT):
            yield struct.pack(layout, found), struct.pack(layout, wanted)
    yield b"%.15g" % found, repr(float(wanted)).encode()
