"""The seeded random source of all kernels."""

import numpy as np
from numpy.typing import NDArray

from pyfuzz.search.jit import inlined, kernel

Rng = NDArray[np.uint64]

# Knuth's MMIX generator. Only its upper half, the good one, is used.
_MULTIPLIER = np.uint64(6364136223846793005)
_INCREMENT = np.uint64(1442695040888963407)
_HALF = np.uint64(32)


def seeded(seed: int) -> Rng:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64).astype(np.uint64)


@inlined
def bits(rng: Rng) -> int:
    """32 random bits."""
    rng[0] = rng[0] * _MULTIPLIER + _INCREMENT
    return np.int64(rng[0] >> _HALF)  # type: ignore[return-value]


@inlined
def below(rng: Rng, bound: int) -> int:
    """From 0 up to `bound`, which is under 2**31."""
    return (bits(rng) * bound) >> 32


@inlined
def fraction(rng: Rng) -> float:
    return bits(rng) * 2.0**-32


@kernel
def draw(rng: Rng) -> int:
    """32 random bits, for Python."""
    return bits(rng)
