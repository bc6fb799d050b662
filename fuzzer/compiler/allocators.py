"""Keeping libraries such as tcmalloc from replacing the allocator that checks the heap."""

import re
from collections.abc import Sequence
from pathlib import Path

from pyfuzz.compiler.arguments import join_arguments, parse_arguments
from pyfuzz.compiler.symbols import SymbolEditor

ALLOCATOR_FUNCTIONS = (
    *("malloc", "calloc", "realloc", "reallocarray", "free", "malloc_usable_size"),
    *("memalign", "posix_memalign", "aligned_alloc", "valloc", "pvalloc", "strdup", "strndup"),
)
_LIBRARY = re.compile(
    r"(?::?lib)?(?:tc|mi|je)malloc(?:[-_](?:minimal|debug|secure|pic))*(?:\.[aso.\d]+)?"
)
_PREFIXES = ("tc_", "mi_", "je_")
_STANDARD_NAMES = {prefix + name: name for prefix in _PREFIXES for name in ALLOCATOR_FUNCTIONS}
_STANDARD_NAMES |= dict.fromkeys(("mi_usable_size", "tc_malloc_size"), "malloc_usable_size")
_HANDLES_NO_BLOCK = re.compile(r"\w\w_(?:version|option_\w+|stats_\w+|collect|process_info)")


def is_allocator(library: str) -> bool:
    """`library` is a path, or the value of `-l`."""
    return bool(_LIBRARY.fullmatch(Path(library).name))


def split_allocators(link_flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """The other flags, and those that link the allocators after the standard libraries.

    In that place an allocator supplies only the functions that are its own.
    """
    arguments = list(parse_arguments(link_flags))
    allocators = [n for n in arguments if n.option in ("", "-l") and is_allocator(n.value or "")]
    if not allocators:
        return list(link_flags), []
    standard = ["-lc++", "-lc++abi"] if "-stdlib=libc++" in link_flags else ["-lstdc++"]
    others = join_arguments(each for each in arguments if each not in allocators)
    return others, [*standard, "-lc", *join_arguments(allocators)]


def with_standard_names(inputs: list[str], editor: SymbolEditor) -> list[str]:
    """Turn `mi_malloc` into `malloc` and so on, unless a block may come from another function."""
    used = {name for name in editor.imported(inputs) if name.startswith(_PREFIXES)}
    if not all(map(_HANDLES_NO_BLOCK.fullmatch, used - _STANDARD_NAMES.keys())):
        return inputs
    return editor.rename(inputs, {n: _STANDARD_NAMES[n] for n in used & _STANDARD_NAMES.keys()})
