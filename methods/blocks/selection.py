"""Choosing the designs that get the budget."""

import numpy as np

from mbolab.bench import Array, Space
from mbolab.bench.space import first_occurrences


def distinct(x: Array) -> Array:
    return x[first_occurrences(x)]


def distinct_sample(space: Space, rng: np.random.Generator, n: int) -> Array:
    """`n` different uniform designs, or every design of a space that has no more, in random order."""
    if space.size <= 4 * n:
        sizes = (space.high - space.low + 1).astype(int)
        chosen = rng.permutation(int(space.size))[:n, None]
        return space.low + chosen // (sizes.cumprod() // sizes) % sizes
    found = distinct(space.sample(rng, n))
    while len(found) < n and space.is_discrete.all():
        found = distinct(np.vstack([found, space.sample(rng, n)]))
    return found[:n]


def best_first(x: Array, ratings: Array, n: int | None = None) -> Array:
    """The `n` designs with the highest ratings, starting over if there are fewer."""
    return x[np.resize(np.argsort(-ratings, kind="stable"), n or len(x))]
