"""Finding and running external programs."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from rich.console import Console

Command = Sequence[str | Path]

_LINES_OF_OUTPUT_IN_ERRORS = 20


class BenchmarkError(Exception):
    """A failure whose message tells the user all there is to know."""


def announce(message: str) -> None:
    """Report progress on standard error, which leaves standard output to the results."""
    Console(stderr=True).print(message, style="dim", markup=False, highlight=False, soft_wrap=True)


def missing(what: str, packages: str) -> BenchmarkError:
    return BenchmarkError(f"{what} is missing. Install it with: sudo apt install {packages}")


def require(program: str, package: str) -> Path:
    """The path of `program`, which Debian ships in `package`."""
    path = shutil.which(program)
    if path is None:
        raise missing(program, package)
    return Path(path)


def failure(command: Command, status: int, output: str) -> BenchmarkError:
    ending = "\n".join(output.splitlines()[-_LINES_OF_OUTPUT_IN_ERRORS:])
    return BenchmarkError(f"{shlex.join(map(str, command))}\nended with status {status}:\n{ending}")


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    statuses: Collection[int] = (0,),
) -> str:
    """Run `command` with `env` added to the environment, and return its standard output."""
    process = attempt(command, cwd=cwd, env=env)
    if process.returncode not in statuses:
        raise failure(command, process.returncode, process.stdout + process.stderr)
    return process.stdout


def attempt(
    command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Like `run`, for a command that may well fail."""
    return subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
