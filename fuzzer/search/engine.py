"""The fuzzing loop: pick, mutate, run, and keep what is new."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Protocol

import numpy as np

from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.executor import Executor, Mutation
from pyfuzz.executor.outcome import Outcome, Reporting, Status
from pyfuzz.jit import Integers
from pyfuzz.runtime import CUSTOM_CROSS_OVER, CUSTOM_MUTATOR
from pyfuzz.search.coverage import Coverage
from pyfuzz.search.havoc import Batch, Material, fill_batch, mutator_deck
from pyfuzz.search.length import LengthLimit
from pyfuzz.search.plugin import Plugin
from pyfuzz.search.pool import Pool
from pyfuzz.search.rng import seeded
from pyfuzz.search.runner import Runner
from pyfuzz.search.scheduler import Scheduler
from pyfuzz.search.stages import Havoc, InPython, InTarget, PostProcessed, Stage
from pyfuzz.search.trim import trim

# In the scheduler's units.
_EXECUTION_COSTS = {"persistent": 100, "reset": 5000, "fork": 100_000}
_FAILURE_COSTS = {Status.TIMEOUT: 10_000_000, Status.OUT_OF_MEMORY: 1_000_000_000}
_CRASH_COST = 300_000
_FIRST_BATCH = 32
_ROOM_FOR_STRUCTURE = 4096
"""What libFuzzer gives a custom mutator from the start."""


@dataclass(frozen=True)
class SearchOptions:
    seed: int
    runs: int | None = None
    max_length: int | None = None
    tokens: Sequence[bytes] = ()
    plugin: Plugin | None = None


class Observer(Protocol):
    """While these are called, the batch still stands in the executor's channel."""

    def on_find(self, data: bytes, parent: int, stage: str) -> None: ...
    def on_failure(self, outcome: Outcome) -> None: ...
    def on_mutants(self, count: int) -> None: ...


class Search:
    def __init__(self, executor: Executor, options: SearchOptions, observer: Observer) -> None:
        channel = executor.channel
        self.corpus = Pool()
        self.coverage = Coverage(channel)
        self.scheduler = Scheduler(len(channel.seen), _EXECUTION_COSTS[executor.mode])
        self.runner = Runner(executor, options.runs, self._on_failure)
        self._executor = executor
        self._observer = observer
        self._rng = seeded(options.seed)
        self._stages = cycle(self._choose_stages(options))
        # A harness or plug-in that shapes its inputs may count on that shape.
        self._trims = CUSTOM_MUTATOR not in executor.executable.interface and not (
            options.plugin and options.plugin.post_processes
        )
        self._length = LengthLimit(options.max_length)
        if not self._trims or options.plugin:
            self._length.admit(_ROOM_FOR_STRUCTURE)
        self._parents = np.zeros(MAX_BATCH, np.int64)

    def add_seeds(self, seeds: Sequence[bytes]) -> list[Outcome]:
        """Run the seeds, whatever the budget. Those that end well join the corpus as they are."""
        outcomes: list[Outcome] = []
        if seeds and not self._executor.executions and self._executor.mode == "persistent":
            # What a harness sets up in its first call is not the first seed's doing.
            self._run_seeds(seeds[:1])
        while len(outcomes) < len(seeds) and not self._executor.interrupted():
            rest = seeds[len(outcomes) : len(outcomes) + MAX_BATCH]
            batch = self._run_seeds(rest)
            for outcome in batch:
                if outcome.status is Status.OK:
                    self._admit(rest[outcome.index], outcome)
            outcomes += batch
        return outcomes

    def add_parent(self, data: bytes) -> None:
        """Take an input with no coverage to its name, for when no seed ends well."""
        self.corpus.add(data)
        self.scheduler.add(np.zeros(0, np.uint32), len(data), work=0)
        self._length.admit(len(data))

    def step(self) -> None:
        """Run one batch of mutants."""
        executor, channel = self._executor, self._executor.channel
        # Early batches are small, so that the first finds are built on at once.
        room = self.runner.affordable(_FIRST_BATCH + executor.executions // 8)
        parents = self.scheduler.pick(self._rng, self._parents[:room])
        stage = next(self._stages)
        count = stage.fill(parents, self._length.value)
        outcomes = self.runner.run_batch(count, Reporting.NOVEL)

        count = executor.completed
        self._observer.on_mutants(count)
        self._length.count(count)
        self._charge(parents[:count], outcomes)
        finds = [(channel.input(each.index), each) for each in outcomes if each.status is Status.OK]
        for data, outcome in finds:
            self._consider(data, outcome, int(parents[outcome.index]), stage.name)
        self.runner.adapt_timeout()
        executor.recycle_if_bloated()

    def _choose_stages(self, options: SearchOptions) -> list[Stage]:
        """They take turns, a batch each."""
        executor, plugin = self._executor, options.plugin
        interface, shared = executor.executable.interface, (executor, self._rng, self.corpus)
        havoc = Havoc(*shared, options.tokens)
        executor.mutator = havoc.mutate
        stages: list[Stage] = [] if CUSTOM_MUTATOR in interface else [havoc]
        if plugin and plugin.mutates:
            stages.append(InPython(plugin.fuzz, *shared))
        if plugin and plugin.post_processes:
            stages = [PostProcessed(stage, plugin, executor) for stage in stages]
        if CUSTOM_MUTATOR in interface:
            stages.append(InTarget("custom", Mutation.CUSTOM, *shared))
        if CUSTOM_CROSS_OVER in interface:
            stages = [*stages * 3, InTarget("crossover", Mutation.CROSS_OVER, *shared)]
        return stages

    def _charge(self, parents: Integers, outcomes: list[Outcome]) -> None:
        channel = self._executor.channel
        self.scheduler.base_cost = _EXECUTION_COSTS[self._executor.mode]
        self.scheduler.charge(parents, channel.work, channel.sizes)
        for outcome in outcomes:
            if outcome.failed:
                cost = _FAILURE_COSTS.get(outcome.status, _CRASH_COST)
                self.scheduler.penalise(parents[outcome.index], cost)

    def _run_seeds(self, inputs: Sequence[bytes]) -> list[Outcome]:
        outcomes = self.runner.run_batch(self._executor.channel.load(inputs), Reporting.ALL)
        for outcome in outcomes:
            self.coverage.note_reached(outcome)
        return outcomes

    def _consider(self, data: bytes, outcome: Outcome, parent: int, stage: str) -> None:
        features = self.coverage.novel(outcome)
        if not len(features.edges):
            return
        trimmed = trim(data, features, self.runner, self.coverage) if self._trims else data
        reruns = self.runner.run_twice(trimmed)
        if len(reruns) == 2 and all(each.status is Status.OK for each in reruns):
            repeats = len(self.coverage.novel(reruns[-1]).edges) > 0
            is_new = self.coverage.has_new_edge(outcome) or self.coverage.has_new_edge(reruns[-1])
            self.coverage.compare(*reruns)
            if repeats and (is_new or len(self.coverage.novel(reruns[-1]).edges)):
                data, outcome = trimmed, reruns[-1]
            elif not is_new:
                return
        self._admit(data, outcome)
        self._observer.on_find(data, parent, stage)

    def _admit(self, data: bytes, outcome: Outcome) -> None:
        self.corpus.add(data)
        self.coverage.learn(outcome)
        self.scheduler.add(outcome.edges, len(data), int(outcome.counts.sum()))
        self._length.admit(len(data))

    def _on_failure(self, outcome: Outcome) -> None:
        self.coverage.note_reached(outcome)
        self._observer.on_failure(outcome)


def load_kernels() -> None:
    """Load or compile the hot loops now, so that the first batch does not."""
    rng, nothing = seeded(0), np.zeros(1, np.uint32)
    scheduler = Scheduler(edge_count=1, base_cost=1)
    scheduler.add(nothing, size=0, work=0)
    parents = scheduler.pick(rng, np.zeros(1, np.int64))
    scheduler.charge(parents, nothing, nothing)
    strings = Pool([b""]).strings
    material = Material(strings, strings, mutator_deck(has_tokens=False))
    fill_batch(rng, material, parents, 1, Batch(np.zeros(1, np.uint8), nothing, nothing))
