"""The fuzzing loop: pick, mutate, run, and keep what is new."""

import statistics
from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import cycle
from typing import NamedTuple, Protocol

import numpy as np

from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Outcome, Reporting, Status
from pyfuzz.jit import Integers
from pyfuzz.passes.decoding import Decoder
from pyfuzz.passes.table import EdgeTable
from pyfuzz.runtime import CUSTOM_MUTATOR
from pyfuzz.search.bandit import Bandit
from pyfuzz.search.comparer import SLOWDOWN, Comparer
from pyfuzz.search.costly import CostlyInputs
from pyfuzz.search.feedback import Feedback
from pyfuzz.search.finds import Refiner
from pyfuzz.search.length import LengthLimit
from pyfuzz.search.options import SearchOptions
from pyfuzz.search.plugin import Plugin
from pyfuzz.search.policies import Policy
from pyfuzz.search.pool import Pool
from pyfuzz.search.rng import seeded
from pyfuzz.search.runner import Runner
from pyfuzz.search.scheduler import MUTANTS_PER_PICK, Scheduler
from pyfuzz.search.solver import Solver
from pyfuzz.search.stages import Havoc, mutating_stages
from pyfuzz.search.tokens import programs_tokens

# In the scheduler's units.
_EXECUTION_COSTS = {"persistent": 100, "reset": 5000, "fork": 100_000}
_FAILURE_COSTS = {Status.TIMEOUT: 10_000_000, Status.OUT_OF_MEMORY: 1_000_000_000}
_CRASH_COST = 300_000
_STEP_COST = 200_000
"""Of the Python in one step of the solver."""
_REVIEW_COST, _REVIEW_GROWTH = 2000, 1.3

_SHARES, _FLOOR = (0.85, 0.13, 0.02), 0.25
"""Of the work, for each way of searching, before its results are known."""
_BUCKET_REWARD = 0.1
"""For a find with a new hit count, beside 1 for a new edge."""
_UNFORCED_EVERY = 8
"""Batches. The code that handles a wrong checksum needs fuzzing too."""
_FIRST_BATCH = 32
_ROOM_FOR_OPERANDS = 64
_ROOM_FOR_STRUCTURE = 4096
"""What libFuzzer gives a custom mutator from the start."""


class _Way(IntEnum):
    MUTATE = 0
    SUBSTITUTE = 1
    DESCEND = 2


class _Find(NamedTuple):
    data: bytes
    outcome: Outcome
    was_forced: bool


class Observer(Protocol):
    def on_find(self, data: bytes, parent: int, stage: str) -> None: ...

    # While these two are called, the batch still stands in the executor's channel.
    def on_failure(self, outcome: Outcome) -> None: ...
    def on_mutants(self, count: int) -> None: ...


class Search:
    def __init__(
        self,
        executor: Executor,
        comparing: Executor,
        table: EdgeTable,
        options: SearchOptions,
        observer: Observer,
    ) -> None:
        channel = executor.channel
        plugin = Plugin(options.mutator, options.seed) if options.mutator else None
        self.corpus = Pool()
        self._decoder = Decoder(table)
        self.feedback = Feedback(channel, self._decoder)
        self.scheduler = Scheduler(len(channel.seen), _EXECUTION_COSTS[executor.mode])
        self.runner = Runner(executor, options.runs, self._on_failure)
        self._executor, self._table, self._observer = executor, table, observer
        self._rng = seeded(options.seed)
        self._policy = Policy(options.schedule, table) if options.schedule != "favoured" else None
        self._comparer = Comparer(comparing, self.runner, table.comparisons)
        self._solver = Solver(self._comparer, table, self.feedback, channel, self._rng)
        self._havoc = Havoc(executor, self._rng, self.corpus, options.tokens)
        self._stages = cycle(mutating_stages(executor, self._havoc, self._rng, self.corpus, plugin))
        # A harness or plug-in that shapes its inputs may count on that shape.
        is_shaped = CUSTOM_MUTATOR in executor.executable.interface or bool(
            plugin and plugin.post_processes
        )
        self._refiner = Refiner(self.runner, self.feedback, self._solver.checksums, not is_shaped)
        self._length = LengthLimit(options.max_length)
        if is_shaped or plugin:
            self._length.admit(_ROOM_FOR_STRUCTURE)
        self._bandit = Bandit(_SHARES if not is_shaped else (1, 0, 0), floor=_FLOOR)
        self._costly = CostlyInputs(executor.options.memory_mb << 20)
        self._debts = np.zeros(len(_Way))
        self._parents = np.zeros(MAX_BATCH, np.int64)
        self._batches = 0
        self._spent = self._next_review = 0.0

    def add_seeds(self, seeds: Sequence[bytes]) -> list[Outcome]:
        """Run the seeds, whatever the budget. Those that end well join the corpus as they are."""
        outcomes: list[Outcome] = []
        if seeds and not self._executor.executions and self._executor.mode == "persistent":
            # What a harness sets up in its first call is not the first seed's doing.
            self._run_seeds(self._executor.channel.load(seeds[:1]))
        for _, count in self._executor.batches(seeds):
            outcomes += self._run_seeds(count)
        for data, outcome in zip(seeds, outcomes, strict=False):
            if outcome.status is Status.OK:
                self._admit(data, outcome)
        return outcomes

    def take_in(self, inputs: Sequence[bytes]) -> list[int]:
        """Run another worker's finds. Returns the places of those that are news here too."""
        kept: list[int] = []
        self.runner.allow_everything()
        if inputs and not self._executor.executions:  # It sets the harness up, and the budget.
            self._run_seeds(self._executor.channel.load(inputs[:1]))
        with self._executor.uncounted():
            for start, count in self._executor.batches(inputs):
                for outcome in self.runner.run_batch(count, Reporting.NOVEL):
                    if outcome.status is Status.OK:
                        kept.append(start + outcome.index)
                        self._admit(inputs[kept[-1]], outcome, is_solved=True)
        return kept

    def add_parent(self, data: bytes) -> None:
        """Take an input with no coverage to its name, for when no seed ends well."""
        self.corpus.add(data)
        self.scheduler.add(np.zeros(0, np.uint32), len(data), work=0)
        self._length.admit(len(data))

    def step(self) -> None:
        """Run one batch, of the way of searching that is furthest behind its share."""
        if self._spent >= self._next_review:
            self._review()
        self.scheduler.base_cost = _EXECUTION_COSTS[self._executor.mode]
        if costly := self._costly.take(self._spent):
            self._run_costly(*costly)
        self.runner.allocation_budget = self._costly.budget
        self.runner.adapt_timeout()
        way = _Way(int(self._debts.argmax()))
        cost, reward = (self._mutate, self._substitute, self._descend)[way]()
        self._bandit.charge(way, cost)
        self._bandit.reward(way, reward)
        self._debts += cost * self._bandit.shares()
        self._debts[way] -= cost
        self._spent += cost
        self._executor.recycle_if_bloated()

    def _review(self) -> None:
        """Follow the frontier: often at first, when it moves fast, and then ever more seldom."""
        covered = self.feedback.covered
        self._havoc.programs_tokens = programs_tokens(self._table, covered)
        if self._policy:
            self.scheduler.prefer(self._decoder.by_counter(self._policy.worth(covered)))
        self._next_review = _REVIEW_GROWTH * self._spent + _REVIEW_COST * len(self._table.edges)

    def _mutate(self) -> tuple[float, float]:
        # Early batches are small, so that the first finds are built on at once.
        room = self.runner.affordable(_FIRST_BATCH + self._executor.executions // 8)
        parents = self.scheduler.pick(self._rng, self._parents[:room])
        stage = next(self._stages)
        longest = self.corpus.longest(parents[::MUTANTS_PER_PICK])
        count = stage.fill(parents, self._length.allowing(longest, growth=longest // 4))
        finds, count = self._run(count, parents)
        self._length.count(count)
        cost = self.scheduler.charge(
            parents[:count], self.runner.channel.work, self.runner.channel.sizes
        )
        rewards = self._keep(finds, parents, stage.name)
        if stage is self._havoc:
            self._havoc.learn(count, rewards)
        return cost, sum(rewards.values())

    def _substitute(self) -> tuple[float, float]:
        data = self._solver.choose(
            self.corpus, lambda: int(self.scheduler.pick(self._rng, self._parents[:1])[0])
        )
        limit = self._length.allowing(len(data), growth=_ROOM_FOR_OPERANDS)
        return self._solve(lambda: self._solver.substitute(data, limit), "solve")

    def _descend(self) -> tuple[float, float]:
        return self._solve(self._solver.descend, "descend")

    def _solve(self, fill: Callable[[], int], stage: str) -> tuple[float, float]:
        before = self._comparer.executions
        count = self.runner.affordable(fill())
        logged = self._comparer.executions - before
        parents = np.full(count, self._solver.parent)
        finds, count = self._run(count, parents)
        cost = _STEP_COST + self.scheduler.cost_of(self._solver.parent) * (
            count + SLOWDOWN * logged
        )
        return cost, sum(self._keep(finds, parents, stage).values())

    def _run_costly(self, data: bytes, parent: int) -> None:
        """Once and untrimmed, since each run is dear."""
        data = self._solver.checksums.repair(data) or data
        self.runner.allow_everything()
        for outcome in self.runner.run([data], Reporting.ALL):
            if outcome.status is Status.OK and self.feedback.has_new_edge(outcome):
                self._admit(data, outcome)
                self._observer.on_find(data, parent, "costly")

    def _run(self, count: int, parents: Integers) -> tuple[list[_Find], int]:
        """Run the batch. Returns its finds, and how many inputs ran."""
        channel = self.runner.channel
        self._batches += 1
        with self._refiner.forcing(self._batches % _UNFORCED_EVERY != 0):
            outcomes, forced = (
                self.runner.run_batch(count, Reporting.NOVEL),
                self._refiner.is_forcing,
            )
        self._observer.on_mutants(self._executor.completed)
        for outcome in outcomes:
            if outcome.failed:
                cost = _FAILURE_COSTS.get(outcome.status, _CRASH_COST)
                self.scheduler.penalise(parents[outcome.index], cost)
            if outcome.status is Status.OVERSIZED:
                self._costly.add(channel.input(outcome.index), outcome, int(parents[outcome.index]))
        finds = [
            _Find(channel.input(n.index), n, forced) for n in outcomes if n.status is Status.OK
        ]
        return finds, self._executor.completed

    def _keep(self, finds: list[_Find], parents: Integers, stage: str) -> dict[int, float]:
        """Returns what each kept find is worth, by its place in the batch."""
        rewards = {}
        for find in finds:
            if refined := self._refiner.refine(*find):
                index = find.outcome.index
                rewards[index] = 1.0 if self._admit(*refined) else _BUCKET_REWARD
                self._observer.on_find(refined[0], int(parents[index]), stage)
        self._refiner.retry_failures()
        return rewards

    def _run_seeds(self, count: int) -> list[Outcome]:
        outcomes = self.runner.run_batch(count, Reporting.ALL)
        for outcome in outcomes:
            self.feedback.note_reached(outcome)
        self._costly.allow(statistics.median_low(each.allocated for each in outcomes))
        return outcomes

    def _admit(self, data: bytes, outcome: Outcome, is_solved: bool = False) -> bool:
        """Tells whether it brought a new edge."""
        is_new = self.feedback.learn(outcome)
        if is_new:
            self._solver.note_new_edge(None if is_solved else len(self.corpus))
        self.corpus.add(data)
        self.scheduler.add(outcome.edges, len(data), int(outcome.counts.sum()))
        self._length.admit(len(data))
        return is_new

    def _on_failure(self, outcome: Outcome) -> None:
        if self._refiner.is_forcing:
            self._refiner.hold_failure(outcome)
        else:
            self.feedback.note_reached(outcome)
            self._observer.on_failure(outcome)
