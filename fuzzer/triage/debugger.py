"""Opening an input in gdb."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from pyfuzz.compiler.builds import SANITIZED
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.options import INPUT_PLACEHOLDER
from pyfuzz.runtime import HARNESS
from pyfuzz.target import Target


def debug(target: Target, earlier: list[Path], path: Path) -> int:
    """Run the sanitized build until its first fault, in a scratch directory."""
    if not shutil.which("gdb"):
        raise PyfuzzError("gdb is not installed. To install it: sudo apt-get install gdb")
    with tempfile.TemporaryDirectory(prefix="pyfuzz-") as scratch:
        copy = str(shutil.copyfile(path, Path(scratch, "input")))  # The target may change it.
        arguments = [each.replace(INPUT_PLACEHOLDER, copy) for each in target.options.arguments]
        if HARNESS in target.build(SANITIZED).interface:
            arguments += [*(str(each.absolute()) for each in earlier), copy]
        commands = [
            "set breakpoint pending on",
            *["break __ubsan_on_report"] * ("undefined" in target.spec.sanitizers),
            f"run {shlex.join(arguments)} < {shlex.quote(copy)}",
            "backtrace",
        ]
        # The leak check cannot work under a debugger.
        options = os.getenv("ASAN_OPTIONS", "") + ":abort_on_error=1:detect_leaks=0"
        previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for gdb.
        try:
            return subprocess.call(
                [
                    "gdb",
                    "-q",
                    *(f"--eval-command={each}" for each in commands),
                    target.build(SANITIZED).binary,
                ],
                cwd=scratch,
                env=os.environ | {"ASAN_OPTIONS": options},
            )
        finally:
            signal.signal(signal.SIGINT, previous)
