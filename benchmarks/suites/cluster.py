"""How many Ray workers one campaign can feed. Actors replay recorded reports, and do not fuzz."""

import os
import socket
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.cache import CACHE
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.options import add_time, at_least
from benchmarks.recipes import HARNESSES, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce, require
from pyfuzz import api
from pyfuzz.cache import cache_directory
from pyfuzz.campaign.local import LocalLauncher, LocalLink
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.pool import EXCHANGE_SECONDS, Launcher, Link
from pyfuzz.campaign.project_directory import ProjectDirectory
from pyfuzz.campaign.run import run_campaign
from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.compiler.builds import SANITIZED
from pyfuzz.project import Project
from pyfuzz.search.messages import Report, Request

_RECORDINGS = 4
_PROCESSES = 4
"""Each stands in for many workers, so that they fit on one machine."""


@dataclass(frozen=True)
class Load:
    workers: int
    busy_share: float
    """Of the time, that a worker spends on its shifts and not waiting for the campaign."""
    finds_per_second: float
    cpu_share: float


class _Recorder(LocalLauncher):
    def __init__(self) -> None:
        super().__init__(1)
        self.reports: list[Report] = []

    def launch(self) -> Link:
        reports = self.reports

        class RecordedLink(LocalLink):
            def work(self, request: Request) -> Report:
                reports.append(super().work(request))
                return reports[-1]

        return RecordedLink()


def define(parser: ArgumentParser) -> None:
    add_time(parser, default=10)
    parser.add_argument("--target", choices=HARNESSES, default="sqlite")
    parser.add_argument("--workers", type=at_least(1), nargs="+", default=[16, 64, 128, 256, 512])


def measure(options: Namespace) -> None:
    sources = prepare(options.target)
    _leave_the_network()
    results = Results("cluster", [Pyfuzz()], [options.target])
    target = api.build(*sources.arguments)
    target.build(SANITIZED)  # A compiler would disturb the runs.
    usual = CampaignOptions(seeds=(sources.seeds,), seconds=options.time)

    def fuzz(launcher: Launcher, seed: int) -> Stats:
        with tempfile.TemporaryDirectory() as scratch:
            directory, chosen = ProjectDirectory(Path(scratch)), replace(usual, seed=seed)
            return run_campaign(
                Project.of(target), directory, chosen, Monitor(), lambda _: launcher
            ).stats

    recorders = [_Recorder() for _ in range(_RECORDINGS)]
    for seed, recorder in enumerate(recorders):
        announce(f"Recording a worker's first {options.time} s, seed {seed}")
        fuzz(recorder, seed)

    table = new_table(
        f"A campaign's first {options.time} s on {options.target}, when finds are most frequent",
        labels=(),
        figures=("workers", "their time at work", "finds reported/s", "campaign's CPU"),
    )
    for workers in options.workers:
        announce(f"Replaying to {workers} workers")
        load = _replay([each.reports for each in recorders], workers, lambda it: fuzz(it, 0))
        results.save(**{str(workers): load})
        figures = f"{load.busy_share:.0%}", f"{load.finds_per_second:,.0f}", f"{load.cpu_share:.0%}"
        table.add_row(str(workers), *figures)
    results.finish(table)


def _leave_the_network() -> None:
    """A Ray node looks for a cloud's metadata service, so it is given nothing but loopback."""
    if [name for _, name in socket.if_nameindex()] == ["lo"] and "PYFUZZ_ISOLATED" in os.environ:
        return
    unshare, _ = require("unshare", "util-linux"), require("ip", "iproute2")
    command = [str(unshare), "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"']
    settings = {
        "PYFUZZ_ISOLATED": "1",
        "PYFUZZ_CACHE": str(cache_directory()),
        "HOME": str(CACHE),  # Ray leaves a token there.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes Ray use only loopback.
    }
    os.execve(unshare, [*command, "-", *sys.orig_argv], os.environ | settings)


def _replay(
    recordings: list[list[Report]], workers: int, fuzz: Callable[[Launcher], Stats]
) -> Load:
    import asyncio

    import ray

    from pyfuzz.campaign.cluster import RayLink

    class Replayer:
        async def work(self, request: Request, *_parcels: None) -> Report:
            await asyncio.sleep(EXCHANGE_SECONDS)
            shift, recording = divmod(request.runs or 0, _RECORDINGS)
            return recordings[recording][shift % len(recordings[recording])]

    class ReplayLink(RayLink):
        def __init__(self, actor: Any, recording: int) -> None:
            super().__init__(actor, ship=lambda *_: None)
            self._recording, self._shifts = recording, count()

        def work(self, request: Request) -> Report:
            # A stand-in runs nothing, so `runs` tells it which report is due.
            due = next(self._shifts) * _RECORDINGS + self._recording
            report = super().work(request._replace(runs=due, config=None))
            finds.append(len(report.entries))
            return report

        def close(self) -> None:
            """The actor is others' too."""

    class ReplayLauncher(LocalLauncher):
        def launch(self) -> Link:
            number = next(hired)
            return ReplayLink(actors[number % len(actors)], number % len(recordings))

    ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        actors = [ray.remote(num_cpus=0)(Replayer).remote() for _ in range(_PROCESSES)]
        ray.get([actor.work.remote(Request(), None) for actor in actors])
        finds: list[int] = []
        hired, started = count(), (time.process_time(), time.monotonic())
        seconds = fuzz(ReplayLauncher(workers)).seconds
        cpu_share = (time.process_time() - started[0]) / (time.monotonic() - started[1])
    finally:
        ray.shutdown()
    busy_share = (
        (len(finds) / workers - 0.5) * EXCHANGE_SECONDS / seconds
    )  # The last one runs over.
    return Load(workers, busy_share, sum(finds) / seconds, cpu_share)
