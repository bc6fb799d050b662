"""Replacing a precompiled header with its text.

It suits only the flags that it was made with, and clang does not list the headers inside it.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyfuzz.compiler.arguments import Argument
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError

_SUFFIXES = (".pch", ".gch")
_ENTERED_FILE = re.compile(rb'^# 1 "([^<].*)" 1', re.MULTILINE)


def without_precompiled_headers(
    arguments: Iterable[Argument], directory: Path, toolchain: Toolchain
) -> Iterator[Argument]:
    given = list(arguments)
    remaining = iter(given)
    for argument in remaining:
        option, value = argument
        if argument == Argument("-Xclang", "-include-pch"):
            precompiled = next(remaining, argument).value or ""
            if ("-Xclang", "-include") not in given:  # CMake also passes the plain header.
                yield from _include(_header_of(directory / precompiled, toolchain))
        elif option == "-include-pch":
            yield from _include(_header_of(directory / (value or ""), toolchain))
        elif option == "-include" and any((directory / f"{value}{n}").exists() for n in _SUFFIXES):
            yield from _include(value or "")
        else:
            yield argument


def _include(header: str) -> list[Argument]:
    """Given a plain `-include`, clang's driver would choose the precompiled file again."""
    return [Argument("-Xclang", "-include"), Argument("-Xclang", header)]


def _header_of(precompiled: Path, toolchain: Toolchain) -> str:
    """When it only preprocesses, clang reads the original header instead."""
    command = [str(toolchain.clang), "-cc1", "-E", "-include-pch", str(precompiled), os.devnull]
    listing = subprocess.run(command, capture_output=True, check=False).stdout
    candidates = [*map(os.fsdecode, _ENTERED_FILE.findall(listing)[:1])]
    if precompiled.suffix in _SUFFIXES:
        candidates += [str(precompiled.with_suffix(each)) for each in ("", ".h", ".hpp")]
    if header := next(filter(os.path.isfile, candidates), None):
        return header
    raise PyfuzzError(
        f"Cannot find the header behind -include-pch {precompiled}, and each of pyfuzz's builds "
        "needs its text. Pass -include HEADER instead."
    )
