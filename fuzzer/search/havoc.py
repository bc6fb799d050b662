"""Filling a batch with mutants."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.jit import Bytes, Integers, inlined, kernel, move
from pyfuzz.search import mutators, structure
from pyfuzz.search.pool import Strings, span
from pyfuzz.search.rng import Rng, below

BATCH_BYTES = 1 << 20
"""A batch ends once it is this large, so that it stays in the processor's cache."""

_STACK_DEPTHS = np.array([1, 1, 1, 2, 2, 2, 4, 6])


class Mutator(IntEnum):
    INSERT_BYTE = 0
    INSERT_RUN = 1
    USERS_TOKEN = 2
    PROGRAMS_TOKEN = 3
    BORROW_BLOCK = 4
    BORROW_PHRASE = 5
    BORROW_RECORD = 6
    SPLICE = 7
    # From here on they need a byte to work on.
    FLIP_BIT = 8
    SET_RANDOM_BYTE = 9
    SET_INTERESTING = 10
    ADD_SMALL = 11
    DELETE_BLOCK = 12
    DELETE_PHRASE = 13
    COPY_BLOCK = 14
    CLONE_BLOCK = 15
    RESIZE_RECORD = 16
    CHANGE_NUMBER = 17


WEIGHTS = {
    Mutator.INSERT_BYTE: 3,
    Mutator.INSERT_RUN: 1,
    Mutator.USERS_TOKEN: 6,
    Mutator.PROGRAMS_TOKEN: 6,
    Mutator.BORROW_BLOCK: 6,
    Mutator.BORROW_PHRASE: 5,
    Mutator.BORROW_RECORD: 1,
    Mutator.SPLICE: 2,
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
    users_tokens: Strings
    programs_tokens: Strings
    deck: Bytes
    """Each mutator, as many times as its weight."""


class Batch(NamedTuple):
    data: Bytes
    offsets: NDArray[np.uint32]
    sizes: NDArray[np.uint32]


@inlined
def apply(mutator: int, rng: Rng, buffer: Bytes, size: int, material: Material) -> int:
    if mutator == Mutator.INSERT_RUN:
        return mutators.insert_run(rng, buffer, size)
    if Mutator.USERS_TOKEN <= mutator <= Mutator.PROGRAMS_TOKEN:
        is_programs = mutator == Mutator.PROGRAMS_TOKEN
        tokens = material.programs_tokens if is_programs else material.users_tokens
        return structure.put_token(rng, buffer, size, tokens, is_programs)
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


@inlined
def _stack_mutators(rng: Rng, material: Material, buffer: Bytes, size: int) -> tuple[int, int]:
    """Returns the new size, and a bit for each mutator used."""
    used = 0
    for _ in range(_STACK_DEPTHS[below(rng, len(_STACK_DEPTHS))]):
        mutator = material.deck[below(rng, len(material.deck))]
        size, used = apply(mutator, rng, buffer, size, material), used | 1 << mutator
    return size, used


@kernel
def mutate(rng: Rng, material: Material, buffer: Bytes, size: int) -> int:
    return _stack_mutators(rng, material, buffer, size)[0]


@kernel
def fill_batch(
    rng: Rng,
    material: Material,
    parents: Integers,
    length_limit: int,
    batch: Batch,
    used: NDArray[np.uint32],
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
        size, used[index] = _stack_mutators(rng, material, buffer, size)
        batch.offsets[index], batch.sizes[index] = end, size
        end += size
    return len(parents)
