"""A target's own `--wrap` of a function that the runtime wraps too.

The linker allows one wrapper for each name. So the target's wrapper is renamed, and what it takes
for the real function is the runtime's wrapper.
"""

import re
from collections.abc import Iterable, Sequence

from pyfuzz.compiler.allocators import ALLOCATOR_FUNCTIONS
from pyfuzz.compiler.arguments import linker_words
from pyfuzz.compiler.symbols import SymbolEditor

_WRAP = re.compile(r"(?<![^,])--?wrap[=,]([^,]+)")


def wrap_flags(names: Iterable[str]) -> list[str]:
    return [f"-Wl,--wrap={name}" for name in sorted(names)]


def wrapped_twice(link_flags: Sequence[str], hooked: set[str]) -> set[str]:
    """The allocator's wrappers are weak instead, so that the runtime can tell and use no lists."""
    own = _WRAP.findall(",".join(linker_words(link_flags)))
    return hooked.intersection(own).difference(ALLOCATOR_FUNCTIONS)


def chain_wrappers(inputs: list[str], names: set[str], editor: SymbolEditor) -> list[str]:
    """The target's inputs, changed so that its calls reach its own wrappers first."""
    if not names:
        return inputs
    defined, renamed = editor.defined(inputs), dict[str, str]()
    names = {name for name in names if f"__wrap_{name}" in defined}
    for name in names:
        own = f"own.{name}"
        real = f"__real_{own}" if name in defined else name
        renamed |= {name: own, f"__wrap_{name}": f"__wrap_{own}", f"__real_{name}": real}
    if "main" in names:  # Here the runtime comes first, because it provides the input.
        renamed |= {"__wrap_main": "main", "__real_main": "own.main"}
    return [*editor.rename(inputs, renamed), *wrap_flags(f"own.{n}" for n in names - {"main"})]


def without_wrappers(runtime: list[str], names: set[str], editor: SymbolEditor) -> list[str]:
    """The runtime's objects for a link by pyfuzz-cc, which leaves the target's objects alone."""
    renamed = {f"__wrap_{name}": f"pyfuzz_wrap_{name}" for name in names}
    return editor.rename(runtime, renamed | {n: f"pyfuzz_wrap_{n}" for n in names - {"main"}})
