"""Bayesian optimization over categories: an overlap kernel, and an upper confidence bound maximized by the EA."""

from collections.abc import Callable

import numpy as np
import torch
from gpytorch.constraints import Interval
from gpytorch.kernels import Kernel, RBFKernel, ScaleKernel

from mbolab.bench import Array, Context, Space
from mbolab.methods.blocks.searchers.bayesian import fit_process, quietly
from mbolab.methods.blocks.searchers.evolution import evolve
from mbolab.methods.blocks.searchers.settings import SearchSettings
from mbolab.methods.blocks.selection import best_first, distinct

NOISE_VARIANCE = 0.01


def overlap_kernel(dim: int) -> Kernel:
    """exp(-λ Hamming / d) between the points of `Space.embed`, whose squared distance is the Hamming distance.

    λ starts at 1, and its length scale keeps it between 0.005 and 5,000.
    """
    scale = (dim / 2) ** 0.5
    return ScaleKernel(RBFKernel(lengthscale_constraint=Interval(0.014 * scale, 14 * scale, initial_value=scale)))


def confidence_bound_search(
    rate: Callable[[Array], Array], space: Space, starts: Array, settings: SearchSettings, context: Context
) -> tuple[Array, Array]:
    """Maximize `rate` from distinct `starts`. Returns every design that was rated, and the ratings."""
    designs, labels, kernel = starts, rate(starts), overlap_kernel(space.dim)

    def choose() -> Array:
        process = fit_process(
            space.embed(designs), labels, kernel, NOISE_VARIANCE, settings.bo_iterations, context.device
        )
        known = {row.tobytes() for row in designs}

        @torch.no_grad()
        def bound(x: Array) -> Array:
            belief = process.posterior(torch.as_tensor(space.embed(x), device=context.device))
            upper = (belief.mean + settings.ucb_beta * belief.variance.sqrt())[:, 0].cpu().numpy()
            return np.where([row.tobytes() in known for row in x], upper.min() - 1e9, upper)  # nothing to learn there

        parents = best_first(designs, labels)[: settings.ucb_population]
        return evolve(bound, space, parents, settings.ucb_generations + 1, context.rng)

    for done in range(1, settings.bo_rounds + 1):
        with quietly():
            designs = distinct(np.vstack([designs, choose()]))
        if len(designs) > len(labels):
            labels = np.r_[labels, rate(designs[len(labels) :])]
        context.log(done, settings.bo_rounds, best_label=labels.max())
    return designs, labels
