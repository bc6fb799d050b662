"""Filling a batch with mutants."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.jit import Bytes, Integers, inlined, kernel, move
from pyfuzz.search import mutators
from pyfuzz.search.pool import Strings, span
from pyfuzz.search.rng import Rng, below

BATCH_BYTES = 1 << 20
"""A batch ends once it is this large, so that it stays in the processor's cache."""

_STACK_DEPTHS = np.array([1, 1, 1, 2, 2, 2, 4, 6])


class Mutator(IntEnum):
    INSERT_BYTE = 0
    INSERT_RUN = 1
    PUT_TOKEN = 2
    BORROW_BLOCK = 3
    SPLICE = 4
    # From here on they need a byte to work on.
    FLIP_BIT = 5
    SET_RANDOM_BYTE = 6
    SET_INTERESTING = 7
    ADD_SMALL = 8
    DELETE_BLOCK = 9
    COPY_BLOCK = 10
    CLONE_BLOCK = 11
    CHANGE_NUMBER = 12


_WEIGHTS = {
    Mutator.INSERT_BYTE: 4,
    Mutator.INSERT_RUN: 1,
    Mutator.PUT_TOKEN: 6,
    Mutator.BORROW_BLOCK: 8,
    Mutator.SPLICE: 2,
    Mutator.FLIP_BIT: 2,
    Mutator.SET_RANDOM_BYTE: 5,
    Mutator.SET_INTERESTING: 2,
    Mutator.ADD_SMALL: 2,
    Mutator.DELETE_BLOCK: 3,
    Mutator.COPY_BLOCK: 2,
    Mutator.CLONE_BLOCK: 3,
    Mutator.CHANGE_NUMBER: 1,
}


class Material(NamedTuple):
    """What mutants are made from."""

    corpus: Strings
    tokens: Strings
    deck: Bytes
    """Each mutator, as many times as its weight."""


class Batch(NamedTuple):
    data: Bytes
    offsets: NDArray[np.uint32]
    sizes: NDArray[np.uint32]


def mutator_deck(has_tokens: bool) -> Bytes:
    weights = _WEIGHTS if has_tokens else _WEIGHTS | {Mutator.PUT_TOKEN: 0}
    return np.repeat(list(weights), list(weights.values())).astype(np.uint8)


@inlined
def apply(mutator: int, rng: Rng, buffer: Bytes, size: int, material: Material) -> int:
    if mutator == Mutator.INSERT_RUN:
        return mutators.insert_run(rng, buffer, size)
    if mutator == Mutator.PUT_TOKEN:
        return mutators.put_token(rng, buffer, size, material.tokens)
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
    if mutator == Mutator.COPY_BLOCK:
        return mutators.copy_block(rng, buffer, size)
    if mutator == Mutator.CLONE_BLOCK:
        return mutators.clone_block(rng, buffer, size)
    return mutators.change_number(rng, buffer, size)


@inlined
def _stack_mutators(rng: Rng, material: Material, buffer: Bytes, size: int) -> int:
    for _ in range(_STACK_DEPTHS[below(rng, len(_STACK_DEPTHS))]):
        size = apply(material.deck[below(rng, len(material.deck))], rng, buffer, size, material)
    return size


@kernel
def mutate(rng: Rng, material: Material, buffer: Bytes, size: int) -> int:
    return _stack_mutators(rng, material, buffer, size)


@kernel
def fill_batch(
    rng: Rng, material: Material, parents: Integers, length_limit: int, batch: Batch
) -> int:
    """Write a mutant of each parent in turn, and return how many fitted."""
    end = 0
    for index, parent in enumerate(parents):
        if (index and end + length_limit > len(batch.data)) or end > BATCH_BYTES:
            return index
        buffer = batch.data[end : end + length_limit]
        start, size = span(material.corpus, parent)
        size = min(size, length_limit)
        move(buffer, 0, material.corpus.data, start, size)
        size = _stack_mutators(rng, material, buffer, size)
        batch.offsets[index], batch.sizes[index] = end, size
        end += size
    return len(parents)
