"""Conditioning by adaptive sampling (Brookes, Park and Listgarten, ICML 2019), with autofocus (Fannjiang and
Listgarten, NeurIPS 2020).
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem, Settings
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.selection import best_first
from mbolab.methods.blocks.settings import (
    FULL_TRAINING,
    GPU_SHARE,
    SMALL_NETWORK,
    Share,
    SmallEnsembleSettings,
    Weight,
    Widths,
)

if TYPE_CHECKING:
    from torch import Tensor, nn

    from mbolab.methods.blocks.surrogate import Surrogate
    from mbolab.methods.blocks.vae import Vae

_BATCH = 100  # rows in each step of a round


@dataclass
class CbasModel:
    predictor: Surrogate
    prior: Vae


def paper(problem: Problem) -> dict[str, Any]:
    batches = max(1, math.ceil(len(problem.y) / _BATCH))
    rates = {"learning_rate": 3e-4, "round_rate": 3e-4, "quantile": 0.8, "least_effective": 0}
    epochs = {"prior_steps": (100 if problem.name == "tfbind10" else 200) * batches, "autofocus_steps": 10 * batches}
    return FULL_TRAINING | rates | epochs


class Cbas(Method):
    """A VAE of the data, conditioned step by step on a high predicted score (Brookes et al. 2019).

    Each round refits the search model q to its own samples, weighted by p(x|z) / q(x|z) times the chance that they
    score above a rising threshold. With `autofocus`, it also refits the predictor to the rows that q makes likely.

    Written from the code of Design-Baselines, not the authors' own: brandontrabucco/design-baselines at 785dbcf.

    Departures:
    - Weights are truncated at √n times their mean (Ionides 2008), and rows are drawn in proportion to them.
    - The threshold never falls.
    - `quick` also flattens the density ratios, which in many dimensions put all the weight on a few samples.
    - Autofocus estimates q(x) / p(x) from the two evidence bounds. The code uses one z that is unrelated to the row.
    - The encoder's deviation is the exponential of its output, and no samples are held out.
    - Categories are read as one-hot vectors, not through an embedding. Each round starts a new optimizer.
    """

    name = "cbas"
    resources = GPU_SHARE
    presets = {
        "paper": paper,
        "smoke": SMALL_NETWORK | {"prior_steps": 3, "rounds": 2, "samples": 20, "round_steps": 2, "autofocus_steps": 2},
    }

    class FitSettings(SmallEnsembleSettings):
        latent: PositiveInt = 32
        """The size of the VAE's latent space."""
        prior_hidden: Widths = (256,)
        """The widths of its encoder's and decoder's hidden layers."""
        prior_steps: PositiveInt = 1000
        """Its training steps, with the predictor's batch size, rate and schedule."""

    class ProposeSettings(Settings):
        rounds: NonNegativeInt = 20
        """Rounds of sampling and refitting."""
        samples: PositiveInt = 1000
        """Designs drawn in each round."""
        quantile: Share = 0.95
        """The threshold is this quantile of their predictions."""
        round_steps: PositiveInt = 100
        """Steps of refitting q in each round, on 100 rows each."""
        round_rate: PositiveFloat = 5e-4
        """Adam's rate in the rounds."""
        least_effective: Share = 0.5
        """Density ratios are flattened by square roots until they leave this share of the samples effective."""
        beta: Weight = 1
        """The weight of the KL term in the rounds."""
        autofocus: bool = False
        """Refit the predictor after each round."""
        autofocus_steps: PositiveInt = 50
        """Steps of that refit."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> CbasModel:
        from mbolab.methods.blocks.distribution import Factorized
        from mbolab.methods.blocks.rows import Rows
        from mbolab.methods.blocks.surrogate import fit_gaussian_ensemble
        from mbolab.methods.blocks.training import Phase
        from mbolab.methods.blocks.vae import Vae

        codec = Codec(problem.space, problem.x, encoding="one-hot")
        prior = Vae(Factorized(codec), settings.latent, settings.prior_hidden).to(context.device)
        rows = Rows.of(problem, codec, context.device)

        def loss() -> Tensor:
            return prior.losses(rows.batch(settings.batch_size)[0]).mean()

        phase = Phase("prior", prior, loss, settings.prior_steps, settings.learning_rate, settings.schedule)
        return CbasModel(fit_gaussian_ensemble(problem, settings, context, codec, phase), prior.cpu())

    def propose(
        self, problem: Problem, model: CbasModel, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        predictor, search = condition(problem, model, settings, context)
        designs = predictor.codec.decode(search.sample(budget)[1].cpu().numpy())
        return best_first(designs, predictor.rate(designs))

    def predict(self, problem: Problem, model: CbasModel, x: ArrayLike) -> Array:
        return model.predictor.rate(x)


def condition(
    problem: Problem, model: CbasModel, settings: Cbas.ProposeSettings, context: Context
) -> tuple[Surrogate, Vae]:
    """The predictor and the search model after all the rounds."""
    import torch

    from mbolab.methods.blocks.rows import Rows
    from mbolab.methods.blocks.training import Phase, train

    device, threshold = context.device, -math.inf
    predictor, prior = copy.deepcopy(model.predictor).to(device), model.prior.to(device)
    search = copy.deepcopy(prior)
    data = torch.as_tensor(predictor.codec.encode(problem.x), device=device)
    if settings.autofocus:
        noise = torch.randn(len(data), prior.latent, device=device)  # shared, so that it cancels where q is still p
        prior_losses = prior.losses(data, noise=noise)

    def refit(network: nn.Module, rows: Rows, losses: Callable[[Tensor, Tensor], Tensor], steps: int) -> None:
        phase = Phase("round", network, lambda: losses(*rows.batch(_BATCH)).mean(), steps, settings.round_rate)
        phase.replay = False  # too short to gain from it
        network.requires_grad_()
        train(Context(), phase)

    for done in range(1, settings.rounds + 1):
        z, x = search.sample(settings.samples)
        threshold = max(threshold, float(predictor.rating(x).quantile(settings.quantile)))
        ratio = flattened(log_ratio(prior, search, z, x), settings.least_effective)
        weights = truncated(ratio + log_chance_above(predictor, x, threshold))
        samples = Rows(x, np.zeros(len(x)), device, weights)
        refit(search, samples, lambda batch, _: search.losses(batch, settings.beta), settings.round_steps)
        if settings.autofocus:
            focus = truncated(flattened(prior_losses - search.losses(data, noise=noise), settings.least_effective))
            rows = Rows(data, standardize(problem.y), device, np.tile(focus, (predictor.members, 1)))
            refit(predictor, rows, predictor.errors, settings.autofocus_steps)
        context.log(
            done, settings.rounds, threshold=threshold, effective_samples=weights.sum() ** 2 / (weights @ weights)
        )
    return predictor, search


def log_ratio(prior: Vae, search: Vae, z: Tensor, x: Tensor) -> Tensor:
    """ln p(x|z) - ln q(x|z)."""
    return prior.likelihood.log_prob(prior.decode(z), x) - search.likelihood.log_prob(search.decode(z), x)


def log_chance_above(predictor: Surrogate, x: Tensor, threshold: float) -> Tensor:
    """ln P(y > threshold | x) under the equal mixture of the predictor's members."""
    from torch.special import log_ndtr

    means, log_deviations = predictor.gaussians(x)
    return log_ndtr((means - threshold) / log_deviations.exp()).logsumexp(dim=0) - math.log(predictor.members)


def flattened(logs: Tensor, share: float) -> Tensor:
    """Log weights, halved until their effective sample size is at least this share of their number."""
    for _ in range(30):
        if 1 / logs.softmax(dim=0).square().sum() >= share * len(logs):
            break
        logs = logs / 2
    return logs


def truncated(logs: Tensor) -> Array:
    weights = logs.double().softmax(dim=0).cpu().numpy()
    return np.minimum(weights, len(weights) ** -0.5)
