"""Reading a compiler's command line."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pyfuzz.errors import PyfuzzError
from pyfuzz.passes.processors import PROCESSOR

PATH_OPTIONS = ("-I", "-iquote", "-isystem", "-idirafter", "-include", "-imacros")
IGNORE_LIST_OPTIONS = ("-fsanitize-ignorelist=", "-fsanitize-blacklist=")

_JOINED_OR_SEPARATE = (*PATH_OPTIONS, "-D", "-U", "-L", "-l", "-x", "-o", "-MF", "-MT", "-MQ")
_SEPARATE = frozenset(
    {"-Xclang", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-mllvm", "-target", "--param"}
    | {"-isysroot", "--sysroot", "-include-pch", "-u", "-z", "-T", "-e", "-B", "-MJ", "-rpath"}
    | {"--serialize-diagnostics", "-serialize-diagnostics", "-resource-dir", "-ivfsoverlay"}
    | {"-iprefix", "-iwithprefix", "-iwithprefixbefore", "-iwithsysroot", "-cxx-isystem"}
    | {"-Xanalyzer", "--config"}
)
_LINK_ONLY = frozenset(
    {"-L", "-l", "-Xlinker", "-u", "-z", "-T", "-e", "-rpath", "-rdynamic", "-shared", "-s"}
    | {"-static", "-static-pie", "-static-libgcc", "-static-libstdc++", "-pie", "-no-pie"}
    | {"-nostdlib", "-nostartfiles", "-nodefaultlibs", "-r"}
)
_ALSO_LINK = ("-pthread", "-stdlib=", "-fopenmp", "--sysroot", "--gcc-toolchain")
_OTHER_PLATFORM = re.compile(
    rf"-m(?:16|x?32)|--?target[= ](?!{PROCESSOR.machine}(?:-\w+)?-linux(?:-gnu)?$).*"
)
_MAX_RESPONSE_DEPTH = 20

LANGUAGES = {
    ".c": "c",
    ".i": "cpp-output",
    ".ii": "c++-cpp-output",
    ".m": "objective-c",
    ".mm": "objective-c++",
    ".ll": "ir",
    ".bc": "ir",
    ".h": "c-header",
    ".hpp": "c++-header",
    ".s": "assembler",
    ".S": "assembler-with-cpp",
    ".sx": "assembler-with-cpp",
} | dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".CPP"), "c++")


class Argument(NamedTuple):
    """An option with its value, if it takes one. A file has an empty option."""

    option: str
    value: str | None = None

    @property
    def words(self) -> list[str]:
        return [word for word in self if word]

    @property
    def for_compiler(self) -> bool:
        is_link_only = self.option in _LINK_ONLY or self.option.startswith(("-Wl,", "-fuse-ld="))
        return bool(self.option) and not is_link_only

    @property
    def for_linker(self) -> bool:
        return not self.for_compiler or self.option.startswith(_ALSO_LINK)


def parse_arguments(words: Iterable[str]) -> Iterator[Argument]:
    remaining = iter(words)
    for word in remaining:
        if word == "-" or not word.startswith("-"):
            yield Argument("", word)
        elif word.startswith("--output="):
            yield Argument("-o", word.removeprefix("--output="))
        elif word in _SEPARATE or word in _JOINED_OR_SEPARATE:
            yield Argument(word, next(remaining, ""))
        elif word.startswith(_JOINED_OR_SEPARATE):
            option = next(each for each in _JOINED_OR_SEPARATE if word.startswith(each))
            yield Argument(option, word.removeprefix(option))
        else:
            yield Argument(word)


def expand_response_files(words: Iterable[str], directory: Path, depth: int = 0) -> Iterator[str]:
    for word in words:
        if not (word.startswith("@") and (path := directory / word[1:]).is_file()):
            yield word
            continue
        try:
            if depth == _MAX_RESPONSE_DEPTH:
                raise ValueError("It includes itself")
            inside = shlex.split(os.fsdecode(path.read_bytes()))
        except (ValueError, OSError) as error:
            raise PyfuzzError(f"Cannot read {word}: {error}. Check that file.") from error
        yield from expand_response_files(inside, directory, depth + 1)


def linker_words(words: Iterable[str]) -> Iterator[str]:
    """What `-Wl,` and `-Xlinker` pass on."""
    for option, value in parse_arguments(words):
        if option == "-Xlinker":
            yield value or ""
        elif option.startswith("-Wl,"):
            yield from option.split(",")[1:]


def refuse_other_platforms(words: Iterable[str]) -> None:
    for argument in parse_arguments(words):
        if _OTHER_PLATFORM.fullmatch(flag := " ".join(argument.words)):
            raise PyfuzzError(
                f"pyfuzz builds only for {PROCESSOR.machine} Linux with glibc here, so it cannot "
                f"honour {flag}. Build the target without that flag."
            )


def join_arguments(arguments: Iterable[Argument]) -> list[str]:
    return [word for argument in arguments for word in argument.words]
