"""The ways of filling a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pyfuzz.executor.executor import Executor, Mutation
from pyfuzz.jit import Bytes, Integers
from pyfuzz.search.havoc import BATCH_BYTES, Batch, Material, fill_batch, mutate, mutator_deck
from pyfuzz.search.plugin import Plugin
from pyfuzz.search.pool import Pool
from pyfuzz.search.rng import Rng, draw


class Stage(Protocol):
    @property
    def name(self) -> str: ...

    def fill(self, parents: Integers, length_limit: int) -> int:
        """Put a mutant of each parent into the executor's batch, and return how many fitted."""


class Havoc:
    name = "havoc"

    def __init__(self, executor: Executor, rng: Rng, corpus: Pool, tokens: Sequence[bytes]) -> None:
        channel = executor.channel
        self._batch = Batch(channel.data, channel.offsets, channel.sizes)
        self._rng, self._corpus, self._tokens = rng, corpus, Pool(tokens)
        self._deck = mutator_deck(has_tokens=bool(tokens))

    def fill(self, parents: Integers, length_limit: int) -> int:
        return fill_batch(self._rng, self._material(), parents, length_limit, self._batch)

    def mutate(self, buffer: Bytes, size: int) -> int:
        """What LLVMFuzzerMutate does."""
        return mutate(self._rng, self._material(), buffer, size)

    def _material(self) -> Material:
        return Material(self._corpus.strings, self._tokens.strings, self._deck)


@dataclass(frozen=True)
class InTarget:
    """The harness's own mutator or cross-over, which the runtime calls on each parent."""

    name: str
    mutation: Mutation
    executor: Executor
    rng: Rng
    corpus: Pool

    def fill(self, parents: Integers, length_limit: int) -> int:
        channel = self.executor.channel
        parents = parents[: max(1, BATCH_BYTES // length_limit)]
        if self.mutation is Mutation.CROSS_OVER:  # Neighbours are partners, so they must differ.
            np.random.default_rng(draw(self.rng)).shuffle(parents)
        for index, parent in enumerate(parents.tolist()):
            channel.put(index, index * length_limit, self.corpus[parent][:length_limit])
        self.executor.mutate_next_batch(self.mutation, length_limit, draw(self.rng))
        return len(parents)


@dataclass(frozen=True)
class InPython:
    """A plug-in's `fuzz`."""

    fuzz: Callable[[bytes, bytes, int], bytes]
    executor: Executor
    rng: Rng
    corpus: Pool
    name = "python"

    def fill(self, parents: Integers, length_limit: int) -> int:
        others = np.random.default_rng(draw(self.rng)).integers(len(self.corpus), size=len(parents))
        pairs = zip(parents.tolist(), others.tolist(), strict=True)
        mutants = [self.fuzz(self.corpus[a], self.corpus[b], length_limit) for a, b in pairs]
        return self.executor.channel.load(mutants)


@dataclass(frozen=True)
class PostProcessed:
    """Another stage's mutants, mended by a plug-in. What is run is also what is saved."""

    stage: Stage
    plugin: Plugin
    executor: Executor

    @property
    def name(self) -> str:
        return self.stage.name

    def fill(self, parents: Integers, length_limit: int) -> int:
        channel = self.executor.channel
        mutants = map(channel.input, range(self.stage.fill(parents, length_limit)))
        return channel.load([self.plugin.post_process(each) for each in mutants])
