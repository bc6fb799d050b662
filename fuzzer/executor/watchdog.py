"""Enforcing the time and memory limits from outside the child."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from pyfuzz.executor.native import lib
from pyfuzz.executor.outcome import Status
from pyfuzz.executor.server import Server

TICK_SECONDS = 0.01
START_SECONDS = 60.0
"""The time limit for constructors and LLVMFuzzerInitialize."""
_MAX_LEFT_DESCRIPTORS, _MAX_LEFT_PROCESSES, _MAX_LEFT_FILE_BYTES = 512, 32, 64 << 20
_SAMPLE_SECONDS = 0.003
_MAX_SLEEP_PER_TICK = 2 * TICK_SECONDS


class Watchdog:
    def __init__(self, header: Any, server: Server, memory_mb: int) -> None:
        self._header, self._server, self._memory_bytes = header, server, memory_mb << 20
        self._watched: tuple[int, int] | None = None
        self._spent = self._cpu = self._looked = 0.0

    def child(self) -> psutil.Process | None:
        """Return the server's child. The target can corrupt the channel, so the ID is checked."""
        with suppress(psutil.Error, ValueError):
            child = psutil.Process(self._header.child)
            parent = child.ppid()
            if parent == self._header.late_server:
                parent = psutil.Process(parent).ppid()
            if parent == self._server.pid:
                return child
        return None

    def tick(self, timeout_seconds: float, stack_samples: int) -> None:
        header = self._header
        position = header.executed, header.phase
        child = self.child()
        if child is None or header.phase == lib.PHASE_IDLE:
            return
        limit = timeout_seconds if header.phase == lib.PHASE_RUNNING else START_SECONDS
        with suppress(psutil.Error, OSError):
            # Scratch files are memory too, but only an input that takes long can write many.
            files = self._server.scratch_bytes() if self._spent > TICK_SECONDS else 0
            if child.memory_info().rss + files > self._memory_bytes:
                self._end(child, Status.OUT_OF_MEMORY, min(stack_samples, 1))
            elif self._charge(child, position) > limit and header.executed == position[0]:
                self._end(child, Status.TIMEOUT, stack_samples)

    def is_bloated(self) -> bool:
        """Whether what earlier inputs left behind would soon harm a later one, or the machine."""
        with suppress(psutil.Error, OSError):
            if child := self.child():
                return (
                    child.memory_info().rss > self._memory_bytes // 2
                    or child.num_fds() > _MAX_LEFT_DESCRIPTORS
                    or _children(child.pid) + _children(self._server.pid) > _MAX_LEFT_PROCESSES
                    or self._server.scratch_bytes() > _MAX_LEFT_FILE_BYTES
                )
        return False

    def _charge(self, child: psutil.Process, position: tuple[int, int]) -> float:
        """The input's time so far. Waiting for a core or being suspended does not count."""
        now, cpu = time.monotonic(), time.clock_gettime(_cpu_clock(child.pid))
        if position != self._watched:
            self._watched, self._spent = position, 0.0
        elif child.status() == psutil.STATUS_RUNNING:
            self._spent += cpu - self._cpu
        else:
            self._spent += min(now - self._looked, _MAX_SLEEP_PER_TICK)
        self._looked, self._cpu = now, cpu
        return self._spent

    def _end(self, child: psutil.Process, status: Status, stack_samples: int) -> None:
        header = self._header
        header.verdict = header.verdict or status
        for _ in range(stack_samples):
            written, deadline = header.text_end, time.monotonic() + 100 * _SAMPLE_SECONDS
            child.send_signal(lib.SAMPLE_SIGNAL)
            while header.text_end == written and time.monotonic() < deadline:
                time.sleep(_SAMPLE_SECONDS)
            time.sleep(_SAMPLE_SECONDS)
        child.kill()


def _cpu_clock(pid: int) -> int:
    """What clock_getcpuclockid gives. The times in /proc are only in hundredths of a second."""
    return ~pid << 3 | 2


def _children(pid: int) -> int:
    """psutil would read all of /proc for this."""
    return len(Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
