"""The life of a target's fork-server process."""

import fcntl
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.channel import Channel
from pyfuzz.executor.native import fixed_addresses, lib, punch_hole
from pyfuzz.executor.options import INPUT_PLACEHOLDER, RunOptions

MAX_OUTPUT_BYTES = 1 << 20
_SHUTDOWN_SECONDS = 5
MODE_NUMBERS = {"persistent": lib.MODE_PERSISTENT, "fork": lib.MODE_FORK}


@dataclass(frozen=True)
class Executable:
    path: Path
    is_harness: bool
    counter_count: int = 0
    counter_bytes: int = 1
    stack_bytes: int = 8 << 20
    environment: Mapping[str, str] = field(default_factory=dict)


def resolve_mode(options: RunOptions, is_harness: bool) -> str:
    if options.mode == "auto":
        return "persistent" if is_harness else "fork"
    if options.mode == "persistent" and not is_harness:
        raise PyfuzzError(
            "Persistent mode needs LLVMFuzzerTestOneInput, and the target has only main(). "
            "Leave --mode out."
        )
    if options.mode not in MODE_NUMBERS:
        raise PyfuzzError(f"There is no {options.mode} mode. Leave --mode out.")
    return options.mode


class Server:
    def __init__(
        self, executable: Executable, options: RunOptions, channel: Channel, keep_output: bool
    ) -> None:
        in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
        self.scratch = Path(in_memory, f"pyfuzz-{secrets.token_hex(8)}")
        self.input_path = self.scratch / "input"
        channel.configure(
            engine=os.getpid(),
            input_on_stdin=not any(INPUT_PLACEHOLDER in each for each in options.arguments),
            output_is_kept=keep_output,
            memory_limit=options.memory_mb << 20,
            stack_limit=executable.stack_bytes,
            scratch=bytes(self.scratch),
            input_path=b"" if executable.is_harness else bytes(self.input_path),
        )
        arguments = [
            each.replace(INPUT_PLACEHOLDER, str(self.input_path)) for each in options.arguments
        ]
        own = {"PYFUZZ_CHANNEL": str(channel.descriptor), "TMPDIR": str(self.scratch)}
        self._output = os.memfd_create("pyfuzz-output")
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        with fixed_addresses():
            self._process = subprocess.Popen(
                [executable.path, *arguments],
                env={**os.environ, **executable.environment, **own},
                stdin=subprocess.DEVNULL,
                stdout=self._output if keep_output else subprocess.DEVNULL,
                stderr=self._output,
                pass_fds=[channel.descriptor],
                start_new_session=True,  # Ctrl-C is for the engine alone.
            )
        self.pid = self._process.pid

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def cap_output(self) -> None:
        """Give the middle's memory back. The end is kept, since it tells of a crash."""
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
