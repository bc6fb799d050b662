"""The file that gives a program and its shared libraries one map between them."""

import os
from collections.abc import Sequence

from pyfuzz.passes.features import domain_alignment
from pyfuzz.passes.processor import PAGE_BYTES
from pyfuzz.passes.table import Domain, EdgeTable, MapSymbols


def map_assembly(modules: Sequence[tuple[MapSymbols, EdgeTable]], counter_bytes: int) -> str:
    """Each domain's counters for all modules in turn, as in `FeatureMap`, and then their flags.

    Counters and flags each fill whole pages, over which the runtime maps shared memory.
    """
    text = f".bss\n.balign {PAGE_BYTES}\n{_label('__pyfuzz_counters')}"
    for domain in Domain:
        text += f".balign {domain_alignment(counter_bytes)}\n"
        for symbols, table in modules:
            text += _label(symbols.counters(domain), counter_bytes * table.domain_sizes[domain])
    flags = "".join(_label(symbols.flags, len(table.comparisons)) for symbols, table in modules)
    page = f".zero 1\n.balign {PAGE_BYTES}\n"
    return f"{text}{page}{_label('__pyfuzz_flags')}{flags}{page}"


def libraries_assembly(builds: Sequence[tuple[str, str]]) -> str:
    """For runtime/dlopened_libraries.c: each library's original path, and its build's."""
    text = b"".join(os.fsencode(path) + b"\0" for pair in builds for path in pair) + b"\0"
    return (
        f".section .rodata\n{_label('__pyfuzz_libraries')}.byte {','.join(map(str, text))}\n"
        '.section .note.GNU-stack, "", @progbits\n'
    )


def _label(name: str, size: int = 0) -> str:
    return f".globl {name}\n.type {name}, @object\n{name}:\n.zero {size}\n"
