"""The stages of the user's own mutators, in the harness or in Python."""

import numpy as np

from pyfuzz.executor.executor import Mutation, Serve
from pyfuzz.executor.failure import Failure
from pyfuzz.executor.outcome import Reporting
from pyfuzz.runtime import CUSTOM_CROSS_OVER, CUSTOM_MUTATOR
from pyfuzz.search import tuning
from pyfuzz.search.budget import Share
from pyfuzz.search.cmplog import Log
from pyfuzz.search.havoc import BATCH_BYTES
from pyfuzz.search.jit import Bytes, Integers
from pyfuzz.search.rng import draw
from pyfuzz.search.stages.cmplog import CmpLogStage
from pyfuzz.search.stages.stage import MutatingStage
from pyfuzz.search.state import State

_MAX_EDITS, _MUTANTS_PER_COMPARISON = 256, 8


def _mutate(state: State, function: str, inputs: list[bytes], limit: int, serve: Serve) -> int:
    """Have the harness mutate the inputs into the channel, and return how many it did.

    That is a batch of its own, so a failure in it is never blamed on an input.
    """
    executor, inputs = state.runner.executor, inputs[: max(1, BATCH_BYTES // limit)]
    mutation = Mutation(function == CUSTOM_CROSS_OVER, limit, draw(state.rng), serve)
    options = state.runner.users_limits._replace(
        reporting=Reporting.FAILURES, mutation=mutation, stop_on_failure=True, stack_samples=1
    )
    for _ in range(2):  # An input may have damaged the process, so a fresh one gets a try.
        for index, data in enumerate(inputs):
            executor.channel.put(index, index * limit, data[:limit])
        if not (failures := executor.run_batch(len(inputs), options)):
            return executor.completed
    state.outbox.report.mutator_failure = function, Failure.of(failures[0], executor)
    return failures[0].index


class CustomMutatorStage(MutatingStage):
    name, function = "custom", CUSTOM_MUTATOR

    @classmethod
    def applies(cls, state: State) -> bool:
        return cls.function in state.interface

    def fill(self, parents: Integers, length_limit: int) -> int:
        state = self.state
        if self.function == CUSTOM_CROSS_OVER:  # Each is crossed with the next, which must differ.
            np.random.default_rng(draw(state.rng)).shuffle(parents)
        inputs = [state.corpus[parent] for parent in parents.tolist()]
        return _mutate(state, self.function, inputs, length_limit, state.havoc.mutate)


class CustomSolvingStage(CmpLogStage):
    """Substitutes in whatever the harness's mutator passes to LLVMFuzzerMutate.

    That may be one field, or the input decoded. The mutator then makes a whole input of it.
    """

    @classmethod
    def applies(cls, state: State) -> bool:
        return CustomMutatorStage.applies(state)

    def vary(self, data: bytes) -> bytes:
        count = self._run_mutator([data], self.state.havoc.mutate)
        return self.state.runner.channel.input(0) if count else data

    def edit(self, data: bytes, parent: int, log: Log, limit: int) -> int:
        waiting: dict[tuple[bytes, int], list[bytes]] = {}

        def substitute(buffer: Bytes, size: int) -> int:
            if (key := (buffer[:size].tobytes(), len(buffer))) not in waiting:
                edits = self.state.substitution.edits(key[0], log, len(buffer), _MAX_EDITS)
                waiting[key] = edits[::-1]
            if not waiting[key]:
                return self.state.havoc.mutate(buffer, size)
            edited = waiting[key].pop()
            buffer[: len(edited)] = np.frombuffer(edited, np.uint8)
            return len(edited)

        count = min(_MUTANTS_PER_COMPARISON * len(log.entries), _MAX_EDITS)
        return self._run_mutator([data] * count, substitute) if count else 0

    def _run_mutator(self, inputs: list[bytes], serve: Serve) -> int:
        limit = self.state.corpus.length_limit.for_parent(len(inputs[0]), len(inputs[0]) // 4)
        return _mutate(self.state, CUSTOM_MUTATOR, inputs, limit, serve)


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
