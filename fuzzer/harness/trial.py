"""One program that holds every candidate with all its alternatives, and running it."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from pyfuzz import sanitizers
from pyfuzz.cache import cached, digest, temporary_directory
from pyfuzz.compiler.builds import CMPLOG, SANITIZED, TRIAL
from pyfuzz.compiler.commands import BuildError, Commands
from pyfuzz.compiler.flags import FUZZING_DEFINES
from pyfuzz.executor.executor import BatchOptions, Executor
from pyfuzz.executor.options import RunOptions
from pyfuzz.executor.outcome import Outcome, Reporting, Status
from pyfuzz.harness.library import Library
from pyfuzz.harness.plan import Call, Plan
from pyfuzz.harness.text import trial_lines
from pyfuzz.passes.table import Mask
from pyfuzz.search.messages import SEED, SYNC, Entry, Request, WorkerConfig
from pyfuzz.target import Target
from pyfuzz.triage.fault import Detector, Fault
from pyfuzz.triage.reports import ReportReader, own_output
from pyfuzz.triage.symbolizer import Symbolizer

_SIZES = {"CHOICES": 4096, "MARKS": 2048, "WITNESSES": 4}
_MARK = np.dtype([("count", np.uint32), ("inputs", np.uint32, _SIZES["WITNESSES"])])
_SHARED = np.dtype(
    [
        *((name, np.uint32) for name in ("plan", "input", "last_call")),
        ("chosen", np.uint8, _SIZES["CHOICES"]),
        ("marks", _MARK, _SIZES["MARKS"]),
    ]
)
_ONLY_CHECK = ["-fsyntax-only", "-ferror-limit=0", "-Wno-everything"]
_ONLY_CHECK += ["-Werror=incompatible-pointer-types", "-Werror=int-conversion"]
_LIMITS = BatchOptions(Reporting.NOVEL, timeout_seconds=0.1, stops=True, fuel=1 << 18)
_SANITIZED = BatchOptions(stack_samples=4)
_TIMEOUT_MS, _MAX_LENGTH, _REPLAY_WORK = 100, 4096, 1_000_000
_MAX_SOLVED_INSTRUCTIONS = 50_000
"""For a larger library the solver's build would take longer than all the trials."""
_RUNS_PER_REQUEST, _WORK_PER_RUN, _MAX_SECONDS_PER_WORK = 2000, 1500, 100e-9
"""Counted work and runs end a search, so that it repeats. The clock is for a target that blocks."""


class Run(NamedTuple):
    data: bytes
    faults: list[tuple[Fault, list[Call]]]
    """Each with the calls that may be to blame, the likeliest first."""
    reached: set[Call]
    succeeded: set[Call]


class Trial:
    def __init__(self, target: Target, library: Library, resources: ExitStack) -> None:
        self._target, self._library, self._resources = target, library, resources
        self._file = Path(
            resources.enter_context(TemporaryDirectory(dir=temporary_directory())), "trial"
        )
        self._shared = np.memmap(self._file, _SHARED, "w+", shape=(1,))[0]

    def build(self, plans: Sequence[Plan]) -> dict[Call, str]:
        """Returns the calls that do not compile or link, each with its error, if there are any."""
        self._plans, self._lines = list(plans), trial_lines(plans, self._library, _SIZES)
        text = "".join(f"{each.text}\n" for each in self._lines)
        name = "trial.cc" if self._library.api.is_cxx else "trial.c"
        self._path = cached(digest(text), lambda entry: (entry / name).write_text(text)) / name
        try:
            self._start()
        except BuildError as error:
            if blamed := dict(self._blamed_lines(str(error))):
                return blamed
            raise
        return {}

    def check(self, plan: Plan, inputs: Sequence[bytes]) -> list[Run]:
        """Run each input in a fresh process, under the sanitizers."""
        runs, suspects = [], []
        for data in inputs:
            runs.append(self._check(plan, data, _SANITIZED))
            suspects += [data] * bool(self._sanitized.channel.unfreed[0] and not runs[-1].faults)
        if suspects and self._may_leak(suspects):
            looking = _SANITIZED._replace(check_leaks=True)
            return [self._check(plan, n.data, looking) if n.data in suspects else n for n in runs]
        return runs

    def _may_leak(self, inputs: Sequence[bytes]) -> bool:
        """A leak check is slow, and a library with a cache is always suspect. So one covers all."""
        executor, options = self._sanitized, _SANITIZED._replace(mode="persistent")
        failures = [each for each in executor.run_all(inputs[:-1], options) if each.failed]
        last = executor.run(inputs[-1], options._replace(check_leaks=True))
        executor.restart_child()
        return bool(failures) or last.failed or "detected memory leaks" in last.report

    def _check(self, plan: Plan, data: bytes, options: BatchOptions) -> Run:
        calls, executor = self._select(plan), self._sanitized
        executor.server.take_output()
        outcome = executor.run(data, options)
        output = own_output(executor.server.take_output(), outcome.report)
        faults = self._reports.faults(outcome, output)
        faults = [each for each in faults if each.detector is not Detector.UNDEFINED_BEHAVIOUR]
        counts = self._shared["marks"]["count"]
        return Run(
            data,
            [(each, self._suspects(each, calls)) for each in faults],
            {call for number, call in enumerate(calls) if counts[2 * number]},
            {call for number, call in enumerate(calls) if counts[2 * number + 1]},
        )

    def cover(self, plan: Plan, inputs: Sequence[bytes]) -> Mask:
        """The library's edges that the inputs take, by their IDs."""
        features = [np.zeros(0, np.uint32), *(n.features for n in self._replay(plan, inputs))]
        return np.array(self._features.edges_taken(np.concatenate(features)) & self._is_librarys)

    def distil(self, plan: Plan, inputs: Sequence[bytes]) -> list[bytes]:
        """Those of the inputs that add an edge, thinned out so that a replay stays quick."""
        seen, kept, work = np.zeros(len(self._features), np.bool_), [], 0
        for outcome in self._replay(plan, inputs):
            if not outcome.failed and not seen[outcome.features].all():
                seen[outcome.features] = True
                kept.append(inputs[outcome.index])
                work += int(outcome.hits.sum()) + outcome.fuel
        return kept[:: work // _REPLAY_WORK + 1]

    def _replay(self, plan: Plan, inputs: Sequence[bytes]) -> list[Outcome]:
        self._select(plan)
        self._fast.restart_child()
        self._fast.channel.seen[:] = 0
        return list(self._fast.run_all(inputs, _LIMITS))

    def witnesses(
        self, plan: Plan, inputs: Sequence[bytes]
    ) -> dict[tuple[Call, bool], list[bytes]]:
        """A few of the inputs that reach each call, and a few for which it succeeds.

        They must be those that `cover` has just run.
        """
        return {
            (call, has_succeeded): [inputs[n - 1] for n in indexes[:count] if n <= len(inputs)]
            for number, (call, _) in enumerate(plan.walk())
            for has_succeeded in (False, True)
            for count, indexes in [self._shared["marks"][2 * number + has_succeeded]]
        }

    def fuzz(
        self, plan: Plan, seeds: Sequence[bytes], work: int
    ) -> tuple[list[bytes], list[bytes]]:
        """Returns the corpus, and an input for each way of failing."""
        from pyfuzz.search.worker import Worker

        self._select(plan)
        corpus, failures, runs = [], [], 0
        deadline = time.monotonic() + work * _MAX_SECONDS_PER_WORK
        with ExitStack() as resources:
            worker = Worker(self._config, resources, lambda: time.monotonic() > deadline)
            request = Request([Entry(each, SYNC if n else SEED) for n, each in enumerate(seeds)])
            while (
                worker.spent < work and runs * _WORK_PER_RUN < work and time.monotonic() < deadline
            ):
                report = worker.work(request)
                request = Request(seconds=deadline - time.monotonic(), runs=_RUNS_PER_REQUEST)
                runs += report.executions
                corpus += [each.data for each in report.entries]
                failures += [n for n in report.failures if n.status is not Status.TIMEOUT]
        shortest = {n.signature: n.data for n in sorted(failures, key=lambda n: -len(n.data))}
        return corpus, list(shortest.values())

    def _start(self) -> None:
        usual, dialect = self._target, self._library.dialect
        commands = Commands(usual.progress)
        usual.progress.stage("Building the candidates")
        flags = [*dialect.flags, *FUZZING_DEFINES, *_ONLY_CHECK]
        commands.run("compile the candidates", [usual.toolchain.clang, *flags, self._path])
        # Its calls are guesses, so it is confined whatever the user allows the harnesses.
        run = RunOptions((str(self._file),), _TIMEOUT_MS, writable=(str(self._file),))
        chosen = usual.spec.sanitizers
        chosen = chosen if {"address", "leak"} <= set(chosen) else sanitizers.DEFAULT
        spec = replace(usual.spec, run=run, sanitizers=chosen)
        target = Target(spec, usual.progress, usual.program).with_harness(self._path, dialect.flags)
        target.run_options = run  # Asking would make the optimised build.
        logging = CMPLOG if self._library.instructions <= _MAX_SOLVED_INSTRUCTIONS else TRIAL
        builds = (
            partial(target.build, each) for each in dict.fromkeys((TRIAL, SANITIZED, logging))
        )
        with target.meanwhile(*builds):
            from pyfuzz.search.kernels import load_kernels

            load_kernels()
        fast, enter = target.executable(TRIAL), self._resources.enter_context
        assert fast.features is not None
        self._features, table = fast.features, fast.features.table
        self._is_librarys = np.array(table.files != str(self._path))[table.edges["file"]]
        builds_by_name = {TRIAL.name: fast, CMPLOG.name: target.executable(logging)}
        self._config = WorkerConfig(builds_by_name, seed=1, max_length=_MAX_LENGTH)
        self._fast = enter(Executor(fast))
        sanitized = target.executable(SANITIZED, "fork", thorough=True)
        self._sanitized = enter(Executor(sanitized, keep_output=True))
        self._reports = ReportReader(enter(closing(Symbolizer(usual.toolchain))), sanitized.path)

    def _select(self, plan: Plan) -> list[Call]:
        shared = self._shared
        shared["plan"], shared["input"], shared["last_call"] = self._plans.index(plan), 0, 0
        shared["marks"]["count"] = 0
        shared["chosen"][: len(plan.choices)] = [each.picked for each in plan.choices]
        return [call for call, _ in plan.walk()]

    def _suspects(self, fault: Fault, calls: list[Call]) -> list[Call]:
        """Whoever freed a block is likelier to be wrong than whoever then uses it."""
        frames = (*fault.freed, *fault.frames, *fault.allocated)
        found = [
            self._lines[n.line - 1].call for n in frames if n.file == str(self._path) and n.line
        ]
        found.append(calls[self._shared["last_call"]] if fault.is_fatal or not any(found) else None)
        return list(dict.fromkeys(each for each in found if each in calls))

    def is_own(self, file: str) -> bool:
        return file == str(self._path)

    def _blamed_lines(self, errors: str) -> Iterator[tuple[Call, str]]:
        for part in re.split(r"(?m)^(?=.*\berror: )", errors):
            for number in re.findall(rf"{self._path.name}:(\d+)", part):
                if (call := self._lines[int(number) - 1].call) and "error: " in part:
                    yield call, part.partition("error: ")[2].partition("\n")[0]
