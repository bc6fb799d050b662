"""Learning how a program uses its surroundings, by running it once."""

import os
from dataclasses import replace
from pathlib import Path

from pyfuzz.executor.executor import BatchOptions, Executor
from pyfuzz.executor.launch import Executable
from pyfuzz.executor.options import SOCKET, RunOptions

_INPUT, _MAX_SECONDS = b"\n", 1.0
_OUTPUT_OPTIONS = ("-o", "--out", "--output")


def waits_for_peer(executable: Executable) -> bool:
    asking = replace(executable.options, input_via=SOCKET)
    return _leaves(executable, asking, ".pyfuzz-waited", PYFUZZ_MARKS="1")


def old_outputs(executable: Executable) -> tuple[str, ...]:
    """The user's files that its arguments name, and that it would write without reading them."""
    options, home, found = executable.options, Path(os.path.realpath(executable.home)), []
    words = [word for each in options.arguments for word in each.split("=", 1)]
    for before, word in zip(["", *words], words, strict=False):
        path = os.path.normpath(home / word)
        if word.startswith("/") or not os.path.isfile(path):  # noqa: PTH113 - It may be too long.
            continue
        if _leaves(executable, options, ".pyfuzz-opened", PYFUZZ_MARKS=path):
            continue
        # Many programs write only what a valid input gives, so the usual options count too.
        if before in _OUTPUT_OPTIONS or _leaves(executable, replace(options, hidden=(path,)), word):
            found.append(path)
    return tuple(found)


def _leaves(executable: Executable, options: RunOptions, name: str, **environment: str) -> bool:
    """Whether a run leaves this file in scratch."""
    probe = replace(executable, options=replace(options, mode="fork"), environment=environment)
    with Executor(probe) as executor:
        executor.run(_INPUT, BatchOptions(timeout_seconds=_MAX_SECONDS))
        return (executor.server.scratch / name).exists()
