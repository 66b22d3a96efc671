"""Randomness keyed by what it is for, so that it never depends on who else takes part."""

import hashlib

import numpy as np


def key(seed: int, *purpose: str | int) -> int:
    """A 64-bit hash, the same on every machine."""
    digest = hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(key(seed, *purpose))


def draw(keys: np.ndarray, counter: int) -> np.ndarray:
    """One uniform 64-bit number for each key: SplitMix64's output at `counter`."""
    mixed = keys + np.uint64((counter + 1) * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    drawn: np.ndarray = mixed ^ (mixed >> np.uint64(31))
    return drawn
