"""Model inversion networks (Kumar and Levine, NeurIPS 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import FiniteFloat, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import bin_weights, standardize
from mbolab.methods.blocks.settings import (
    FULL_TRAINING,
    GPU_SHARE,
    SMALL_NETWORK,
    NetworkSettings,
    TargetSettings,
    Weight,
    Widths,
)

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.baselines.models.mins import Generator


def paper(problem: Problem) -> dict[str, Any]:
    sizes = {"hidden": (1024,) * 3, "embedding": 1024, "epochs": 100 if problem.name == "tfbind10" else 200}
    rest = {"learning_rate": 2e-4, "critic_steps": 10, "bin_temperature": 0.1, "first_temperature": 5, "beyond": 0}
    return FULL_TRAINING | sizes | rest


class Mins(Method):
    """A conditional GAN from scores to designs, asked for a high score (Kumar and Levine 2020).

    It is a Wasserstein GAN with a gradient penalty, trained mostly on the best rows. It has no surrogate, so the
    designs are in the order drawn.

    Written from the code of Design-Baselines, not the authors' own: brandontrabucco/design-baselines at 785dbcf.

    Departures:
    - Rows are drawn in proportion to their weights, in place of weighting the losses of fixed batches.
    - As in that code's shipped settings, the paper's optimization over the score and the noise is left out. So are the
      second GAN and the forward model, which those settings train and never use.
    - `quick` asks for a score above the data, and weights the rows more evenly so that the trend can be learned.
    """

    name = "mins"
    resources = GPU_SHARE
    presets = {"paper": paper, "smoke": SMALL_NETWORK | {"critic_steps": 2}}

    class FitSettings(NetworkSettings):
        hidden: Widths = (128, 128)
        """The widths of the generator's and the critic's hidden layers."""
        epochs: PositiveInt = 1000
        max_steps: PositiveInt | None = 1800
        """A cap on the critic's steps, or null for none."""
        learning_rate: PositiveFloat = 2e-3
        latent: PositiveInt = 32
        """The size of the generator's noise."""
        embedding: PositiveInt = 16
        """The width of the score's embedding."""
        critic_steps: PositiveInt = 3
        """The critic's steps for each of the generator's."""
        penalty: Weight = 10
        """The weight of the gradient penalty."""
        bin_temperature: PositiveFloat = 2
        """τ: a bin of rows weighs e times as much as one this many standard deviations lower."""
        first_temperature: PositiveFloat = 1
        """The Gumbel-softmax temperature, which moves in a line from this to 1."""

    class ProposeSettings(TargetSettings):
        beyond: FiniteFloat = 3

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> Generator:
        import torch

        from mbolab.methods.baselines.models.mins import Conditioned, Generator
        from mbolab.methods.blocks.ascent import slope
        from mbolab.methods.blocks.rows import Rows
        from mbolab.methods.blocks.training import Partner, Phase, train

        codec, device = Codec(problem.space, problem.x, encoding="one-hot"), context.device
        rows = Rows.of(problem, codec, device, bin_weights(standardize(problem.y), settings.bin_temperature))
        generator = Generator(codec, settings.latent, settings.hidden, settings.embedding).to(device)
        critic = Conditioned(codec.dim, settings.hidden, 1, settings.embedding).to(device)
        steps = max(1, settings.steps(len(problem.y)) // settings.critic_steps)

        def critic_loss() -> Tensor:
            x, y = rows.batch(settings.batch_size)
            with torch.no_grad():
                real, fake = generator.disguise(x), generator(y)
            between = real.lerp(fake, torch.rand_like(real[:, :1]))
            steepness = slope(lambda points: critic(points, y), between, differentiable=True).norm(dim=1)
            return (critic(fake, y) - critic(real, y)).mean() + settings.penalty * (steepness - 1).square().mean()

        def loss() -> Tensor:
            y = rows.batch(settings.batch_size)[1]
            return -critic(generator(y), y).mean()

        def anneal(step: int) -> None:
            generator.temperature.fill_(1 + (settings.first_temperature - 1) * (1 - (step + 1) / steps))

        anneal(-1)
        rate, adam = settings.learning_rate, {"betas": (0.0, 0.9)}
        rival = Partner(critic, critic_loss, rate, settings.critic_steps, adam)
        phase = Phase(
            "generator", generator, loss, steps, rate, settings.schedule, adam=adam, partners=[rival], after=anneal
        )
        train(context, phase)
        return generator.cpu()

    def propose(
        self, problem: Problem, model: Generator, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        import torch

        wanted = torch.full((budget,), settings.z_score(problem), device=context.device)
        return model.codec.decode(model.to(context.device)(wanted).cpu().numpy())
