"""Finding one side of a comparison in the input, and writing the other side there."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.table import ComparisonKind, Mask, Records
from pyfuzz.search.cmplog import Log
from pyfuzz.search.havoc import BATCH_BYTES, Batch
from pyfuzz.search.jit import Bytes, Integers, inlined, kernel, move
from pyfuzz.search.mutators import load_integer, store_integer
from pyfuzz.search.rng import Rng, below
from pyfuzz.search.structure import word_end

_MAX_PLACES = 12
"""Tried for one pair of operands."""
_MAX_CASES, _MAX_VARINTS = 24, 4
_MAX_OFFSET = 12
_MAX_SCAN = 4096
_MIN_PREFIX = 3
_CASE_BIT, _END_OF_FILE = 0x20, -1
_RANDOM_FILLER = 64
_MINUS, _ZERO, _NINE, _A, _F, _Z = b"-09afz"
_DIGITS = np.frombuffer(b"0123456789abcdef0123456789ABCDEF", np.uint8)


class Sites(NamedTuple):
    comparisons: Records
    case_values: NDArray[np.int64]
    """By edge ID."""
    is_open: Mask
    """By edge ID: whether it is still to be taken."""


class Edits(NamedTuple):
    """Edited copies of `parent`, written into a batch."""

    parent: Bytes
    batch: Batch
    written: Integers
    limit: int
    text: Bytes
    """Room for a replacement."""


@inlined
def _emit(edits: Edits, at: int, removed: int, added: int) -> None:
    """Replace `removed` bytes with the first `added` of `text`."""
    parent, batch, index = edits.parent, edits.batch, edits.written[0]
    rest = min(at + removed, len(parent))
    size = at + added + len(parent) - rest
    start = np.int64(batch.offsets[index - 1]) + batch.sizes[index - 1] if index else 0
    if index < len(batch.sizes) and size <= edits.limit and start <= BATCH_BYTES:
        move(batch.data, start, parent, 0, at)
        move(batch.data, start + at, edits.text, 0, added)
        move(batch.data, start + at + added, parent, rest, len(parent) - rest)
        batch.offsets[index], batch.sizes[index] = start, size
        edits.written[0] += 1


@inlined
def _signed(value: np.uint64) -> int:
    return np.int64(value)  # type: ignore[return-value]


@inlined
def _extended(value: int, width: int) -> int:
    spare = 64 - 8 * width
    return (value << spare) >> spare


@inlined
def _replace_binary(
    rng: Rng, edits: Edits, found: int, wanted: int, width: int, reach: int, spread: int
) -> int:
    """Fields within `reach` of `found` get the same distance to `wanted`, give or take `spread`."""
    places, first = min(len(edits.parent) - width + 1, _MAX_SCAN), below(rng, len(edits.parent))
    tried, least = 0, -1 << 8 * width - 1
    for step in range(places * (1 + (width > 1))):
        at, big_endian = (first + step % places) % (len(edits.parent) - width + 1), step >= places
        offset = _extended(found - load_integer(edits.parent, at, width, big_endian), width)
        # A FuzzedDataProvider counts a signed value from its least one.
        is_shifted = abs(offset) in (_CASE_BIT, _ZERO) if width == 1 else offset == least
        if -reach <= offset <= reach or (reach and is_shifted):
            for nudge in range(-spread, spread + 1):
                store_integer(edits.text, 0, width, big_endian, wanted - offset + nudge)
                _emit(edits, at, width, width)
            tried += 1
            if tried == _MAX_PLACES:
                break
    return tried


@inlined
def _digit(byte: int, base: int) -> int:
    if _ZERO <= byte <= _NINE:
        return byte - _ZERO
    return (byte | _CASE_BIT) - _A + 10 if base == 16 and _A <= byte | _CASE_BIT <= _F else -1


@inlined
def _spell(text: Bytes, value: int, base: int, digits: int, upper: bool) -> int:
    """Write a number with at least `digits` digits, and return its length."""
    sign = int(value < 0 and base == 10)
    rest, radix = np.uint64(-value if sign else value), np.uint64(base)
    length, probe = 1, rest // radix
    while probe:
        length, probe = length + 1, probe // radix
    length = max(length, min(digits, 16)) + sign
    text[0] = _MINUS
    for at in range(length - 1, sign - 1, -1):
        text[at] = _DIGITS[np.int64(rest % radix) + 16 * upper]
        rest //= radix
    return length


@inlined
def _replace_numerals(edits: Edits, found: int, wanted: int, base: int, spread: int) -> int:
    parent, at, tried = edits.parent, 0, 0
    while at < min(len(parent), _MAX_SCAN) and tried < _MAX_PLACES:
        end, value = at, 0
        while end < len(parent) and _digit(parent[end], base) >= 0:
            value, end = value * base + _digit(parent[end], base), end + 1
        if end > at and value in (found, -found, found & 0xFFFFFFFF):
            tried += 1
            start = at - int(at > 0 and parent[at - 1] == _MINUS and found < 0)
            for nudge in range(-spread, spread + 1):
                for upper in range(1 + (base == 16)):
                    digits = (end - at) * (base == 16)
                    length = _spell(edits.text, wanted + nudge, base, digits, upper == 1)
                    _emit(edits, start, end - start, length)
        at = end + 1
    return tried


@inlined
def _replace_varints(edits: Edits, found: int, wanted: int) -> None:
    """LEB128: seven bits in a byte, and the eighth says that another follows."""
    parent, tried, length, rest = edits.parent, 0, 0, np.uint64(wanted)
    while rest:
        edits.text[length] = rest & np.uint64(0x7F) | np.uint64(0x80)
        length, rest = length + 1, rest >> np.uint64(7)
    edits.text[length - 1] &= 0x7F
    for at in range(min(len(parent), _MAX_SCAN)):
        end, value = at + 1, parent[at] & 0x7F
        while parent[end - 1] & 0x80 and end < min(len(parent), at + 10):
            end, value = end + 1, value | (parent[end] & 0x7F) << 7 * (end - at)
        if value == found and tried < _MAX_VARINTS:
            tried += 1
            _emit(edits, at, end - at, length)


@inlined
def _continue_past_end(edits: Edits, found: int, wanted: int, width: int) -> None:
    """A trimmed input ends where the target would read on, and what is missing reads as zeros."""
    size = len(edits.parent)
    for kept in range(min(width, size + 1)):
        if found in (load_integer(edits.parent, size - kept, kept, False), _END_OF_FILE):
            store_integer(edits.text, 0, width, False, wanted)
            _emit(edits, size - kept, kept, width)
            return


@inlined
def _resize(rng: Rng, edits: Edits, wanted: int, spread: int) -> None:
    """At each end, since values are taken from both."""
    size = len(edits.parent)
    for growth in range(max(wanted - spread, 0) - size, wanted + spread + 1 - size):
        if growth < 0:
            _emit(edits, size + growth, -growth, 0)
        elif 0 < growth <= len(edits.text):
            edits.text[:growth] = edits.parent[-1] if size else 0
            _emit(edits, size, 0, growth)
            for at in range(min(growth, _RANDOM_FILLER)):
                edits.text[at] = below(rng, 256)
            _emit(edits, below(rng, 2) * size, 0, growth)


@inlined
def _solve_integer(
    rng: Rng, edits: Edits, found: int, wanted: int, width: int, spread: int
) -> None:
    found, wanted = _extended(found, width), _extended(wanted, width)
    if found == len(edits.parent) and width >= 4 and 0 <= wanted <= edits.limit:
        _resize(rng, edits, wanted, spread)
    # The narrowest field that can make the difference, whether it was widened or not.
    narrow = 1
    while narrow < width and (found ^ wanted) >> (8 * narrow) != 0:
        if _extended(found, narrow) == found and _extended(wanted, narrow) == wanted:
            break
        narrow += 1
    if not _replace_binary(rng, edits, found, wanted, narrow, 0, spread):
        _replace_binary(rng, edits, found, wanted, narrow, _MAX_OFFSET, spread)
    if not spread:
        _continue_past_end(edits, found, wanted, narrow)
    if width < 2:
        return
    unsigned = wanted & ((1 << 8 * width) - 1) if width < 8 else wanted
    if not spread and not 0 <= unsigned < 0x80:
        _replace_varints(edits, found, unsigned)
    numerals = _replace_numerals(edits, found, wanted, 10, spread)
    numerals += _replace_numerals(edits, found, unsigned, 16, 0)
    if not numerals and found == 0 and narrow > 1:  # What text with no number in it parses as.
        for _ in range(_MAX_PLACES):
            value, base = (wanted, 10) if below(rng, 2) else (unsigned, 16)
            length = _spell(edits.text, value, base, 0, False)
            _emit(edits, below(rng, len(edits.parent) + 1), below(rng, 2) * length, length)


@inlined
def _same_letter(first: int, second: int) -> bool:
    return first == second or (first ^ second == _CASE_BIT and _A <= first | _CASE_BIT <= _Z)


@inlined
def _solve_bytes(rng: Rng, edits: Edits, found: Bytes, wanted: Bytes) -> None:
    parent, tried = edits.parent, 0
    move(edits.text, 0, wanted, 0, len(wanted))
    places = min(len(parent) + 1, _MAX_SCAN)
    first = below(rng, max(len(parent) - len(found), 0) + 1)
    for step in range(places):
        at, matched = (first + step) % (len(parent) + 1), 0
        while matched < min(len(found), len(parent) - at):
            if not _same_letter(parent[at + matched], found[matched]):
                break
            matched += 1
        runs_out = at + matched == len(parent) and (matched or not len(found) or found[0] == 0)
        if runs_out or matched >= min(len(found), _MIN_PREFIX):
            _emit(edits, at, len(wanted), len(wanted))
            _emit(edits, at, matched if matched != len(wanted) else 0, len(wanted))
            word = word_end(parent, at) - at
            if word != matched and word != len(wanted):
                _emit(edits, at, word, len(wanted))
            tried += 1
            if tried == _MAX_PLACES:
                break


@kernel
def write_operands(rng: Rng, log: Log, sites: Sites, edits: Edits) -> None:
    """Add an edit for each place where an operand of the log stands."""
    for index in range(len(log.entries)):
        entry = log.entries[index]
        site, sizes = sites.comparisons[entry["site"]], entry["sizes"]
        first, second = _signed(entry["operands"][0]), _signed(entry["operands"][1])
        directions = 2 - (site["has_constant"] | entry["has_constant"])
        if site["kind"] == ComparisonKind.SWITCH:
            cases, skipped = site["cases"], below(rng, site["cases"])
            left = _MAX_CASES
            for case in range(cases):
                edge = site["decision"] + 1 + (skipped + case) % cases
                if sites.is_open[edge] and left:
                    left -= 1
                    _solve_integer(rng, edits, first, sites.case_values[edge], site["width"], 0)
        elif site["kind"] in (ComparisonKind.INTEGER, ComparisonKind.BOUND):
            for _ in range(directions if first != second or not site["is_equality"] else 0):
                _solve_integer(rng, edits, first, second, site["width"], 1 - site["is_equality"])
                first, second = second, first
        else:
            found, wanted = log.strings[first:][: sizes[0]], log.strings[second:][: sizes[1]]
            for _ in range(directions):
                _solve_bytes(rng, edits, found, wanted[: len(edits.text)])
                found, wanted = wanted, found
