"""Workers on this machine."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from pyfuzz.campaign.crew import STOP_SECONDS, Link, WorkerLostError
from pyfuzz.campaign.worker import Orders, Report, Request
from pyfuzz.errors import PyfuzzError


def usable_cores() -> int:
    """Those that the process may run on, or fewer if its container has a quota."""
    cores = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):
        group = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
        own = Path("/sys/fs/cgroup", group)
        for path in filter(Path.exists, (each / "cpu.max" for each in (own, *own.parents))):
            quota, period = path.read_text().split()
            cores = cores if quota == "max" else min(cores, max(1, int(quota) // int(period)))
    return cores


class LocalLink:
    def __init__(self, orders: Orders) -> None:
        ours, theirs = socket.socketpair()
        arguments = str(theirs.fileno()), Path.cwd()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.local_worker", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the campaign alone.
            )
        self._connection = Connection(ours.detach())
        self._orders: Orders | None = orders

    def work(self, request: Request) -> Report:
        try:
            if self._orders:
                self._connection.send(self._orders)
                self._orders = None
            self._connection.send(request)
            answer: Report | PyfuzzError = self._connection.recv()
        except (EOFError, OSError) as error:
            raise WorkerLostError from error
        if isinstance(answer, PyfuzzError):
            raise answer
        return answer

    def close(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        self._process.kill()
        self._process.wait()


class LocalAgency:
    def __init__(self, count: int) -> None:
        self._count = count

    def capacity(self) -> int:
        return self._count

    def hire(self, orders: Orders) -> Link:
        return LocalLink(orders)

    def close(self) -> None:
        pass
