"""A variational autoencoder (Kingma and Welling 2014), and its latent space as a codec."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.distribution import Factorized
from mbolab.methods.blocks.networks import Mlp
from mbolab.methods.blocks.rows import pick
from mbolab.methods.blocks.settings import LatentSettings
from mbolab.methods.blocks.training import Phase, train


class Vae(nn.Module):
    """A standard normal prior, and `likelihood` over features. Both halves may read a `condition` of that size."""

    def __init__(self, likelihood: Factorized, latent: int, hidden: Sequence[int], condition: int = 0) -> None:
        super().__init__()
        self.likelihood, self.latent = likelihood, latent
        self.encoder = Mlp([likelihood.dim + condition, *hidden, 2 * latent], "leaky")
        self.decoder = Mlp([latent + condition, *hidden, likelihood.size], "leaky")

    def encode(self, features: Tensor, condition: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The posterior's mean and log deviation."""
        mean, log_deviation = self.encoder(_joined(features, condition)).chunk(2, dim=-1)
        return mean, log_deviation.clamp(-10, 5)

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        """The outputs that `likelihood` reads."""
        return self.decoder(_joined(z, condition))

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Draws of z from the prior, and of features given each."""
        z = torch.randn(count, self.latent, device=self.decoder.weights[0].device)
        return z, self.likelihood.sample(self.decode(z))

    def terms(
        self, features: Tensor, condition: Tensor | None = None, noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each row's negative log-likelihood and KL divergence. `noise` draws z, and may have a leading axis too."""
        mean, log_deviation = self.encode(features, condition)
        z = mean + log_deviation.exp() * (torch.randn_like(mean) if noise is None else noise)
        divergence = ((mean.square() + torch.exp(2 * log_deviation) - 1) / 2 - log_deviation).sum(dim=-1)
        return -self.likelihood.log_prob(self.decode(z, condition), features), divergence

    def losses(self, features: Tensor, beta: float = 1.0, noise: Tensor | None = None) -> Tensor:
        """Each row's negative evidence lower bound, with `beta` on its KL term."""
        surprise, divergence = self.terms(features, noise=noise)
        return surprise + beta * divergence


def _joined(values: Tensor, condition: Tensor | None) -> Tensor:
    return values if condition is None else torch.cat([values, condition.expand(*values.shape[:-1], -1)], dim=-1)


class LatentCodec(Codec):
    """Encodes a design as a VAE's posterior mean, and decodes to its likeliest design. Building one trains the VAE."""

    def __init__(self, problem: Problem, settings: LatentSettings, context: Context) -> None:
        assert settings.latent
        super().__init__(problem.space, problem.x, encoding="one-hot")
        vae = Vae(Factorized(self), settings.latent, [256]).to(context.device)
        rows = torch.as_tensor(super().encode(problem.x), device=context.device)

        def loss() -> Tensor:
            return vae.losses(pick(rows, 128), settings.latent_beta).mean()

        train(context, Phase("vae", vae, loss, settings.latent_steps, 1e-3), resumable=False)
        self.vae, self.dim, self.owners = vae.cpu(), vae.latent, np.arange(vae.latent)
        self.is_category = np.full(vae.latent, problem.space.kind == "categorical")

    def encode(self, x: ArrayLike) -> NDArray[np.float32]:
        return self.vae.encode(torch.as_tensor(super().encode(x)))[0].contiguous().numpy()

    def decode(self, features: ArrayLike) -> Array:
        outputs = self.vae.decode(torch.tensor(np.asarray(features), dtype=torch.float32))
        return super().decode(outputs[:, : self.vae.likelihood.dim].numpy())

    def limits(self) -> tuple[Array, Array]:
        return np.full(self.dim, -np.inf), np.full(self.dim, np.inf)


def search_codec(problem: Problem, settings: LatentSettings, context: Context) -> Codec:
    """A latent codec if the settings ask for one, and otherwise the usual one."""
    return LatentCodec(problem, settings, context) if settings.latent else Codec(problem.space, problem.x)
