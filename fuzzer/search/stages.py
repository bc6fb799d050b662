"""The ways of filling a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.executor import Executor, Mutation
from pyfuzz.jit import Bytes, Integers
from pyfuzz.runtime import CUSTOM_CROSS_OVER, CUSTOM_MUTATOR
from pyfuzz.search.bandit import Bandit
from pyfuzz.search.havoc import BATCH_BYTES, WEIGHTS, Batch, Material, Mutator, fill_batch, mutate
from pyfuzz.search.plugin import Plugin
from pyfuzz.search.pool import Pool
from pyfuzz.search.rng import Rng, draw

_DECK_SIZE, _MUTATOR_FLOOR = 256, 0.3
_ALL = np.arange(len(Mutator))


class Stage(Protocol):
    @property
    def name(self) -> str: ...

    def fill(self, parents: Integers, length_limit: int) -> int:
        """Put a mutant of each parent into the executor's batch, and return how many fitted."""


class Havoc:
    """Stacks of small random edits, each used as often as it pays on this target."""

    name = "havoc"

    def __init__(self, executor: Executor, rng: Rng, corpus: Pool, tokens: Sequence[bytes]) -> None:
        channel = executor.channel
        self.programs_tokens = Pool()
        self._batch = Batch(channel.data, channel.offsets, channel.sizes)
        self._rng, self._corpus, self._users_tokens = rng, corpus, Pool(tokens)
        weights = WEIGHTS if tokens else WEIGHTS | {Mutator.USERS_TOKEN: 0}
        self._bandit = Bandit([weights[each] for each in Mutator], _MUTATOR_FLOOR)
        self._used = np.zeros(MAX_BATCH, np.uint32)
        self._deal()

    def fill(self, parents: Integers, length_limit: int) -> int:
        material = self._material()
        return fill_batch(self._rng, material, parents, length_limit, self._batch, self._used)

    def mutate(self, buffer: Bytes, size: int) -> int:
        """What LLVMFuzzerMutate does."""
        return mutate(self._rng, self._material(), buffer, size)

    def learn(self, count: int, rewards: dict[int, float]) -> None:
        """Take in what the last batch's mutants were worth, by their places."""
        self._bandit.charge(_ALL, count * self._shares)
        if rewards:
            bits = self._used[list(rewards), None] >> _ALL & 1
            self._bandit.reward(_ALL, np.array(list(rewards.values())) @ bits)
            self._deal()

    def _deal(self) -> None:
        self._shares = self._bandit.shares()
        counts = np.ceil(_DECK_SIZE * self._shares).astype(np.int64)
        self._deck = np.repeat(np.arange(len(Mutator), dtype=np.uint8), counts)

    def _material(self) -> Material:
        tokens = self._users_tokens.strings, self.programs_tokens.strings
        return Material(self._corpus.strings, *tokens, self._deck)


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


def mutating_stages(
    executor: Executor, havoc: Havoc, rng: Rng, corpus: Pool, plugin: Plugin | None
) -> list[Stage]:
    """They take turns, a batch each."""
    interface, shared = executor.executable.interface, (executor, rng, corpus)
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
