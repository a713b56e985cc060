"""GTG's training trajectories: from the labelled rows, and for pretraining from synthetic labels."""

import math

import numpy as np

from mbolab.bench import Array, Space
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import unit_scale
from mbolab.methods.blocks.neighbors import Index
from mbolab.methods.blocks.trajectories import neighbor_trajectories, sort_sample_trajectories, top_trajectories
from mbolab.methods.gtg.settings import GtgFitSettings

_FOURIER_FEATURES = 512


def construct(
    space: Space, x: Array, y: Array, count: int, settings: GtgFitSettings, rng: np.random.Generator
) -> Index:
    """The row numbers of `count` trajectories. `y` is scaled."""
    if settings.construction == "sort-sample":
        return sort_sample_trajectories(y, count, settings.horizon, rng)
    if settings.construction == "top-p":
        return top_trajectories(y, count, settings.horizon, rng, settings.percentile)
    rule = settings.model_dump(include={"neighbors", "epsilon", "start", "percentile"})
    return neighbor_trajectories(space, x, y, count, settings.horizon, rng, **rule)


def synthetic_trajectories(
    space: Space, x: Array, settings: GtgFitSettings, rng: np.random.Generator
) -> tuple[Index, Array]:
    """Row numbers and scores of trajectories through unlabelled designs, under functions drawn from a GP."""
    features = Codec(space, x).encode(x)
    count = math.ceil(settings.trajectories / settings.pretrain_functions)
    rows, scores = [], []
    for _ in range(settings.pretrain_functions):
        y = gp_function(features, 5 + 5 * rng.random(features.shape[1:]), rng)  # ExPT's length scales
        y = unit_scale(y, y.min(), y.max())
        rows.append(construct(space, x, y, count, settings, rng))
        scores.append(y[rows[-1]])
    return np.vstack(rows), np.vstack(scores)


def gp_function(points: np.ndarray, length_scales: Array, rng: np.random.Generator) -> Array:
    """One draw from a Gaussian process with an RBF kernel, by random Fourier features (Rahimi and Recht 2007)."""
    frequencies = (rng.standard_normal((_FOURIER_FEATURES, points.shape[1])) / length_scales).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, _FOURIER_FEATURES).astype(np.float32)
    amplitudes = rng.standard_normal(_FOURIER_FEATURES) * math.sqrt(2 / _FOURIER_FEATURES)
    chunks = np.array_split(points, math.ceil(len(points) / 4096))
    return np.concatenate([np.cos(chunk @ frequencies.T + phases) @ amplitudes for chunk in chunks])
