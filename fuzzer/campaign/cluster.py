"""Workers on a Ray cluster. Ray places them and carries their messages."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyfuzz.cache import cached, digest
from pyfuzz.campaign.pool import Link, WorkerLostError
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.launch import Executable
from pyfuzz.search.messages import Report, Request, WorkerConfig
from pyfuzz.search.worker import Worker

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
try:
    import ray
except ImportError:
    raise PyfuzzError(
        "--ray needs the optional extra. Install it with: pip install '/path/to/pyfuzz[cluster]'"
    ) from None

Files = dict[Path, bytes]
_POLL_SECONDS = 0.5


class RemoteWorker:
    """A worker whose paths lead into its node's cache."""

    def __init__(self, config: WorkerConfig, files: Files) -> None:
        root, mutator = _unpack(files), config.mutator
        builds = _relocated(config.builds, root)
        self._config = replace(config, builds=builds, mutator=mutator and _inside(root, mutator))
        self._worker: Worker | None = None

    def work(self, request: Request, files: Files | None) -> Report | PyfuzzError:
        try:
            self._worker = self._worker or Worker(self._config, ExitStack())
            if files:
                request = request._replace(builds=_relocated(request.builds, _unpack(files)))
            return self._worker.work(request)
        except PyfuzzError as error:
            return error


def _relocated(builds: Mapping[str, Executable], root: Path) -> dict[str, Executable]:
    return {kind: replace(each, path=_inside(root, each.path)) for kind, each in builds.items()}


def _folders(builds: Mapping[str, Executable]) -> list[Path]:
    return [each.path.parent for each in builds.values()]


def _unpack(files: Files) -> Path:
    def write(root: Path) -> None:
        for path, content in files.items():
            copy = _inside(root, path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
            copy.chmod(0o700)

    return cached(digest(*files, *files.values()), write)


def _inside(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


class RayLink:
    def __init__(self, actor: Any, ship: Callable[..., Any]) -> None:
        self._actor, self._ship, self._closed = actor, ship, threading.Event()

    def work(self, request: Request) -> Report:
        try:
            files = self._ship(*_folders(request.builds)) if request.builds else None
            answer = self._await(self._actor.work.remote(request, files))
        except ray.exceptions.RayError as error:
            raise WorkerLostError(str(error).strip().rpartition("\n")[2]) from error
        if isinstance(answer, PyfuzzError):  # The fault is its node's, or we would have it too.
            raise WorkerLostError(answer)
        return answer

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            ray.kill(self._actor)

    def _await(self, pending: Any) -> Report | PyfuzzError:
        """An actor waits for as long as no node has a core for it."""
        while not self._closed.is_set():
            with suppress(ray.exceptions.GetTimeoutError):
                answer: Report | PyfuzzError = ray.get(pending, timeout=_POLL_SECONDS)
                return answer
        raise WorkerLostError


class RayLauncher:
    def __init__(self, address: str, limit: int | None) -> None:
        self._limit = limit
        self._parcels: dict[tuple[Path, ...], Any] = {}
        self._packing = threading.Lock()
        self._is_ours = not ray.is_initialized()
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(
                address, logging_level=logging.ERROR, log_to_driver=False, ignore_reinit_error=True
            )
        except (ConnectionError, ValueError) as error:
            raise PyfuzzError(f"Cannot reach Ray at {address}: {error}") from error
        except RuntimeError as error:  # Ray reports a cluster of another version this way.
            raise PyfuzzError(
                f"Cannot join Ray at {address}: {str(error).strip()}\n"
                "Use the same versions of Ray and Python here as on the cluster."
            ) from error
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's would end the run uncleanly.

    def capacity(self) -> int:
        cores = int(ray.cluster_resources().get("CPU", 0))
        return cores if self._limit is None else min(cores, self._limit)

    def launch(self, config: WorkerConfig) -> Link:
        files = self._ship(*_folders(config.builds), *filter(None, [config.mutator]))
        return RayLink(ray.remote(num_cpus=1)(RemoteWorker).remote(config, files), self._ship)

    def close(self) -> None:
        if self._is_ours:
            ray.shutdown()

    def _ship(self, *roots: Path) -> Any:
        """The files at or below the roots, put into the cluster once for all workers."""
        with self._packing:
            if roots not in self._parcels:
                paths = (path for root in roots for path in (root, *root.rglob("*")))
                files = {path: path.read_bytes() for path in paths if path.is_file()}
                self._parcels[roots] = ray.put(files)
            return self._parcels[roots]
