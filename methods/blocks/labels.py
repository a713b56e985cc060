"""Scores as training targets."""

import numpy as np

from mbolab.bench import Array


def standardize(y: Array) -> Array:
    return (y - y.mean()) / (y.std() or 1)


def unit_scale(y: Array, low: float, high: float) -> Array:
    """0 at `low` and 1 at `high`."""
    return (y - low) / ((high - low) or 1)


def ranks(y: Array) -> Array:
    """0 for the lowest score and n - 1 for the highest. Equal scores share the mean of their ranks."""
    _, group, counts = np.unique(y, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts + 1) / 2)[group]
