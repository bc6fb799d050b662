"""Opening an input in gdb."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from pyfuzz.compiler.builds import MEMORY, SANITIZED, BuildKind
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.options import INPUT_PLACEHOLDER
from pyfuzz.runtime import HARNESS
from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.target import Target
from pyfuzz.triage.reproducer import Case, Reproducer


def build_to_debug(target: Target, earlier: list[Path], path: Path) -> BuildKind:
    """The build that shows the input's bug, made and ready."""
    if MEMORY not in target.sanitized_builds():
        return SANITIZED
    case = Case(path.read_bytes(), [each.read_bytes() for each in earlier])
    with closing(Reproducer(target)) as reproducer:
        kinds = [fault.kind for fault in reproducer.examine(case).faults]
    return MEMORY if UNINITIALIZED in kinds else SANITIZED


def debug(target: Target, kind: BuildKind, earlier: list[Path], path: Path) -> int:
    """Run a sanitized build until its first fault, in a scratch directory."""
    if not shutil.which("gdb"):
        raise PyfuzzError("gdb is not installed. To install it: sudo apt-get install gdb")
    with tempfile.TemporaryDirectory(prefix="pyfuzz-") as scratch:
        copy = str(shutil.copyfile(path, Path(scratch, "input")))  # The target may change it.
        arguments = [each.replace(INPUT_PLACEHOLDER, copy) for each in target.options.arguments]
        if HARNESS in target.build(kind).interface:
            arguments += [*(str(each.absolute()) for each in earlier), copy]
        commands = [
            "set breakpoint pending on",
            *["break __ubsan_on_report"] * ("undefined" in target.spec.sanitizers),
            f"run {shlex.join(arguments)} < {shlex.quote(copy)}",
            "backtrace",
        ]
        # The leak check cannot work under a debugger.
        variable = "MSAN_OPTIONS" if kind == MEMORY else "ASAN_OPTIONS"
        options = os.getenv(variable, "") + ":abort_on_error=1:detect_leaks=0"
        previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for gdb.
        try:
            return subprocess.call(
                [
                    "gdb",
                    "-q",
                    *(f"--eval-command={each}" for each in commands),
                    target.build(kind).binary,
                ],
                cwd=scratch,
                env=os.environ | {variable: options},
            )
        finally:
            signal.signal(signal.SIGINT, previous)
