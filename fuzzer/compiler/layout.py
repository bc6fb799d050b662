"""The file that gives a program and its shared libraries one map between them."""

import os
from collections.abc import Sequence

from pyfuzz.passes.table import EdgeTable, MapSymbols

_PAGE_BYTES = 4096


def map_assembly(modules: Sequence[tuple[MapSymbols, EdgeTable]], counter_bytes: int) -> str:
    """Every module's edges, and then every module's line probes, as `EdgeTable.join` has them.

    The map fills whole pages, over which the runtime maps shared memory.
    """
    spans = [(symbols.edges, len(table.edges)) for symbols, table in modules]
    spans += [(symbols.lines, len(table.lines)) for symbols, table in modules]
    count = sum(length for _, length in spans)
    return "".join(
        [
            f".bss\n.balign {_PAGE_BYTES}\n{_label('__pyfuzz_counters')}",
            *(f"{_label(name)}.zero {length * counter_bytes}\n" for name, length in spans),
            f".zero 1\n.balign {_PAGE_BYTES}\n.section .rodata\n.balign 4\n",
            f"{_label('__pyfuzz_counter_count')}.long {count}\n",
            f"{_label('__pyfuzz_counter_bytes')}.long {counter_bytes}\n",
        ]
    )


def libraries_assembly(builds: Sequence[tuple[str, str]]) -> str:
    """For runtime/plugins.c: each library's original path, and its build's."""
    text = b"".join(os.fsencode(path) + b"\0" for pair in builds for path in pair) + b"\0"
    return (
        f".section .rodata\n{_label('__pyfuzz_libraries')}.byte {','.join(map(str, text))}\n"
        '.section .note.GNU-stack, "", @progbits\n'
    )


def _label(name: str) -> str:
    return f".globl {name}\n.type {name}, @object\n{name}:\n"
