"""The life of a target's fork-server process."""

import fcntl
import os
import shutil
import subprocess
from contextlib import suppress
from itertools import islice

from pyfuzz.corpus.inputs import MAX_INPUT_BYTES
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor import filters
from pyfuzz.executor.channel import Channel
from pyfuzz.executor.confinement import confinement_settings, filter_settings
from pyfuzz.executor.launch import Executable, Launch
from pyfuzz.executor.native import fixed_addresses, lib, punch_hole
from pyfuzz.executor.options import ARGUMENT, SOCKET, STDIN, VARIABLE, RunOptions
from pyfuzz.memory_file import memory_file
from pyfuzz.runtime import AFL_INIT, AFL_LOOP, HARNESS

MAX_OUTPUT_BYTES = 1 << 20
MAX_FILE_BYTES = MAX_INPUT_BYTES
_UNLIMITED = 2**64 - 1
_MAX_SCRATCH_ENTRIES, _ENTRY_BYTES = 2048, 64 << 10
_SHUTDOWN_SECONDS = 5
_ENTRIES = {HARNESS: lib.ENTRY_HARNESS, AFL_LOOP: lib.ENTRY_LOOP, AFL_INIT: lib.ENTRY_DEFERRED}
MODE_NUMBERS = {"persistent": lib.MODE_PERSISTENT, "reset": lib.MODE_RESET, "fork": lib.MODE_FORK}


def _entry(interface: frozenset[str], options: RunOptions) -> int:
    """AFL++'s macros mark a place after which only a file can still change."""
    has_file = options.input_via.partition(":")[0] not in (ARGUMENT, VARIABLE, SOCKET)
    named = (name for name in _ENTRIES if name in interface and (has_file or name == HARNESS))
    return int(next(map(_ENTRIES.__getitem__, named), lib.ENTRY_MAIN))


def resolve_mode(options: RunOptions, interface: frozenset[str]) -> str:
    can_persist = _entry(interface, options) in (lib.ENTRY_HARNESS, lib.ENTRY_LOOP)
    if options.mode == "auto":
        return "persistent" if can_persist else "reset"
    if options.mode == "persistent" and not can_persist:
        raise PyfuzzError(
            "Persistent mode needs LLVMFuzzerTestOneInput or __AFL_LOOP, and the target has "
            "neither. Leave --mode out."
        )
    return options.mode


class Server:
    def __init__(self, executable: Executable, channel: Channel, keep_output: bool) -> None:
        options = executable.options
        launch = Launch(executable)
        self.scratch, self.input_path = launch.scratch, launch.input_path
        confinement = confinement_settings(options, self.scratch)
        ruleset = [confinement["ruleset"]] if confinement["ruleset"] >= 0 else []
        channel.configure(
            engine=os.getpid(),
            input_on_stdin=launch.via == STDIN or not (launch.via or options.has_placeholder),
            input_in_arguments=launch.via == ARGUMENT,
            input_variable=os.fsencode(f"{launch.name}=@@" * (launch.via == VARIABLE)),
            output_is_kept=keep_output,
            needs_whole_exit=keep_output or executable.has_libraries,
            entry=_entry(executable.interface, options),
            has_checks=executable.has_checks,
            memory_limit=options.memory_mb << 20,
            confinement=confinement,
            reset_filter=filter_settings(filters.resetting()),
            watch_filter=filter_settings(filters.watching()),
            file_limit=MAX_FILE_BYTES if options.confined else _UNLIMITED,
            stack_limit=executable.stack_bytes,
            scratch=bytes(self.scratch),
            input_path=b"" if HARNESS in executable.interface else bytes(self.input_path),
        )
        self._output = memory_file("pyfuzz-output")
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        with fixed_addresses():
            self._process = subprocess.Popen(
                launch.command,
                executable=executable.path,
                cwd=self.scratch,  # The constructors of its libraries run before the runtime's.
                env={**os.environ, **launch.environment, "PYFUZZ_CHANNEL": str(channel.descriptor)},
                stdin=subprocess.DEVNULL,
                stdout=self._output if keep_output else subprocess.DEVNULL,
                stderr=self._output,
                pass_fds=[channel.descriptor, *ruleset],
                start_new_session=True,  # Ctrl-C is for the engine alone.
            )
        self.pid = self._process.pid
        for descriptor in ruleset:
            os.close(descriptor)

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def scratch_bytes(self) -> int:
        """An estimate. Each file adds a fixed amount, so that many empty ones pass a limit too."""
        total = 0
        with suppress(OSError, RecursionError):
            for path in islice(self.scratch.rglob("*"), _MAX_SCRATCH_ENTRIES):
                total += _ENTRY_BYTES + (path != self.input_path) * path.lstat().st_blocks * 512
        return total

    def cap_output(self) -> None:
        """Drop the middle of long output. The end is kept, since it explains a crash."""
        if (excess := os.fstat(self._output).st_size - MAX_OUTPUT_BYTES) > 0:
            punch_hole(self._output, MAX_OUTPUT_BYTES // 2, excess)

    def take_output(self) -> bytes:
        size, half = os.fstat(self._output).st_size, MAX_OUTPUT_BYTES // 2
        head = os.pread(self._output, half, 0)
        tail = os.pread(self._output, half, max(half, size - half))
        os.ftruncate(self._output, 0)
        gap = b"\n[%d bytes left out]\n" % (size - 2 * half) if size > 2 * half else b""
        return head + gap + tail

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)  # In case the server was killed.
        os.close(self._output)
