"""What a stage is, and the two usual shapes of one."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.outcome import Outcome
from pyfuzz.runtime import CUSTOM_MUTATOR
from pyfuzz.search import tuning
from pyfuzz.search.budget import Share
from pyfuzz.search.evaluator import NOTHING
from pyfuzz.search.jit import Integers
from pyfuzz.search.state import State


class Result(NamedTuple):
    cost: float = 0
    """In units of work. It must be above 0, unless the stage is paid by the clock."""
    reward: float = 0


class Stage(ABC):
    """Only `step` is required. The other methods are hooks."""

    name: str
    """Its finds carry this in their file names."""
    share: Share
    charges_parents = False
    """Whether its inputs count as their parents' share of the scheduler's time."""
    keeps_hit_counts = True
    """Whether a new hit count is enough for one of its inputs to join the corpus."""

    def __init__(self, state: State) -> None:
        self.state = state

    @classmethod
    def applies(cls, state: State) -> bool:
        return True

    @abstractmethod
    def step(self) -> Result | None:
        """Do about one batch of work. Returns None if there is none."""

    def on_batch(self, parents: Integers, outcomes: list[Outcome]) -> None:
        """Called after any stage's batch, which is still in the channel."""

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        """Called for each new corpus entry."""

    def review(self) -> None:
        """Called between batches, at growing intervals of counted work."""

    def finish(self) -> int:
        """Do part of what must be done before the run ends, and return how much is left."""
        return 0


class MutatingStage(Stage):
    """Makes one mutant of each parent that the scheduler picks."""

    share, charges_parents = Share(tuning.MUTATION_SHARE), True

    @abstractmethod
    def fill(self, parents: Integers, length_limit: int) -> int:
        """Put the mutants into the channel, and return how many fitted."""

    def learn(self, count: int, rewards: dict[int, float]) -> None:
        """`rewards` are for the finds among the last `count` mutants, by their places."""

    def step(self) -> Result:
        state, runner, lengths = self.state, self.state.runner, self.state.corpus.length_limit
        room = min(tuning.FIRST_BATCH + runner.executions // tuning.BATCH_GROWTH, MAX_BATCH)
        parents = state.scheduler.pick(state.rng, runner.affordable(room))
        longest = int(state.corpus.records["size"][parents[:: tuning.MUTANTS_PER_PICK]].max())
        count = self.fill(parents, lengths.for_parent(longest, growth=longest // 4))
        lengths.count(count)
        count, cost, _, rewards = state.evaluator.evaluate(parents[:count], self)
        self.learn(count, rewards)
        return Result(cost, sum(rewards.values()))


class SolvingStage(Stage):
    """Edits one input by what the cmplog build shows of its comparisons."""

    @classmethod
    def applies(cls, state: State) -> bool:
        return CUSTOM_MUTATOR not in state.interface

    def logging_cost(self, parent: int) -> float:
        """Of one run of the cmplog build."""
        runner, corpus = self.state.runner, self.state.corpus
        unpaid = max(int(corpus.records["fuel"][parent]) - runner.limits.fuel, 0)
        work = max(corpus.cost(parent) - runner.base_cost - unpaid, 0)
        return runner.base_cost + tuning.CMPLOG_SLOWDOWN * work

    def evaluate(self, count: int, parent: int, logged: int) -> Result:
        """Run the edits in the channel, which it took `logged` runs of the cmplog build to make."""
        parents = np.full(self.state.runner.affordable(count), parent)
        _, cost, _, rewards = self.state.evaluator.evaluate(parents, self) if count else NOTHING
        cost += logged * self.logging_cost(parent)
        return Result(tuning.SOLVER_STEP_COST + cost, sum(rewards.values()))
