"""The file that gives a program and its shared libraries one map between them."""

import os
from collections.abc import Sequence

from pyfuzz.passes.processor import PAGE_BYTES
from pyfuzz.passes.table import SCAN_BYTES, EdgeTable, MapSymbols


def map_assembly(modules: Sequence[tuple[MapSymbols, EdgeTable]], counter_bytes: int) -> str:
    """All modules' edges, then their other counters, then their flags, as in `EdgeTable.join`.

    Counters and flags each fill whole pages, over which the runtime maps shared memory.
    """
    edges = [(symbols.edges, counter_bytes * table.edge_counters) for symbols, table in modules]
    extras = [
        (symbols.extras, counter_bytes * len(table.lines) + int(table.table_features))
        for symbols, table in modules
    ]
    flags = [(symbols.flags, len(table.comparisons)) for symbols, table in modules]
    page = f".zero 1\n.balign {PAGE_BYTES}\n"
    return "".join(
        [
            f".bss\n.balign {PAGE_BYTES}\n{_label('__pyfuzz_counters')}{_spans(edges)}",
            f".balign {SCAN_BYTES}\n" * (counter_bytes == 1),
            f"{_spans(extras)}{page}{_label('__pyfuzz_flags')}{_spans(flags)}{page}",
        ]
    )


def _spans(spans: list[tuple[str, int]]) -> str:
    return "".join(f"{_label(name)}.zero {size}\n" for name, size in spans)


def libraries_assembly(builds: Sequence[tuple[str, str]]) -> str:
    """For runtime/dlopened_libraries.c: each library's original path, and its build's."""
    text = b"".join(os.fsencode(path) + b"\0" for pair in builds for path in pair) + b"\0"
    return (
        f".section .rodata\n{_label('__pyfuzz_libraries')}.byte {','.join(map(str, text))}\n"
        '.section .note.GNU-stack, "", @progbits\n'
    )


def _label(name: str) -> str:
    return f".globl {name}\n.type {name}, @object\n{name}:\n"
