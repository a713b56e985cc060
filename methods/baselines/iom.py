"""Invariant objective models (Qi, Su, Kumar and Levine, NeurIPS 2022)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Problem, Settings
from mbolab.methods.blocks.climbing import Climber
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.settings import (
    SMALL_NETWORK,
    WIDE_NETWORK,
    AscentSettings,
    NetworkSettings,
    Share,
    Weight,
    Widths,
)

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.baselines.models.iom import InvariantModel

_PAPER = {"epochs": 200, "representation": 128, "discriminator": (512, 512, 256), "step_size": 0.05}


class Iom(Climber):
    """A surrogate whose representation cannot tell the data from the designs that climb it (Qi et al. 2022).

    Particles start at the best rows and climb during training. A least-squares discriminator tells their
    representations from the data's, and the surrogate minimizes its squared error less λ times that loss.

    Written from a description only: the authors' code was not opened. Sizes and losses are those of a third party's
    port, lamda-bbo/offline-moo at a960f6f.

    Departures:
    - The particles climb the whole surrogate. The port's step cuts the gradient at the representation, and descends.
    - `paper` takes its step sizes and its unscaled logits from COMs, which is our choice.
    - λ is fixed and the last weights are used. The paper picks both from validation and discriminator losses.
    - `quick` has a small λ: at 2, its small networks barely fit the scores. Its particles wait for half of
      the training, or they would spend it on the slopes of an untrained network.
    - A budget above `particles` repeats them.
    """

    name = "iom"
    presets = {
        "paper": WIDE_NETWORK | _PAPER | {"logit_step_size": 2, "invariance": 2, "waiting": 0},
        "smoke": SMALL_NETWORK | {"representation": 4, "discriminator": (8,)},
    }

    class FitSettings(AscentSettings, NetworkSettings):
        hidden: Widths = (128, 128)
        """The widths of the hidden layers of both the representation and the head."""
        max_steps: PositiveInt | None = 1500
        representation: PositiveInt = 32
        """The size of the representation."""
        discriminator: Widths = (64, 64)
        """The widths of the discriminator's hidden layers."""
        discriminator_rate: PositiveFloat = 1e-3
        """Adam's rate for the discriminator."""
        invariance: Weight = 0.1
        """λ, the weight of fooling the discriminator."""
        particles: PositiveInt = 128
        """How many of the best rows climb."""
        waiting: Share = 0.5
        """The share of the training steps that pass before they move."""
        ascent_steps: NonNegativeInt = 1
        """The particles' steps for each training step."""
        rule: Literal["plain"] = "plain"
        """Always plain: each step adds the step size times √d times the gradient."""
        step_size: PositiveFloat = 1e-3
        logit_step_size: PositiveFloat | None = 0.12

    class ProposeSettings(Settings):
        pass

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> InvariantModel:
        import torch

        from mbolab.methods.baselines.models.iom import InvariantModel
        from mbolab.methods.blocks.ascent import Ascent
        from mbolab.methods.blocks.networks import Mlp
        from mbolab.methods.blocks.rows import Rows
        from mbolab.methods.blocks.training import Partner, Phase, train

        codec, device = Codec(problem.space, problem.x, encoding="raw-logits"), context.device
        starts = torch.as_tensor(codec.encode(problem.top(settings.particles)))
        model = InvariantModel(codec, settings.hidden, settings.representation, starts).to(device)
        judge = Mlp([settings.representation, *settings.discriminator, 1], "leaky-0.2").to(device)
        rows, ascent = Rows.of(problem, codec, device), Ascent(codec.limits(), settings.rates(codec), device)

        def confusion(data: Tensor, particles: Tensor) -> Tensor:
            return ((judge(data).sigmoid() - 1).square().mean() + judge(particles).sigmoid().square().mean()) / 2

        def judge_loss() -> Tensor:
            with torch.no_grad():
                data, particles = model.represent(rows.batch(settings.batch_size)[0]), model.represent(model.particles)
            return confusion(data, particles)

        def loss() -> Tensor:
            model.particles.lerp_(ascent(model.rating, model.particles, settings.ascent_steps), model.moving)
            x, y = rows.batch(settings.batch_size)
            data = model.represent(x)
            error = (model.head(data)[:, 0] - y).square().mean()
            return error - settings.invariance * confusion(data, model.represent(model.particles))

        def release(step: int) -> None:
            model.moving.fill_(step + 1 >= settings.waiting * settings.steps(len(problem.y)))

        release(-1)
        rival = Partner(judge, judge_loss, settings.discriminator_rate, adam={"betas": (0.5, 0.999)})
        train(context, Phase.of("surrogate", model, loss, settings, len(problem.y), partners=[rival], after=release))
        return model.cpu()

    def search(
        self, problem: Problem, model: InvariantModel, settings: Settings, budget: int, context: Context
    ) -> Array:
        return np.resize(model.codec.decode(model.particles.cpu().numpy()), (budget, problem.space.dim))
