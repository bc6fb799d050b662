"""Applying --include and --exclude, which choose the functions that get counters."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from pyfuzz.passes.ir import Module
from pyfuzz.passes.positions import Positions


def select_functions(
    module: Module, names: Sequence[str], include: Sequence[str], exclude: Sequence[str]
) -> None:
    """`names` are the functions' demangled names, in the module's order."""
    positions = Positions(module)
    for function, name in zip(module.functions, names, strict=True):
        file = positions.of(function.debug_id).file
        included = not include or any(_matches(each, name, file) for each in include)
        if not included or any(_matches(each, name, file) for each in exclude):
            module.uncounted.add(function)


def _matches(pattern: str, name: str, file: str) -> bool:
    """A pattern can name a function, with or without its scope, or any run of a path's parts."""
    bare = name.replace("(anonymous namespace)", "").partition("(")[0]
    path = pattern.removeprefix("./").strip("/")
    by_name = (pattern, f"*::{pattern}", f"* {pattern}", f"*[: ]{pattern}<*")
    return (
        pattern == name
        or any(fnmatchcase(bare, each) for each in by_name)
        or fnmatchcase(f"{file}/", f"*/{path}/*")
    )
