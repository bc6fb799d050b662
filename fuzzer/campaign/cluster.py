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
from pyfuzz.platforms import machine
from pyfuzz.search.messages import Report, Request
from pyfuzz.search.worker import Workers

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
    """Its paths lead into its node's cache."""

    def __init__(self, built_for: str) -> None:
        self._workers, self._built_for = Workers(ExitStack()), built_for

    def work(self, request: Request, *parcels: Files) -> Report | PyfuzzError:
        """A parcel comes with the configuration, and then one with the late builds."""
        if machine() != self._built_for:
            return PyfuzzError(
                f"Its node has another processor ({machine()}) than this one ({self._built_for}). "
                "Use a cluster whose nodes are all alike."
            )
        try:
            roots = list(map(_unpack, parcels))
        except PyfuzzError as error:
            return error
        if config := request.config:
            builds, mutator = _relocated(config.builds, roots[0]), config.mutator
            config = replace(config, builds=builds, mutator=mutator and _inside(roots[0], mutator))
        builds = _relocated(request.builds, roots[-1]) if request.builds else {}
        return self._workers.work(request._replace(config=config, builds=builds))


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
            parcels = []
            if config := request.config:
                parcels.append(
                    self._ship(*_folders(config.builds), *filter(None, [config.mutator]))
                )
            if request.builds:
                parcels.append(self._ship(*_folders(request.builds)))
            answer = self._await(self._actor.work.remote(request, *parcels))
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

    def launch(self) -> Link:
        return RayLink(ray.remote(num_cpus=1)(RemoteWorker).remote(machine()), self._ship)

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
