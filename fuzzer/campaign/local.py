"""Workers on this machine. Each runs this module, given a socket's descriptor and a directory."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from pyfuzz.campaign.pool import STOP_SECONDS, Link, WorkerLostError
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.native import signal_when_orphaned
from pyfuzz.interpreter import tune_python
from pyfuzz.search.messages import Report, Request


def usable_cores() -> int:
    """Those that the process may run on, or fewer if its container has a quota."""
    return min([len(os.sched_getaffinity(0)), *_quotas()])


def _quotas() -> Iterator[int]:
    """In cores, of this process's control groups and their parents, in both of their versions."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            root = Path("/sys/fs/cgroup", "cpu" if "cpu" in controllers.split(",") else controllers)
            own = root / group.lstrip("/")
            for folder in (own, *own.parents):
                names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
                with suppress(OSError, ValueError):  # There is no such file, or no quota.
                    words = (word for n in names for word in (folder / n).read_text().split())
                    quota, period = map(int, words)
                    yield from [max(1, quota // period)] * (quota > 0)


class LocalLink:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        arguments = str(theirs.fileno()), Path.cwd()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-Pm", __name__, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the campaign alone.
            )
        self._connection = Connection(ours.detach())

    def work(self, request: Request) -> Report:
        try:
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


class LocalLauncher:
    def __init__(self, count: int) -> None:
        self._count = count

    def capacity(self) -> int:
        return self._count

    def launch(self) -> Link:
        return LocalLink()

    def close(self) -> None:
        pass


def _serve(connection: Connection) -> None:
    from pyfuzz.search.worker import Workers  # The campaign imports this module before numba.

    with ExitStack() as resources:
        workers = Workers(resources)
        while True:
            connection.send(workers.work(connection.recv()))


def _end(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


if __name__ == "__main__":
    tune_python()
    with suppress(EOFError, ConnectionError, SystemExit):
        signal.signal(signal.SIGTERM, _end)
        signal_when_orphaned(signal.SIGTERM)
        os.chdir(sys.argv[2])  # Only now, so that no module is looked for there.
        _serve(Connection(int(sys.argv[1])))
    os._exit(0)
