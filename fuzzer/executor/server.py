"""The life of a target's fork-server process."""

import fcntl
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pyfuzz.corpus.inputs import MAX_INPUT_BYTES
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor import filters
from pyfuzz.executor.channel import Channel
from pyfuzz.executor.confinement import confinement_settings, filter_settings
from pyfuzz.executor.native import fixed_addresses, lib, punch_hole
from pyfuzz.executor.options import INPUT_PLACEHOLDER, RunOptions
from pyfuzz.passes.features import FeatureMap
from pyfuzz.runtime import AFL_INIT, AFL_LOOP, HARNESS

MAX_OUTPUT_BYTES = 1 << 20
MAX_FILE_BYTES = MAX_INPUT_BYTES
_UNLIMITED = 2**64 - 1
_MAX_SCRATCH_ENTRIES, _ENTRY_BYTES = 2048, 64 << 10
_SHUTDOWN_SECONDS = 5
_ENTRIES = {HARNESS: lib.ENTRY_HARNESS, AFL_LOOP: lib.ENTRY_LOOP, AFL_INIT: lib.ENTRY_DEFERRED}
MODE_NUMBERS = {"persistent": lib.MODE_PERSISTENT, "reset": lib.MODE_RESET, "fork": lib.MODE_FORK}


@dataclass(frozen=True)
class Executable:
    """A build, and all that is needed to run it on any machine."""

    kind: str
    path: Path
    interface: frozenset[str]
    """Which names of the runtime's `INTERFACE` it defines or calls."""
    options: RunOptions
    stack_bytes: int
    home: Path
    """Where the relative paths that it gives to dlopen start from."""
    has_libraries: bool
    features: FeatureMap | None = None
    has_checks: bool = False
    scanned_features: int = 0
    """How many features, from the first, the runtime reports on."""
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def entry(self) -> int:
        return int(next((_ENTRIES[n] for n in _ENTRIES if n in self.interface), lib.ENTRY_MAIN))


def resolve_mode(options: RunOptions, interface: frozenset[str]) -> str:
    can_persist = HARNESS in interface or AFL_LOOP in interface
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
        in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
        # Only digits differ, so that a target which parses its input's path takes the same edges.
        self.scratch = Path(in_memory, f"pyfuzz-{secrets.randbelow(10**18):018}")
        self.scratch.mkdir(0o700)
        confinement = confinement_settings(options, self.scratch)
        ruleset = [confinement["ruleset"]] if confinement["ruleset"] >= 0 else []
        self.input_path = self.scratch / "input"
        channel.configure(
            engine=os.getpid(),
            input_on_stdin=not any(INPUT_PLACEHOLDER in each for each in options.arguments),
            output_is_kept=keep_output,
            needs_whole_exit=keep_output or executable.has_libraries,
            entry=executable.entry,
            has_checks=executable.has_checks,
            memory_limit=options.memory_mb << 20,
            home=bytes(executable.home),
            confinement=confinement,
            reset_filter=filter_settings(filters.resetting()),
            watch_filter=filter_settings(filters.watching()),
            file_limit=MAX_FILE_BYTES if options.confined else _UNLIMITED,
            stack_limit=executable.stack_bytes,
            scratch=bytes(self.scratch),
            input_path=b"" if HARNESS in executable.interface else bytes(self.input_path),
        )
        arguments = [n.replace(INPUT_PLACEHOLDER, str(self.input_path)) for n in options.arguments]
        own = {
            "PYFUZZ_CHANNEL": str(channel.descriptor),
            "TMPDIR": str(self.scratch),
            "LD_BIND_NOW": "1",  # Or else each input would bind the libraries' symbols again.
        }
        self._output = os.memfd_create("pyfuzz-output")
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        with fixed_addresses():
            self._process = subprocess.Popen(
                [executable.path, *arguments],
                env={**os.environ, **executable.environment, **own},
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
