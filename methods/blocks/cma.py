"""Many independent CMA-ES runs, advanced together.

The updates and default rates follow Hansen, "The CMA Evolution Strategy: A Tutorial" (2016), with its negative
weights. A Cholesky factor stands in for the covariance's symmetric root (Krause, Arbonès and Igel 2016).
"""

import math
from collections.abc import Callable

import numpy as np

from mbolab.bench import Array


class _Rates:
    def __init__(self, dim: int, population: int) -> None:
        raw = math.log((population + 1) / 2) - np.log(np.arange(1, population + 1))
        good, bad = raw[raw > 1e-12], raw[raw < -1e-12]
        self.mass = mass = good.sum() ** 2 / (good**2).sum()
        self.path = (4 + mass / dim) / (dim + 4 + 2 * mass / dim)
        self.step_path = (mass + 2) / (dim + mass + 5)
        self.damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (dim + 1)) - 1) + self.step_path
        self.rank_one = 2 / ((dim + 1.3) ** 2 + mass)
        self.rank_mu = min(1 - self.rank_one, 2 * (0.25 + mass + 1 / mass - 2) / ((dim + 2) ** 2 + mass))
        negative = min(
            1 + self.rank_one / self.rank_mu,
            1 + 2 * bad.sum() ** 2 / (bad**2).sum() / (mass + 2),
            (1 - self.rank_one - self.rank_mu) / (dim * self.rank_mu),  # keeps the covariance positive definite
        )
        self.weights = np.where(raw > 0, raw / good.sum(), negative * raw / -bad.sum())
        self.normal_length = math.sqrt(dim) * (1 - 1 / (4 * dim) + 1 / (21 * dim**2))


def cma_es(
    fitness: Callable[[Array], Array],
    starts: Array,
    sigma: float,
    generations: int,
    rng: np.random.Generator,
    population: int | None = None,
) -> tuple[Array, Array]:
    """Maximize from each row of `starts`. Returns the best point that each run evaluated, and its fitness."""
    runs, dim = starts.shape
    population = population or 4 + int(3 * math.log(dim))
    c = _Rates(dim, population)
    positive, every = np.maximum(c.weights, 0), np.arange(runs)
    mean, step = starts.astype(float), np.full((runs, 1), sigma)
    path, step_path = np.zeros((runs, dim)), np.zeros((runs, dim))
    covariance = np.tile(np.eye(dim), (runs, 1, 1))
    best, best_fitness = mean.copy(), np.full(runs, -np.inf)
    for generation in range(1, generations + 1):
        z = rng.standard_normal((runs, population, dim))
        y = z @ np.linalg.cholesky(covariance).mT
        points = mean[:, None] + step[:, None] * y
        values = fitness(points.reshape(-1, dim)).reshape(runs, population)
        order = np.argsort(-values, axis=1, kind="stable")
        better = every[values[every, order[:, 0]] > best_fitness]
        best[better], best_fitness[better] = points[better, order[better, 0]], values[better, order[better, 0]]

        z, y = z[every[:, None], order], y[every[:, None], order]
        shift = positive @ y
        mean += step * shift
        step_path = (1 - c.step_path) * step_path + math.sqrt(c.step_path * (2 - c.step_path) * c.mass) * (positive @ z)
        length = np.linalg.norm(step_path, axis=1, keepdims=True) / c.normal_length
        steady = length / math.sqrt(1 - (1 - c.step_path) ** (2 * generation)) < 1.4 + 2 / (dim + 1)
        path = (1 - c.path) * path + steady * math.sqrt(c.path * (2 - c.path) * c.mass) * shift

        weights = np.where(c.weights < 0, c.weights * dim / (z**2).sum(axis=2), c.weights)
        kept = 1 + c.rank_one * (~steady * c.path * (2 - c.path) - 1) - c.rank_mu * c.weights.sum()
        directions = np.concatenate([y, path[:, None]], axis=1)
        amounts = np.concatenate([c.rank_mu * weights, np.full((runs, 1), c.rank_one)], axis=1)
        covariance *= kept[:, :, None]
        covariance += (directions * amounts[:, :, None]).mT @ directions
        covariance.reshape(runs, -1)[:, :: dim + 1] *= 1 + 1e-12  # so that rounding cannot make it singular
        step *= np.exp(np.minimum(1, c.step_path / c.damping * (length - 1)))
    return best, best_fitness


def fold(points: Array, low: Array, high: Array) -> Array:
    """Mirror points into the limits. Unlike clipping, this leaves no flat region for a search to get lost in."""
    boxed = np.isfinite(low) & np.isfinite(high) & (low < high)
    start, width = np.where(boxed, low, 0), np.where(boxed, high - low, 1)
    points = np.where(boxed, start + width - np.abs((points - start) % (2 * width) - width), points)
    points = np.maximum(points, 2 * low - points)
    return np.clip(np.minimum(points, 2 * high - points), low, high)
