"""Which headers a source includes. Asking clang takes as long as all else in a cached start.

So the answer is remembered, for as long as nothing has changed that could alter it: the files
themselves, and each directory in which a new file would be found before one of them.
"""

import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from pyfuzz.cache import digest, empty_entry, sources_digest
from pyfuzz.compiler.arguments import PATH_OPTIONS, parse_arguments
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.corpus.store import write_atomically

_PLAIN_FLAG = re.compile(r"-(?:[DUOgm]|W(?!p,)|f(?!module)|std=|pthread$)")
_PROBE = re.compile(
    rb"""(?:# *(?:ifn?def|define) +|defined[ (]*)__has_include"""
    rb"""|__has_include *\( *[<"]([^>"]+)[>"]|(__has_(?:include|embed))"""
)
"""Only a mention, a test for the file in the first group, or a test for who knows what."""
_SEARCH_VARIABLES = {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "OBJC_INCLUDE_PATH"}
_SETTLING_NANOSECONDS = 2 * 10**9
"""Some file systems' clocks are this coarse, and would not show a second change."""


def list_headers(
    name: str, directory: Path, flags: list[str], toolchain: Toolchain, ask: Callable[[], list[str]]
) -> list[str]:
    arguments = list(parse_arguments(flags))
    is_plain = all(option in PATH_OPTIONS or _PLAIN_FLAG.match(option) for option, _ in arguments)
    if not is_plain or not _SEARCH_VARIABLES.isdisjoint(os.environ):
        return ask()
    paths = [value or "" for option, value in arguments if option in PATH_OPTIONS]
    if all(path.startswith("/") for path in (name, *paths)):
        directory = Path("/")  # The answer is the same from any working directory.
    key = digest(name, directory, flags, toolchain.identity, sources_digest("compiler"))
    memo = empty_entry(key) / "memo"
    if memo.exists():
        headers, watched, stamps = json.loads(memo.read_bytes())
        if stamps == _stamps(watched):
            return list(headers)

    asked_at, headers = time.time_ns(), ask()
    own = [directory / each for each in headers if not toolchain.is_system_file(each)]
    searched = map(directory.joinpath, paths)
    roots = {*searched, *(each.parent for each in own), Path("/usr/local/include")}
    if any(option in ("-include", "-imacros") for option, _ in arguments):
        roots.add(directory)
    # clang does not tell which files it has looked for in vain.
    texts = [os.fsencode(" ".join(flags)), *map(Path.read_bytes, own)]
    probes = {each for text in texts if b"__has_" in text for each in _PROBE.findall(text)}
    probed = {os.fsdecode(name) for name, _ in probes if name}
    watched = sorted(map(str, _watched([directory / each for each in headers], roots, probed)))
    stamps = _stamps(watched)
    has_settled = all(not each or each[0] < asked_at - _SETTLING_NANOSECONDS for each in stamps)
    if has_settled and not any(is_unknown for _, is_unknown in probes):
        draft = memo.with_name(f"draft-{os.getpid()}")
        write_atomically(memo, json.dumps([headers, watched, stamps]).encode(), draft)
    return headers


def _watched(headers: list[Path], roots: set[Path], probed: set[str]) -> set[Path]:
    """`a/b/c.h` may have been included as `c.h` or as `b/c.h`, and so on."""
    folders = {each.parent for each in headers}
    spellings = {each.parts[start:] for each in folders for start in range(1, len(each.parts) + 1)}
    return {
        *headers,
        *folders,
        *(root.joinpath(*each) for root in roots for each in spellings),
        *(root / each for root in {*roots, *folders, Path("/usr/include")} for each in probed),
    }


def _stamps(paths: list[str]) -> list[list[int]]:
    stamps = []
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 - There are thousands.
            stamps.append([status.st_ctime_ns, status.st_ino, status.st_size])
        except OSError:
            stamps.append([])
    return stamps
