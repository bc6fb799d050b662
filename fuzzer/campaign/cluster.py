"""Workers on a Ray cluster. Ray places them and carries their messages."""

import logging
import os
import signal
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyfuzz.cache import cached, digest
from pyfuzz.campaign.crew import Link, WorkerLostError
from pyfuzz.campaign.worker import Orders, Report, Request, Worker
from pyfuzz.errors import PyfuzzError

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
try:
    import ray
except ImportError:
    raise PyfuzzError(
        "--ray needs the optional extra. Install it with: pip install '/path/to/pyfuzz[cluster]'"
    ) from None

Files = dict[Path, bytes]
_POLL_SECONDS = 0.1


class RemoteWorker:
    def __init__(self, orders: Orders, files: Files) -> None:
        self._orders, self._files = orders, files
        self._worker: Worker | None = None

    def work(self, request: Request) -> Report | PyfuzzError:
        try:
            self._worker = self._worker or Worker(self._unpacked())
            return self._worker.work(request)
        except PyfuzzError as error:
            return error

    def _unpacked(self) -> Orders:
        """The orders, with each path leading into this node's cache."""

        def unpack(directory: Path) -> None:
            for path, content in self._files.items():
                copy = directory / path.relative_to("/")
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                copy.chmod(0o700)

        def here(path: Path) -> Path:
            return root / path.relative_to("/")

        orders, root = self._orders, cached(digest(*self._files, *self._files.values()), unpack)
        mutator = orders.search.mutator
        return replace(
            orders,
            fast=replace(orders.fast, path=here(orders.fast.path)),
            comparing=replace(orders.comparing, path=here(orders.comparing.path)),
            table=here(orders.table),
            search=replace(orders.search, mutator=mutator and here(mutator)),
        )


class RayLink:
    def __init__(self, actor: Any) -> None:
        self._actor, self._closed = actor, threading.Event()

    def work(self, request: Request) -> Report:
        try:
            pending = self._actor.work.remote(request)
            # An actor waits for as long as no node has a core for it.
            while not ray.wait([pending], timeout=_POLL_SECONDS)[0]:
                if self._closed.is_set():
                    raise WorkerLostError
            answer: Report | PyfuzzError = ray.get(pending)
        except ray.exceptions.RayError as error:
            raise WorkerLostError from error
        if isinstance(answer, PyfuzzError):
            raise answer
        return answer

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            ray.kill(self._actor)


class RayAgency:
    def __init__(self, address: str, limit: int | None) -> None:
        self._limit, self._files = limit, None
        self._is_ours = not ray.is_initialized()
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(
                address, logging_level=logging.ERROR, log_to_driver=False, ignore_reinit_error=True
            )
        except (ConnectionError, ValueError) as error:
            raise PyfuzzError(f"Cannot reach Ray at {address}: {error}") from error
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's would end the run uncleanly.

    def capacity(self) -> int:
        cores = int(ray.cluster_resources().get("CPU", 0))
        return cores if self._limit is None else min(cores, self._limit)

    def hire(self, orders: Orders) -> Link:
        if self._files is None:
            builds = (each.path.parent for each in (orders.fast, orders.comparing))
            paths = [path for build in builds for path in build.rglob("*") if path.is_file()]
            paths += filter(None, [orders.search.mutator])
            self._files = ray.put({path: path.read_bytes() for path in paths})
        return RayLink(ray.remote(num_cpus=1)(RemoteWorker).remote(orders, self._files))

    def close(self) -> None:
        if self._is_ours:
            ray.shutdown()
