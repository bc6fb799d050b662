"""Taking a copy of a source with its headers, and laying it out again to compile it."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from pyfuzz.compiler.arguments import (
    IGNORE_LIST_OPTIONS,
    PATH_OPTIONS,
    Argument,
    join_arguments,
    parse_arguments,
)
from pyfuzz.compiler.program import Source, interned
from pyfuzz.compiler.toolchain import Toolchain

_PASSING_FLAG = re.compile(
    r"-[cox]$|-M|-Wp,-M|--?serialize-diagnostics|-save-temps|-ftime-trace|-gsplit-dwarf|-g?z$|--coverage"
    r"|-f(?:profile|coverage|test-coverage|sanitize-coverage|\w+-prefix-map|debug-compilation-dir)"
)
_ABSOLUTE_INCLUDE = re.compile(rb'(#\s*include\s*")(/[^"\n]*)')
_OTHER_USES = re.compile(rb'(?:#embed|__has_include\s*\()\s*"([^"\n\0]{1,200})"')
_INCBIN = re.compile(rb'(\.incbin\s*\\")([^"\\\n\0]{1,400})')
_INCLUDE = re.compile(rb'#\s*include\s*["<]([^">\n\0]{1,200})')
_TESTS_BUILD = re.compile(rb"_sanitizer\s*\)|__SANITIZE_|__OPTIMIZE__|__NO_INLINE__")
_FOLDER_OPTIONS = ("-I", "-iquote", "-isystem")
_MAKE_WORD = re.compile(r"(?:\\[ #]|\S)+")
_MAKE_ESCAPE = re.compile(r"\\([ #])|\$(\$)")


def lasting_flags(arguments: Iterable[Argument]) -> list[str]:
    """Keep the flags that affect a source's meaning, and drop those that only control outputs."""
    kept = (n for n in arguments if n.for_compiler and not _PASSING_FLAG.match(n.option))
    words = "\0".join(join_arguments(kept)).replace("-Xclang\0-include\0-Xclang\0", "-include\0")
    return words.split("\0") if words else []


def read_dependencies(rule: bytes) -> list[str]:
    """The prerequisites in clang's `-M` output."""
    prerequisites = os.fsdecode(rule).replace("\\\n", " ").partition("\n")[0].partition(": ")[2]
    return [_MAKE_ESCAPE.sub(r"\1\2", word) for word in _MAKE_WORD.findall(prerequisites)]


def take_snapshot(
    name: str,
    directory: Path,
    language: str,
    flags: list[str],
    headers: Iterable[str],
    toolchain: Toolchain,
) -> Source:
    ignore_lists = [n.partition("=")[2] for n in flags if n.startswith(IGNORE_LIST_OPTIONS)]
    files, system = {name: (directory / name).read_bytes()}, []
    for path in (*headers, *ignore_lists):
        if path.startswith("/") and toolchain.is_system_file(os.path.normpath(path)):
            status = os.stat(path)  # noqa: PTH116 - There are thousands.
            system.append((path, status.st_size, status.st_mtime_ns))
        else:
            files[path] = interned((directory / path).read_bytes())
    _add_unlisted(files, directory, flags, toolchain)
    if all(path.startswith("/") for path in files):
        directory = Path("/")  # The cache key is then the same in any working directory.
    return Source(
        name, str(directory), language, flags, files, sha256(ascii(system).encode()).hexdigest()
    )


def _add_unlisted(
    files: dict[str, bytes], directory: Path, flags: list[str], toolchain: Toolchain
) -> None:
    """clang lists neither embedded data, nor the headers that only another build includes."""
    folders = [value or "" for option, value in parse_arguments(flags) if option in _FOLDER_OPTIONS]
    patterns = [_OTHER_USES, *[_INCLUDE] * any(map(_TESTS_BUILD.search, files.values()))]
    for user in (waiting := list(files)):
        beside, text = [str(Path(user).parent), *folders], files[user]
        mentions = [(name, beside) for pattern in patterns for name in pattern.findall(text)]
        mentions += [(name, ["", *folders]) for _, name in _INCBIN.findall(text)]
        for name, places in mentions:
            paths = (str(Path(place, os.fsdecode(name))) for place in places)
            path = next((each for each in paths if (directory / each).is_file()), None)
            if path and path not in files and not toolchain.is_system_file(path):
                files[path] = (directory / path).read_bytes()
                waiting.append(path)


def lay_out(source: Source, root: Path) -> tuple[Path, list[str]]:
    """Write the files below `root` as if it were `/`.

    Returns the directory to compile in, and the arguments that name the source and its flags.
    """
    directory = root / _contained(source.directory)
    directory.mkdir(parents=True, exist_ok=True)
    written: dict[bytes, Path] = {}

    def relocate_include(line: re.Match[bytes]) -> bytes:
        return line[1] + bytes(root) * (os.fsdecode(line[2]) in source.files) + line[2]

    def relocate_data(line: re.Match[bytes]) -> bytes:
        """The assembler reads it only when the whole program is compiled, long after this."""
        from pyfuzz.cache import cached, digest  # pyfuzz-cc loads this module, and never lays out.

        ending = str(Path("/", os.fsdecode(line[2])))
        found = (n for path, n in source.files.items() if f"/{path}".endswith(ending))
        if (data := next(found, None)) is None:
            return line.group()
        copy = cached(digest(data), lambda entry: (entry / "data").write_bytes(data)) / "data"
        return line[1] + bytes(copy)

    # `a/../b` needs `a` to exist.
    folders = {name.rpartition("/")[0] for name in source.files}
    spelled = (Path(source.directory, each) for each in folders)
    for folder in {_contained(str(n)) for each in spelled for n in (each, *each.parents)}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name, content in source.files.items():
        path = root / _contained(str(Path(source.directory, name)))
        if path.exists():
            continue
        if content in written and b"pragma once" in content:
            path.hardlink_to(written[content])  # One header under two names is included once.
        else:
            written[content] = path
            if _has_paths(content):
                content = _INCBIN.sub(
                    relocate_data, _ABSOLUTE_INCLUDE.sub(relocate_include, content)
                )
            path.write_bytes(content)

    words, fallbacks = [], [str(Path(source.directory, source.name).parent)]
    for argument in parse_arguments(source.flags):
        words += _relocate(argument, source, root).words
        if argument.option in _FOLDER_OPTIONS:
            fallbacks.append(str(Path(source.directory, argument.value or "")))
    # Another build's macros may select a header that the snapshot did not need.
    words += [word for fallback in fallbacks for word in ("-idirafter", fallback)]
    if source.directory == "/":  # Only `#line` can then give a relative name, as bison's does.
        words.append(f"-fdebug-compilation-dir={Path(source.path).parent}")
    name = f"{root}{source.name}" if source.name.startswith("/") else source.name
    return directory, [*words, f"-ffile-prefix-map={root}/=/", "-x", source.language, name]


@lru_cache(1 << 14)
def _has_paths(text: bytes) -> bool:
    return bool(_ABSOLUTE_INCLUDE.search(text) or _INCBIN.search(text))


def _contained(path: str) -> str:
    """An absolute path as a relative one that cannot climb out."""
    return os.path.normpath("/" + path).lstrip("/")


def _relocate(argument: Argument, source: Source, root: Path) -> Argument:
    option, value = argument
    if option.startswith(IGNORE_LIST_OPTIONS):
        return Argument(option.replace("=/", f"={root}/", 1))
    if option in PATH_OPTIONS and value:
        path = _contained(str(Path(source.directory, value)))
        if value.startswith("/") and (root / path).exists():
            return Argument(option, f"{root}/{path}")
    return argument
