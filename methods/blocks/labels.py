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


def bin_mass(sizes: np.ndarray, levels: Array, smoothing: float, temperature: float) -> Array:
    """The weight of bins with so many rows at these scores (Kumar and Levine 2020): high, but not if nearly empty."""
    return sizes / (sizes + smoothing * sizes.sum()) * np.exp((levels - levels.max()) / temperature)


def bin_weights(y: Array, temperature: float, bins: int = 20, most: float = 5) -> Array:
    """Row weights that give each equal-width bin of `y` its `bin_mass`. They average 1 until capped at `most`."""
    index = np.minimum(unit_scale(y, y.min(), y.max()) * bins, bins - 1).astype(int)
    used, bin_of, sizes = np.unique(index, return_inverse=True, return_counts=True)
    mass = bin_mass(sizes, used * np.ptp(y) / bins, 0.001, temperature)
    return np.minimum(mass / mass.sum() * len(y) / sizes, most)[bin_of]
