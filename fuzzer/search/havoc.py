"""Havoc: stacks of small random edits."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.search import mutators, structure, tuning
from pyfuzz.search.budget import Bandit
from pyfuzz.search.corpus import Corpus, Strings, pack, span
from pyfuzz.search.jit import Bytes, Integers, inlined, kernel, move
from pyfuzz.search.rng import Rng, below
from pyfuzz.search.spans import Spans, learn_spans, no_spans, replace_span
from pyfuzz.search.vocabulary import Tokens, Vocabulary

BATCH_BYTES = 1 << 20
"""A batch ends once it is this large, so that it stays in the processor's cache."""

_STACK_DEPTHS = np.array([1, 1, 1, 2, 2, 2, 4, 6])
_DECK_SIZE = 256


class Mutator(IntEnum):
    INSERT_BYTE = 0
    INSERT_RUN = 1
    USERS_TOKEN = 2
    PROGRAMS_TOKEN = 3
    LEARNED_TOKEN = 4
    BORROW_BLOCK = 5
    BORROW_PHRASE = 6
    BORROW_RECORD = 7
    SPLICE = 8
    REPLACE_SPAN = 9
    # From here on they need a byte to work on.
    FLIP_BIT = 10
    SET_RANDOM_BYTE = 11
    SET_INTERESTING = 12
    ADD_SMALL = 13
    DELETE_BLOCK = 14
    DELETE_PHRASE = 15
    COPY_BLOCK = 16
    CLONE_BLOCK = 17
    RESIZE_RECORD = 18
    CHANGE_NUMBER = 19


WEIGHTS = {
    Mutator.INSERT_BYTE: 3,
    Mutator.INSERT_RUN: 1,
    Mutator.USERS_TOKEN: 6,
    Mutator.PROGRAMS_TOKEN: 8,
    Mutator.LEARNED_TOKEN: 8,
    Mutator.BORROW_BLOCK: 6,
    Mutator.BORROW_PHRASE: 5,
    Mutator.BORROW_RECORD: 1,
    Mutator.SPLICE: 2,
    Mutator.REPLACE_SPAN: 12,
    Mutator.FLIP_BIT: 2,
    Mutator.SET_RANDOM_BYTE: 4,
    Mutator.SET_INTERESTING: 2,
    Mutator.ADD_SMALL: 2,
    Mutator.DELETE_BLOCK: 2,
    Mutator.DELETE_PHRASE: 1,
    Mutator.COPY_BLOCK: 2,
    Mutator.CLONE_BLOCK: 3,
    Mutator.RESIZE_RECORD: 1,
    Mutator.CHANGE_NUMBER: 1,
}
"""How often each is used, until its results on the target are known."""


class Material(NamedTuple):
    """What mutants are made from."""

    corpus: Strings
    tokens: Tokens
    spans: Spans
    deck: Bytes
    """Each mutator, as many times as its weight."""


class Batch(NamedTuple):
    data: Bytes
    offsets: NDArray[np.uint32]
    sizes: NDArray[np.uint32]

    @classmethod
    def with_room(cls, count: int, length_limit: int) -> Batch:
        """One outside the channel."""
        data = np.empty(min(count * length_limit, BATCH_BYTES + length_limit), np.uint8)
        return cls(data, np.empty(count, np.uint32), np.empty(count, np.uint32))

    def inputs(self, count: int) -> list[bytes]:
        spans = zip(self.offsets[:count].tolist(), self.sizes[:count].tolist(), strict=True)
        return [self.data[start : start + size].tobytes() for start, size in spans]


class Havoc:
    """Uses each mutator as often as it finds things on this target."""

    def __init__(self, rng: Rng, corpus: Corpus, vocabulary: Vocabulary) -> None:
        self._rng, self._corpus, self.vocabulary = rng, corpus, vocabulary
        self._spans, has_dictionary = no_spans(), len(vocabulary.tokens.users.data) > 0
        weights = WEIGHTS if has_dictionary else WEIGHTS | {Mutator.USERS_TOKEN: 0}
        self._bandit = Bandit([weights[each] for each in Mutator], tuning.MUTATOR_FLOOR)
        self._deal()

    def fill(self, batch: Batch, sources: Strings, parents: Integers, length_limit: int) -> int:
        """Write a mutant of each parent among the `sources`, and return how many fitted."""
        self._used = np.empty(len(parents), np.uint32)
        material = Material(self._corpus.strings, self.vocabulary.tokens, self._spans, self._deck)
        return fill_batch(self._rng, material, sources, parents, length_limit, batch, self._used)

    def mutants(self, data: bytes, count: int, length_limit: int) -> list[bytes]:
        batch = Batch.with_room(count, length_limit)
        return batch.inputs(self.fill(batch, pack([data]), np.zeros(count, np.int64), length_limit))

    def mutate(self, buffer: Bytes, size: int) -> int:
        """LLVMFuzzerMutate: a batch of one, which is written over its parent."""
        batch = Batch(buffer, np.zeros(1, np.uint32), np.zeros(1, np.uint32))
        self.fill(batch, Strings(buffer, np.array([0, size])), np.zeros(1, np.int64), len(buffer))
        return int(batch.sizes[0])

    def learn(self, count: int, rewards: dict[int, float]) -> None:
        """`rewards` are for the last batch's finds, by their places in it."""
        used = self._used[list(rewards), None] >> np.arange(len(Mutator)) & 1
        earned = np.array(list(rewards.values())) @ used
        self._bandit.record(slice(None), count * self._shares, earned)
        if rewards:
            self._deal()

    def study(self, index: int) -> None:
        """Learn from an entry that has a new feature."""
        entry, (data, bounds) = self._corpus.entries[index], self._corpus.strings
        learn_spans(self._rng, self._spans, data, bounds[index], bounds[index + 1])
        if entry.parent is not None:
            self.vocabulary.learn(entry.data, entry.parent)

    def _deal(self) -> None:
        self._shares = self._bandit.shares()
        counts = np.ceil(_DECK_SIZE * self._shares).astype(np.int64)
        self._deck = np.repeat(np.arange(len(Mutator), dtype=np.uint8), counts)


@inlined
def apply(mutator: int, rng: Rng, buffer: Bytes, size: int, material: Material) -> int:
    if mutator == Mutator.INSERT_RUN:
        return mutators.insert_run(rng, buffer, size)
    if mutator == Mutator.REPLACE_SPAN:
        return replace_span(rng, buffer, size, material.corpus.data, material.spans)
    if Mutator.USERS_TOKEN <= mutator <= Mutator.LEARNED_TOKEN:
        return structure.put_token(
            rng, buffer, size, material.tokens[mutator - Mutator.USERS_TOKEN]
        )
    if mutator == Mutator.BORROW_PHRASE:
        return structure.borrow_phrase(rng, buffer, size, material.corpus)
    if mutator == Mutator.BORROW_RECORD:
        return structure.borrow_record(rng, buffer, size, material.corpus)
    if mutator == Mutator.BORROW_BLOCK:
        return mutators.borrow_block(rng, buffer, size, material.corpus)
    if mutator == Mutator.SPLICE:
        return mutators.splice(rng, buffer, size, material.corpus)
    if mutator == Mutator.INSERT_BYTE or size == 0:
        return mutators.insert_byte(rng, buffer, size)
    if mutator == Mutator.FLIP_BIT:
        return mutators.flip_bit(rng, buffer, size)
    if mutator == Mutator.SET_RANDOM_BYTE:
        return mutators.set_random_byte(rng, buffer, size)
    if mutator == Mutator.SET_INTERESTING:
        return mutators.set_interesting(rng, buffer, size)
    if mutator == Mutator.ADD_SMALL:
        return mutators.add_small(rng, buffer, size)
    if mutator == Mutator.DELETE_BLOCK:
        return mutators.delete_block(rng, buffer, size)
    if mutator == Mutator.DELETE_PHRASE:
        return structure.delete_phrase(rng, buffer, size)
    if mutator == Mutator.RESIZE_RECORD:
        return structure.resize_record(rng, buffer, size)
    if mutator == Mutator.COPY_BLOCK:
        return mutators.copy_block(rng, buffer, size)
    if mutator == Mutator.CLONE_BLOCK:
        return mutators.clone_block(rng, buffer, size)
    return mutators.change_number(rng, buffer, size)


@kernel
def fill_batch(
    rng: Rng,
    material: Material,
    sources: Strings,
    parents: Integers,
    length_limit: int,
    batch: Batch,
    used: NDArray[np.uint32],
) -> int:
    """`used` gets a bit for each mutator that a mutant has been through."""
    end = 0
    for index, parent in enumerate(parents):
        if (index and end + length_limit > len(batch.data)) or end > BATCH_BYTES:
            return index
        buffer = batch.data[end : end + length_limit]
        start, size = span(sources, parent)
        size = min(size, length_limit)
        move(buffer, 0, sources.data, start, size)
        used[index] = 0
        for _ in range(_STACK_DEPTHS[below(rng, len(_STACK_DEPTHS))]):
            mutator = material.deck[below(rng, len(material.deck))]
            size = apply(mutator, rng, buffer, size, material)
            used[index] |= 1 << mutator
        batch.offsets[index], batch.sizes[index] = end, size
        end += size
    return len(parents)
