"""Opening an input in gdb."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from pyfuzz.compiler.builds import MEMORY, SANITIZED
from pyfuzz.corpus.cases import Case
from pyfuzz.corpus.inputs import read_input
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.options import INPUT_PLACEHOLDER
from pyfuzz.runtime import HARNESS
from pyfuzz.target import Target
from pyfuzz.triage.fault import LEAK, OVERWRITES_INPUT, TIMEOUT, Detector
from pyfuzz.triage.reproducer import Reproducer


class Debugging:
    def __init__(self, target: Target, paths: Sequence[Path]) -> None:
        """The last input fails, after the others. This makes the build that shows its bug."""
        if not shutil.which("gdb"):
            raise PyfuzzError("gdb is not installed. To install it: sudo apt-get install gdb")
        self._target, (*self._earlier, self._path) = target, paths
        *earlier, data = map(read_input, paths)
        target.sanitized_builds()
        with closing(Reproducer(target)) as reproducer:
            faults = reproducer.examine(Case(data, earlier)).faults
            self._fault = min(faults, key=lambda each: each.severity, default=None)
            self._kind = reproducer.build_for(self._fault) if self._fault else SANITIZED

    def run(self) -> int:
        """Run until the gravest fault, in a scratch directory, and select the user's own frame."""
        with tempfile.TemporaryDirectory(prefix="pyfuzz-") as scratch:
            copy = shutil.copyfile(self._path, Path(scratch, "input"))  # The target may change it.
            commands = [f"--eval-command={each}" for each in self._commands(str(copy))]
            # The leak check cannot work under a debugger.
            variable = "MSAN_OPTIONS" if self._kind == MEMORY else "ASAN_OPTIONS"
            options = os.getenv(variable, "") + ":abort_on_error=1:detect_leaks=0"
            previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for gdb.
            try:
                command = ["gdb", "-q", *commands, str(self._target.build(self._kind).binary)]
                return subprocess.call(command, cwd=scratch, env=os.environ | {variable: options})
            finally:
                signal.signal(signal.SIGINT, previous)

    def _commands(self, copy: str) -> Iterator[str]:
        target, fault = self._target, self._fault
        arguments = [each.replace(INPUT_PLACEHOLDER, copy) for each in target.options.arguments]
        if HARNESS in target.build(self._kind).interface:
            arguments += [*(str(each.absolute()) for each in self._earlier), copy]
        yield "set breakpoint pending on"
        place = f"'{fault.frames[0].file}':{fault.frames[0].line}" if fault and fault.frames else ""
        if fault and fault.detector is Detector.UNDEFINED_BEHAVIOUR:
            yield "break __ubsan_on_report"
        elif place and fault and fault.kind in (LEAK, TIMEOUT, OVERWRITES_INPUT):
            yield f"break {place}"  # Nothing would stop there by itself.
        yield f"run {shlex.join(arguments)} < {shlex.quote(copy)}"
        yield "backtrace 30"
        if place:
            yield f"frame function {place}"
