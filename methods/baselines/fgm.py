"""Functional graphical models (Kuba, Uehara, Abbeel and Levine, AISTATS 2024)."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, PositiveInt

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.climbing import Climber
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.settings import (
    FULL_TRAINING,
    SMALL_NETWORK,
    LatentSettings,
    NetworkSettings,
    Widths,
    paper_ascent,
    paper_latent,
)

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.baselines.models.fgm import AdditiveSurrogate


def paper(problem: Problem) -> dict[str, Any]:
    sizes = {"hidden": (256, 256), "learning_rate": 3e-4, "max_cliques": 128}
    return FULL_TRAINING | paper_latent(problem, 200) | paper_ascent(problem) | sizes


class Fgm(Climber):
    """Ascent on a sum of small networks, one for each clique of interacting variables (Kuba et al. 2024).

    For standard normal inputs, the mean of xᵢ xⱼ y is the mean mixed derivative (Stein's identity). Two variables
    are joined when that mean is significantly far from 0.

    Written from a description only: the authors' code was not opened, and the description is unverified.

    Departures:
    - The networks' sizes, the search and the cap on cliques are ours. Past the cap, the weakest edges are dropped.
    - `quick` z-scores the inputs and uses no VAE. A category's logits are then one node, joined to another by their
      strongest pair. `paper` has a VAE for categorical tasks, with 0.1 on the KL term.
    """

    name = "fgm"
    presets = {"paper": paper, "smoke": SMALL_NETWORK | {"ascent_steps": 2}}

    class FitSettings(LatentSettings, NetworkSettings):
        hidden: Widths = (64, 64)
        """The widths of the hidden layers of each clique's network."""
        max_steps: PositiveInt | None = 2000
        significance: float = Field(0.05, gt=0, lt=1)
        """The level of each edge's two-sided test."""
        max_cliques: PositiveInt = 32
        """A cap on the cliques of two or more variables."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> AdditiveSurrogate:
        from mbolab.methods.baselines.models.fgm import AdditiveSurrogate
        from mbolab.methods.blocks.rows import Rows
        from mbolab.methods.blocks.training import Phase, train
        from mbolab.methods.blocks.vae import search_codec

        codec = search_codec(problem, settings, context)
        strengths = interactions(codec.encode(problem.x), problem.y, codec.owners)
        threshold = NormalDist().inv_cdf(1 - settings.significance / 2)
        cliques = strongest_cliques(strengths, threshold, settings.max_cliques)
        context.log(0, cliques=len(cliques), largest_clique=max(map(len, cliques)))
        model = AdditiveSurrogate(codec, cliques, settings.hidden).to(context.device)
        rows = Rows.of(problem, codec, context.device)

        def loss() -> Tensor:
            x, y = rows.batch(settings.batch_size)
            return (model.rating(x) - y).square().mean()

        train(context, Phase.of("surrogate", model, loss, settings, len(problem.y)))
        return model.cpu()


def interactions(features: np.ndarray, y: Array, owners: np.ndarray) -> Array:
    """For each pair of variables, √n times the largest |mean(xᵢ xⱼ y)| over their z-scored features."""
    x = np.apply_along_axis(standardize, 0, features.astype(float))
    strengths = np.zeros((owners.max() + 1,) * 2)
    np.maximum.at(strengths, np.ix_(owners, owners), np.abs((x.T * standardize(y)) @ x) / len(y) ** 0.5)
    np.fill_diagonal(strengths, 0)
    return np.maximum(strengths, strengths.T)


def strongest_cliques(strengths: Array, threshold: float, cap: int) -> list[list[int]]:
    """The maximal cliques of the edges above `threshold`, raised until at most `cap` of them have any edge."""
    while True:
        neighbors = [set(np.flatnonzero(row > threshold).tolist()) for row in strengths]
        alone = sum(not near for near in neighbors)
        cliques = list(itertools.islice(maximal_cliques(neighbors), alone + cap + 1))
        if len(cliques) <= alone + cap:
            return cliques
        threshold = float(np.percentile(strengths[strengths > threshold], 5))


def maximal_cliques(neighbors: list[set[int]]) -> Iterator[list[int]]:
    """Bron and Kerbosch's algorithm, with a pivot."""
    waiting: list[tuple[list[int], set[int], set[int]]] = [([], set(range(len(neighbors))), set())]
    while waiting:
        clique, open_, closed = waiting.pop()
        if not open_ and not closed:
            yield sorted(clique)
            continue
        pivot = max(sorted(open_ | closed), key=lambda node: len(neighbors[node] & open_))
        for node in sorted(open_ - neighbors[pivot]):
            waiting.append(([*clique, node], open_ & neighbors[node], closed & neighbors[node]))
            open_, closed = open_ - {node}, closed | {node}
