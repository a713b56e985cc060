"""What the scores of all designs show, beyond each run's best and median."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mbolab.bench import stats
from mbolab.bench.ranking import CONTEST, is_complete
from mbolab.bench.space import Array

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}

_NAMES = [*CONTEST, "label", "marks", "seeds"]


def budget_curves(cells: pd.DataFrame, scores: Sequence[Array]) -> pd.DataFrame:
    """The best of the first k designs, for k = 1, 2, 4 and so on, with its 95% interval over seeds.

    `scores` has an array (seeds, budget) for each cell. Methods return their most promising designs first, so the
    first k are those that they would pick. A cell that lacks a seed has no curve.
    """
    rows, parts = [], [np.empty((0, 3))]
    for row in np.flatnonzero(is_complete(cells)).tolist():
        seeds, budget = scores[row].shape
        sizes = np.array([*(2**power for power in range((budget - 1).bit_length())), budget])
        best = np.maximum.accumulate(scores[row], axis=1)[:, sizes - 1]
        std = best.std(axis=0, ddof=1) if seeds > 1 else np.full(len(sizes), np.nan)
        parts.append(np.column_stack([sizes, best.mean(axis=0), std]))
        rows += [row] * len(sizes)
    k, mean, std = np.concatenate(parts).T
    curves = cells[_NAMES].iloc[rows].reset_index(drop=True)
    half = stats.half_width(std, curves["seeds"])
    return curves.assign(k=k.astype(int), best_mean=mean, best_std=std, best_low=mean - half, best_high=mean + half)


def quantiles(cells: pd.DataFrame, scores: Sequence[Array]) -> pd.DataFrame:
    """The cells, with quantiles of their designs' scores pooled over seeds."""
    levels = list(QUANTILES.values())
    found = [np.quantile(values, levels) if values.size else np.full(len(levels), np.nan) for values in scores]
    return cells.join(pd.DataFrame(found, cells.index, list(QUANTILES)))
