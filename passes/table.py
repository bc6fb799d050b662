"""The edge table: what each ID stands for, and the control-flow graph around it."""

import os
import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]
Mask = NDArray[np.bool_]


class Domain(IntEnum):
    """A kind of feature. A pass gives it counters under `MapSymbols.counters`."""

    EDGES = 0
    LINES = 1
    TABLE_VALUES = 2
    HEADROOM = 3
    """How near to an array's end a write has come."""
    PEAKS = 4
    """The magnitudes of the stack's depth and of the large allocations."""
    EXTRA = 5
    """libFuzzer's extra counters."""
    ANNOTATED = 6
    """Hashes of what IJON_SET and IJON_INC are given, and of the edges in each IJON_STATE."""
    MAXIMA = 7
    """Hashes of the best values so far for IJON_MAX and IJON_MIN."""


PEAK_FEATURES = 64

COVERAGE_DOMAINS = (Domain.EDGES, Domain.LINES, Domain.TABLE_VALUES, Domain.EXTRA, Domain.ANNOTATED)
"""Those that stand for code or data reached."""


class EdgeKind(IntEnum):
    BRANCH = 0
    SWITCH = 1
    SELECT = 2
    JUMP = 3
    """A computed or `asm` goto."""
    UNWIND = 4
    ENTRY = 5
    CALL = 6
    """One caller-to-callee pair of an indirect call."""


class ComparisonKind(IntEnum):
    INTEGER = 0
    SWITCH = 1
    FLOAT = 2
    BYTES = 3
    """Strings, or integers of over 64 bits."""
    BOUND = 4
    """An integer against the value at which it would cause an error. No branch depends on it."""
    POINTERS = 5


SOURCE_BRANCHES = (EdgeKind.BRANCH, EdgeKind.SWITCH, EdgeKind.SELECT, EdgeKind.JUMP)
"""The kinds that a reader of the source would call branches."""


def _record(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int32) for name in names])


FUNCTION = _record("file", "line", "entry")
BLOCK = _record("function", "file", "line", "instructions", "memory_accesses")
EDGE = _record("kind", "function", "source", "target", "decision", "file", "line", "column")
"""`source` and `target` are blocks; `source` is -1 for an entry. `decision` is the first ID of
the edges that are alternatives to one another."""
LINK = _record("source", "target")
LINE = _record("block", "file", "line")
COMPARISON = _record(
    *("kind", "width", "block", "decision", "cases"),
    *("is_equality", "has_constant", "may_be_checksum"),
)
TOKEN_USE = _record("token", "function")
IMPLIED = _record("edge", "decision")
"""An edge with no counter, and the decision whose edges add up to it."""
GLOBAL = _record("entry", "is_root")
"""A function or variable. Only a function with counters has an `entry`. A root is used by the
loader or the runtime."""
MENTION = _record("block", "global", "is_call")
"""A block takes an address, or calls a function that is not among the table's."""
MEMBER = _record("holder", "global")
"""One global's initializer, or its uncounted body, names another."""
_RECORD_ARRAYS = (
    *("functions", "blocks", "edges", "flows", "calls", "lines", "comparisons", "token_uses"),
    *("implied", "globals", "mentions", "members"),
)
_TEXT_ARRAYS = ("names", "global_names", "wanted")
_INDEXES = {"file": "files", "function": "functions", "token": "token_ends"}
_INDEXES |= dict.fromkeys(("edge", "decision"), "edges")
_INDEXES |= dict.fromkeys(("global", "holder"), "globals")
_INDEXES |= dict.fromkeys(("entry", "source", "target", "block"), "blocks")
"""The array that each column points into."""


class MapSymbols(NamedTuple):
    """Where the link puts a module's counters and its comparisons' flags."""

    suffix: str
    is_imported: bool
    """A shared library imports them from the program."""

    @property
    def is_main(self) -> bool:
        """The runtime refers to this module's counters, which come first."""
        return not self.suffix

    def counters(self, domain: Domain) -> str:
        return f"__pyfuzz_{domain.name.lower()}{self.suffix}"

    @property
    def flags(self) -> str:
        return f"__pyfuzz_sites{self.suffix}"


def pack_texts(texts: Iterable[str]) -> bytes:
    """One string is far quicker to store, load and send than many."""
    return os.fsencode("".join(f"{each}\0" for each in texts))


def unpack_texts(packed: bytes) -> list[str]:
    return packed.decode(errors="replace").split("\0")[:-1]


@dataclass(frozen=True, eq=False)
class EdgeTable:
    files: NDArray[np.str_]
    names: bytes
    """The functions' symbols, packed."""
    functions: Records
    blocks: Records
    edges: Records
    """Indexed by ID."""
    flows: Records
    """The links between a function's blocks that need no decision."""
    calls: Records
    """From a block to the entry block of each function that it calls directly."""
    lines: Records
    """The lines of each block. In the exact build each is a probe, whose ID follows the edges'."""
    coverable: Mask
    """False for the edges that the optimiser has proved dead."""
    unpaired_sites: int
    globals: Records
    global_names: bytes
    """Packed, and empty for a global that other modules cannot see."""
    mentions: Records
    members: Records
    wanted: bytes
    """Packed by edge ID: what a value must be to take the edge, as `conditions.py` writes it."""
    implied: Records = field(default_factory=lambda: np.zeros(0, IMPLIED))
    # The rest is for the search.
    comparisons: Records = field(default_factory=lambda: np.zeros(0, COMPARISON))
    case_values: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """By edge ID: the value that makes a switch take it."""
    token_bytes: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    token_ends: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    token_uses: Records = field(default_factory=lambda: np.zeros(0, TOKEN_USE))
    domain_sizes: NDArray[np.int64] = field(default_factory=lambda: np.zeros(len(Domain), np.int64))
    """How many counters each `Domain` has."""

    def with_domains(self, sizes: dict[Domain, int]) -> EdgeTable:
        return replace(self, domain_sizes=np.array([sizes.get(each, 0) for each in Domain]))

    @cached_property
    def tokens(self) -> list[bytes]:
        return [each.tobytes() for each in np.split(self.token_bytes, self.token_ends)[:-1]]

    @cached_property
    def symbols(self) -> list[str]:
        return unpack_texts(self.names)

    def place(self, edge: int) -> str:
        return f"{self.files[self.edges['file'][edge]]}:{self.edges['line'][edge]}"

    def reached_blocks(self, taken: Mask) -> Mask:
        """The blocks that run when these edges are taken, supposing that every call returns."""
        reached = np.zeros(len(self.blocks), np.bool_)
        reached[self.edges["target"][taken]] = True
        links = np.concatenate([self.flows, self.calls])
        sources, targets = links["source"], links["target"]
        while (followed := reached[sources]).any():
            reached[targets[followed]] = True
            sources, targets = sources[~followed], targets[~followed]
        return reached

    @classmethod
    def join(cls, tables: Sequence[EdgeTable]) -> EdgeTable:
        """One table for several modules, whose IDs follow one another."""
        lengths = {name: [len(getattr(each, name)) for each in tables] for name in _RECORD_ARRAYS}
        lengths |= {
            name: [len(getattr(each, name)) for each in tables] for name in _INDEXES.values()
        }

        def joined(name: str) -> NDArray[Any]:
            return np.concatenate([getattr(table, name) for table in tables])

        def starts(counts: Sequence[int], rows_of: str) -> NDArray[np.int64]:
            return np.repeat(np.cumsum([0, *counts[:-1]]), lengths[rows_of])

        arrays: dict[str, Any] = {name: joined(name) for name in _RECORD_ARRAYS}
        for name, records in arrays.items():
            for column in _INDEXES.keys() & (records.dtype.names or ()):
                records[column] += starts(lengths[_INDEXES[column]], name) * (records[column] >= 0)
        token_starts = starts([len(table.token_bytes) for table in tables], "token_ends")
        arrays |= {
            name: joined(name) for name in ("files", "case_values", "token_bytes", "coverable")
        }
        arrays |= {name: b"".join(getattr(each, name) for each in tables) for name in _TEXT_ARRAYS}
        return cls(
            token_ends=joined("token_ends") + token_starts,
            domain_sizes=np.sum([table.domain_sizes for table in tables], axis=0),
            unpaired_sites=sum(table.unpaired_sites for table in tables),
            **arrays,
        )

    def save(self, path: Path) -> None:
        path.write_bytes(pickle.dumps(self))

    @staticmethod
    def load(path: Path) -> EdgeTable:
        table: EdgeTable = pickle.loads(path.read_bytes())
        return table
