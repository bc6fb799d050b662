"""The stages of the user's own mutators, in the harness or in Python."""

import numpy as np

from pyfuzz.executor.executor import Mutation
from pyfuzz.executor.failure import Failure
from pyfuzz.executor.outcome import Reporting
from pyfuzz.jit import Integers
from pyfuzz.runtime import CUSTOM_CROSS_OVER, CUSTOM_MUTATOR
from pyfuzz.search import tuning
from pyfuzz.search.budget import Share
from pyfuzz.search.havoc import BATCH_BYTES
from pyfuzz.search.rng import draw
from pyfuzz.search.stages.stage import MutatingStage
from pyfuzz.search.state import State


class CustomMutatorStage(MutatingStage):
    """Mutating is a batch of its own, so a failure in it is never blamed on an input."""

    name, function = "custom", CUSTOM_MUTATOR

    @classmethod
    def applies(cls, state: State) -> bool:
        return cls.function in state.interface

    def fill(self, parents: Integers, length_limit: int) -> int:
        state, executor = self.state, self.state.runner.executor
        parents = parents[: max(1, BATCH_BYTES // length_limit)]
        is_cross_over = self.function == CUSTOM_CROSS_OVER
        if is_cross_over:  # Each is crossed with the next, so neighbours must differ.
            np.random.default_rng(draw(state.rng)).shuffle(parents)
        mutation = Mutation(is_cross_over, length_limit, draw(state.rng), state.havoc.mutate)
        options = state.runner.users_limits._replace(
            reporting=Reporting.FAILURES, mutation=mutation, stop_on_failure=True, stack_samples=1
        )
        for _ in range(2):  # An input may have damaged the process, so a fresh one gets a try.
            for index, parent in enumerate(parents.tolist()):
                executor.channel.put(
                    index, index * length_limit, state.corpus[parent][:length_limit]
                )
            if not (failures := executor.run_batch(len(parents), options)):
                return executor.completed
        state.outbox.report.mutator_failure = self.function, Failure.of(failures[0], executor)
        return failures[0].index


class CrossOverStage(CustomMutatorStage):
    name, function, share = "crossover", CUSTOM_CROSS_OVER, Share(tuning.CROSS_OVER_SHARE)


class PythonMutatorStage(MutatingStage):
    name = "python"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        # A series that `fuzz_count` has asked for may go on into the next batch.
        self._parent = self._calls_left = 0

    @classmethod
    def applies(cls, state: State) -> bool:
        return bool(state.mutator and state.mutator.mutates)

    def fill(self, parents: Integers, length_limit: int) -> int:
        corpus, mutator = self.state.corpus, self.state.mutator
        assert mutator
        others = np.random.default_rng(draw(self.state.rng)).integers(
            len(corpus), size=len(parents)
        )
        mutants: list[bytes] = []
        for place, other in enumerate(others.tolist()):
            if not self._calls_left:
                self._parent = int(parents[place])
                count = mutator.fuzz_count(corpus[self._parent])
                self._calls_left = 1 if count is None else count
            if self._calls_left:
                self._calls_left -= 1
                parents[len(mutants)] = self._parent
                mutants.append(mutator.fuzz(corpus[self._parent], corpus[other], length_limit))
        # A batch must cost something, or this stage would keep its turn for ever.
        return self.state.runner.channel.load(mutants or [corpus[int(parents[0])]])
