"""Random streams, keyed by what they are for and never by the order of execution."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from longstab._typing import Ints, Seed

Entropy = int | list[int]

# Stages. Other modules number theirs from 100.
REFERENCE, RESTARTS, DRAWS, STARTS, NOISE = range(5)


def entropy_of(rng: Seed) -> Entropy:
    """The user's `rng` as numbers that can be stored, and that give the same streams when passed as `rng`."""
    if rng is None or isinstance(rng, np.random.Generator | np.random.BitGenerator | np.random.SeedSequence):
        return int(np.random.default_rng(rng).integers(2**53))
    parts = list(rng) if isinstance(rng, Iterable) else [rng]
    if not parts or not all(isinstance(part, Integral) and int(part) >= 0 for part in parts):
        raise ValueError(f"rng must be a whole number of 0 or more, a numpy Generator, or None, not {rng!r}.")
    return [int(part) for part in parts] if isinstance(rng, Iterable) else int(rng)


def generator(seed: Entropy, *key: int) -> np.random.Generator:
    """The stream for a stage and its indices."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def seeds(seed: Entropy, stage: int, indices: Iterable[int]) -> Ints:
    """A 64-bit seed for the clusterer in each of these fits."""
    sequences = (np.random.SeedSequence(seed, spawn_key=(stage, index)) for index in indices)
    return np.array([sequence.generate_state(1, np.uint64)[0] for sequence in sequences])


def child(seed: Entropy, *key: int) -> Entropy:
    """The seed of a part of the work that has stages of its own, such as one simulated panel."""
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0])
