"""Opening an input in gdb."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pyfuzz.compiler.builds import MEMORY, SANITIZED
from pyfuzz.corpus.cases import Case
from pyfuzz.corpus.inputs import read_input
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.launch import Launch
from pyfuzz.executor.options import ARGUMENT, INPUT_PLACEHOLDER, VARIABLE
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
        executable = self._target.executable(self._kind)
        launch = Launch(replace(executable, environment={}))
        shutil.copyfile(self._path, launch.input_path)
        commands = [f"--eval-command={each}" for each in self._commands(launch)]
        previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for gdb.
        try:
            return subprocess.call(["gdb", "-q", *commands, executable.path], cwd=launch.scratch)
        finally:
            signal.signal(signal.SIGINT, previous)
            shutil.rmtree(launch.scratch, ignore_errors=True)

    def _commands(self, launch: Launch) -> Iterator[str]:
        """The target's words go through a script, since gdb's commands cannot hold every byte."""
        fault, (name, *arguments), environment = self._fault, launch.command, launch.environment
        text = os.fsdecode(launch.input_path.read_bytes().partition(b"\0")[0])
        if HARNESS in self._target.build(self._kind).interface:
            arguments += [*(str(n.absolute()) for n in self._earlier), str(launch.input_path)]
        elif launch.via == ARGUMENT:
            arguments = [each.replace(INPUT_PLACEHOLDER, text, 1) for each in arguments]
        elif launch.via == VARIABLE:
            environment[launch.name] = text
        # The leak check cannot work under a debugger.
        variable = "MSAN_OPTIONS" if self._kind == MEMORY else "ASAN_OPTIONS"
        environment[variable] = os.getenv(variable, "") + ":abort_on_error=1:detect_leaks=0"
        settings = shlex.join(f"{key}={value}" for key, value in environment.items())
        script = f'export {settings}\nexec -a {shlex.quote(name)} "$1" {shlex.join(arguments)}\n'
        (launch.scratch / ".pyfuzz-start").write_bytes(os.fsencode(script))
        yield "set exec-wrapper bash .pyfuzz-start"
        yield "set breakpoint pending on"
        place = f"'{fault.frames[0].file}':{fault.frames[0].line}" if fault and fault.frames else ""
        if fault and fault.detector is Detector.UNDEFINED_BEHAVIOUR:
            yield "break __ubsan_on_report"
        elif place and fault and fault.kind in (LEAK, TIMEOUT, OVERWRITES_INPUT):
            yield f"break {place}"  # Nothing would stop there by itself.
        yield f"run < {shlex.quote(str(launch.input_path))}"
        yield "backtrace 30"
        if place:
            yield f"frame function {place}"
