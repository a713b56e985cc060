"""Intervals and tests over seeds. Arrays have a row for each cell and a column for each seed, NaN if absent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy  # loads scipy.special on first use; scipy.stats would take a second
from numpy.typing import ArrayLike, NDArray

from mbolab.bench.space import Array

ALPHA = 0.05
DRAWS = 1000
BETTER, WORSE, SAME, UNTESTED = "better", "worse", "indistinguishable", "untested"

_NOISE = 1e-12  # relative differences below this come from floating point
_BLOCK = 2_000_000  # numbers held at once


def seed_matrix(cells: Sequence[Mapping[Any, float]]) -> Array:
    """Line up each cell's scores by seed."""
    seeds = dict.fromkeys(seed for cell in cells for seed in cell)
    values = [[cell.get(seed, np.nan) for seed in seeds] for cell in cells]
    return np.array(values, dtype=float).reshape(len(cells), len(seeds))


@dataclass(frozen=True)
class Samples:
    """Cells' scores. A cell that is known only by its summary has NaN for every seed."""

    mean: Array
    std: Array
    count: Array
    values: Array

    @classmethod
    def of(cls, values: Array) -> "Samples":
        count = np.isfinite(values).sum(axis=1).astype(float)
        with np.errstate(all="ignore"):
            mean = np.nansum(values, axis=1) / count
            variance = np.nansum((values - mean[:, None]) ** 2, axis=1) / (count - 1)
        return cls(mean, np.sqrt(np.where(count > 1, variance, np.nan)), count, values)

    def __getitem__(self, rows: Any) -> "Samples":
        return Samples(self.mean[rows], self.std[rows], self.count[rows], self.values[rows])


def half_width(std: ArrayLike, count: ArrayLike) -> Array:
    """Half of Student's 95% interval for a mean. One seed gives NaN."""
    n = np.where(np.asarray(count) > 1, count, np.nan).astype(float)
    return scipy.special.stdtrit(n - 1, 1 - ALPHA / 2) * np.asarray(std, dtype=float) / np.sqrt(n)


@dataclass(frozen=True)
class Difference:
    """Two-sided t-tests of `b - a`. `p` is NaN where a side has under two seeds or no known spread."""

    estimate: Array
    error: Array
    freedom: Array
    p: Array
    paired: NDArray[np.bool_]
    slack: Array  #: the continuity correction

    def interval(self) -> tuple[Array, Array]:
        half = scipy.special.stdtrit(self.freedom, 1 - ALPHA / 2) * self.error + self.slack
        return self.estimate - half, self.estimate + half


def difference(a: Samples, b: Samples) -> Difference:
    """A paired test where most seeds of the smaller sample are in the other too, and Welch's test elsewhere."""
    with np.errstate(all="ignore"):
        gaps, fewer = Samples.of(b.values - a.values), np.minimum(a.count, b.count)
        paired = (gaps.count > 1) & (gaps.count > fewer / 2)
        va, vb = a.std**2 / a.count, b.std**2 / b.count
        welch = (va + vb) ** 2 / (va**2 / (a.count - 1) + vb**2 / (b.count - 1))
        # Welch's degrees of freedom run high when the smaller sample is tight by luck, and false alarms follow.
        welch = np.where((a.count == b.count) & (va + vb > 0), welch, fewer - 1)
        estimate = np.where(paired, gaps.mean, b.mean - a.mean)
        error = np.where(paired, gaps.std / np.sqrt(gaps.count), np.sqrt(va + vb))
        error = np.where(fewer > 1, error, np.nan)
        freedom = np.where(paired, gaps.count - 1, welch)
        noise = _NOISE * np.maximum(np.abs(a.mean), np.abs(b.mean))
        slack = np.where(error > noise, _step(a.values, b.values) / (2 * np.where(paired, gaps.count, fewer)), 0)
        p = 2 * scipy.special.stdtr(freedom, np.minimum(slack - np.abs(estimate), 0) / error)
        # With no spread there is no t. Chance does that most often on a task with two equally likely scores.
        p = np.where(error <= noise, 2 ** (1 - np.where(paired, 2 * gaps.count, a.count + b.count)), p)
        p = np.where((np.abs(estimate) <= noise) & np.isfinite(error), 1.0, p)
    return Difference(estimate, error, freedom, p, paired, slack)


def _step(a: Array, b: Array) -> Array:
    """The smallest gap between scores where a side repeats one, else 0. Scores that come in steps mislead a plain t."""
    sides = np.broadcast_arrays(a, b)
    repeats = (np.diff(np.sort(sides)) == 0).any(axis=(0, 2))
    gaps = np.diff(np.sort(np.hstack(sides)))
    smallest = np.where(gaps > 0, gaps, np.inf).min(axis=1, initial=np.inf)
    return np.where(repeats & np.isfinite(smallest), smallest, 0)


def holm(p: ArrayLike) -> Array:
    """Holm's adjusted p-values. NaN is a test that was not made, and does not count."""
    values = np.asarray(p, dtype=float)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    adjusted = np.full(len(values), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)))
    return adjusted


def verdicts(estimate: ArrayLike, p: ArrayLike) -> NDArray[np.str_]:
    p = np.asarray(p, dtype=float)
    return np.select([np.isnan(p), p >= ALPHA, np.asarray(estimate) > 0], [UNTESTED, SAME, BETTER], WORSE)


def improvement(values: Array, other: Array) -> Array:
    """For each cell of `values`, the chance that one of its runs beats one of `other`, a tie counting half."""
    other = np.sort(other[np.isfinite(other)])
    beaten, present = (
        np.searchsorted(other, values, "left") + np.searchsorted(other, values, "right"),
        np.isfinite(values),
    )
    with np.errstate(invalid="ignore"):
        return (beaten * present).sum(axis=-1) / (2 * len(other) * present.sum(axis=-1))


def resampled_ranks(values: Array, rng: np.random.Generator, ties: Any = "average") -> Array:
    """The cells' ranks (DRAWS, cells) when the seeds are drawn again, the same ones for every cell.

    A cell that lacks a seed is last in every draw. Drawing n - 1 of n seeds gives the mean its true variance, where
    drawing n would understate it.
    """
    seeds, complete = values.shape[1], np.isfinite(values).all(axis=1)
    step, blocks = max(1, _BLOCK // seeds), []
    for start in range(0, DRAWS, step):
        size = min(step, DRAWS - start)
        picks = rng.integers(seeds, size=(size, seeds - 1)) + seeds * np.arange(size)[:, None]
        counts = np.bincount(picks.ravel(), minlength=size * seeds).reshape(size, seeds)
        blocks.append(counts / (seeds - 1) @ values[complete].T)
    mantissa, exponent = np.frexp(np.concatenate(blocks))
    means = np.full((DRAWS, len(values)), -np.inf)
    means[:, complete] = np.ldexp(mantissa.round(11), exponent)  # so that the order of summing breaks no tie
    return pd.DataFrame(means).rank(axis=1, ascending=False, method=ties).to_numpy()
