"""What is recorded about one run's designs."""

import numpy as np

from mbolab.bench.problem import Problem
from mbolab.bench.space import Array, Space, first_occurrences

_BLOCK = 250_000  # distances held at once; small enough to stay in the processor's cache


def summarize(problem: Problem, designs: Array, scores: Array) -> dict[str, float | None]:
    return {
        "best": float(scores.max()),
        "median": float(np.median(scores)),
        "distinct": len(first_occurrences(designs)),
        "diversity": diversity(problem.space, designs),
        "novelty": novelty(problem.space, designs, problem.x),
    }


def diversity(space: Space, designs: Array) -> float | None:
    """The mean distance between two of the designs (Yun et al. 2024, equation 13)."""
    n = len(designs)
    if n < 2:
        return None
    step, columns = max(1, _BLOCK // designs.size), np.ascontiguousarray(designs.T)
    # Laid out column by column, which makes the sum over variables several times quicker.
    blocks = (columns[:, None, start : start + step].T for start in range(0, n, step))
    total = sum(space.distance(block, columns[:, :, None].T).sum() for block in blocks)
    return float(total) / (n * (n - 1))


def novelty(space: Space, designs: Array, known: Array) -> float | None:
    """The mean distance from a design to the nearest known row."""
    if not len(known):
        return None
    return float(space.distance(designs, known[nearest(space, designs, known)]).mean())


def nearest(space: Space, designs: Array, known: Array) -> np.ndarray:
    """For each design, the index of the nearest row of `known`."""
    origin = space.embed(known[:1])  # measuring from a row keeps large offsets from swamping the differences
    points = np.column_stack([-2 * (space.embed(designs) - origin), np.ones(len(designs))])
    best, index = np.full(len(designs), np.inf), np.zeros(len(designs), dtype=int)
    step = max(1, _BLOCK // len(designs))
    scratch = np.empty(len(designs) * min(step, len(known)))
    for start in range(0, len(known), step):
        rows = (space.embed(known[start : start + step]) - origin).T
        gaps = scratch[: len(designs) * rows.shape[1]].reshape(len(designs), -1)
        np.matmul(points, np.vstack([rows, np.einsum("ij,ij->j", rows, rows)]), out=gaps)
        closest = gaps.argmin(axis=1)
        gap = gaps[np.arange(len(gaps)), closest]
        index, best = np.where(gap < best, start + closest, index), np.minimum(gap, best)
    return index
