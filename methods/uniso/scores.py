"""Scores of different tasks on one scale."""

import math

import numpy as np
from scipy.special import ndtri

from mbolab.bench import Array
from mbolab.methods.blocks.labels import ranks, unit_scale

_WARP = 1.5


def normalise(y: Array) -> Array:
    """The three steps of Nguyen et al. (2024), which keep the order of the scores and end with mean 0.

    1. z-scores about the median, in units of the spread of the distinct scores from there up.
    2. Scores below the median become the normal quantiles of their ranks, so that bad outliers lose their weight.
    3. Min-max scaling, and a logarithm that spreads out the best scores.
    """
    z = y - np.median(y)
    z /= math.sqrt(np.mean(np.unique(z[z >= 0]) ** 2)) or 1
    z = np.where(z < 0, ndtri((ranks(y) + 0.5) / len(y)), z)
    warped = -np.log1p((_WARP - 1) * (1 - unit_scale(z, z.min(), z.max()))) / math.log(_WARP)
    return warped - warped.mean()


def rank_grades(y: Array, digits: int) -> Array:
    """Each score's rank as a number of `digits` digits from 1 to below 10, with equally many rows on each."""
    step = 10.0 ** (1 - digits)
    return 1 + step * np.floor((ranks(y) + 0.5) / len(y) * 9 / step)
