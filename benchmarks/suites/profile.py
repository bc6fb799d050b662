"""Where a campaign's time goes.

Stopwatches around the engine's parts give their shares. The fast build's time is then split by
replaying a sample of its batches on a plain build, and on the fast one with and without the scan.
"""

import random
import tempfile
import threading
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from benchmarks.fuzzers.interface import Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.options import add_pinned_run_options, add_selection
from benchmarks.pinning import pinned
from benchmarks.recipes import LIBRARIES, Target, prepare
from benchmarks.replays import plain_binary, replay
from benchmarks.results import Results, new_table
from benchmarks.tools import announce
from pyfuzz import api
from pyfuzz.campaign.loop import Loop
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.compiler.builds import CMPLOG
from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.executor import Executor
from pyfuzz.search.cmplog import CmpLog
from pyfuzz.search.havoc import Havoc
from pyfuzz.search.kernels import load_kernels
from pyfuzz.search.scheduler import Scheduler
from pyfuzz.search.stages.cmplog import CmpLogStage
from pyfuzz.search.stages.sanitized import SanitizedStage

_COLUMNS = ("target", "probes", "scan", "mutation", "hand-over", "Python", "sanitizers", "solver")
_FAST = "fast build"
_PARTS: dict[str, list[tuple[type, str]]] = {
    "Python": [(Loop, "_fuzz")],
    _FAST: [(Executor, "run_batch")],
    "mutation": [(Havoc, "fill"), (Scheduler, "pick")],
    "sanitizers": [(SanitizedStage, "step"), (SanitizedStage, "on_batch")],
    "solver": [(CmpLog, "log"), (CmpLog, "log_with_strings"), (CmpLogStage, "edit")],
}
_SAMPLED_RUN = 32
_ROUND_TRIPS = 2000


class _Stopwatch:
    """Time goes to the outermost part that is running, but for Python, which gets the rest."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.batches = 0
        self.runs: list[list[bytes]] = []
        self._running, self._since = "", 0.0
        self._random = random.Random(0)

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as patches:
            for part, methods in _PARTS.items():
                for owner, name in methods:
                    timed = self._timed(part, getattr(owner, name))
                    patches.enter_context(patch.object(owner, name, timed))
            yield

    def _timed(self, part: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **named: Any) -> Any:
            outer = self._running
            is_triage = threading.current_thread() is not threading.main_thread()
            if is_triage or outer != ("" if part == "Python" else "Python"):
                return method(*arguments, **named)
            self._switch(part)
            try:
                return method(*arguments, **named)
            finally:
                if part == _FAST:
                    self._sample(arguments[0])
                self._switch(outer)

        return timed

    def _switch(self, part: str) -> None:
        now = time.perf_counter()
        self.seconds[self._running] += now - self._since
        self._running, self._since = part, now

    def _sample(self, executor: Executor) -> None:
        """Neighbours are taken together, since similar inputs in a row run faster."""
        self.batches += 1
        if self._random.random() * MAX_BATCH < executor.completed:
            start = self._random.randrange(executor.completed) // _SAMPLED_RUN * _SAMPLED_RUN
            places = range(start, min(start + _SAMPLED_RUN, executor.completed))
            self.runs.append(list(map(executor.channel.input, places)))


def define(parser: ArgumentParser) -> None:
    add_pinned_run_options(parser)
    add_selection(parser, "--targets", LIBRARIES)


def measure(options: Namespace) -> None:
    results = Results("profile", [Pyfuzz()], options.targets)
    table = new_table(
        f"Shares of one {options.time} s run on core {options.core}, default sanitizers",
        labels=("library",),
        figures=_COLUMNS,
    )
    for sources in map(prepare, options.targets):
        seconds = _profile(sources, options)
        results.save(**{sources.name: seconds})
        table.add_row(
            sources.name, *(f"{seconds[n] / sum(seconds.values()):.0%}" for n in _COLUMNS)
        )
    table.caption = "Probes: all that the fast build takes over a plain one. It can be negative."
    results.finish(table)


def _profile(sources: Target, options: Namespace) -> dict[str, float]:
    target, stopwatch = api.build(*sources.arguments), _Stopwatch()
    target.build(CMPLOG, *target.sanitized_builds())
    plain_binary(sources)
    load_kernels()
    announce(f"Profiling {sources.name} for {options.time} s")
    chosen = CampaignOptions(
        (sources.seeds,),
        (),
        options.time,
        seed=options.seed,
        max_length=Settings.max_length,
        jobs=1,
    )
    with pinned(options.core), tempfile.TemporaryDirectory() as scratch:
        with stopwatch.attached():
            api.fuzz(target, scratch, chosen)
        random.Random(0).shuffle(stopwatch.runs)
        times = replay(sources, target, [data for run in stopwatch.runs for data in run])
        with target.fast_executor() as executor:
            hand_over = stopwatch.batches * _round_trip(executor)
    seconds = {name: stopwatch.seconds[name] for name in _COLUMNS}
    scale = (stopwatch.seconds[_FAST] - hand_over) / times.scanned
    return seconds | {
        "hand-over": hand_over,
        "target": scale * times.plain,
        "probes": scale * (times.unscanned - times.plain),
        "scan": scale * (times.scanned - times.unscanned),
    }


def _round_trip(executor: Executor) -> float:
    executor.run(b"")
    start = time.perf_counter()
    for _ in range(_ROUND_TRIPS):
        executor.run_batch(1)
    return (time.perf_counter() - start) / _ROUND_TRIPS
