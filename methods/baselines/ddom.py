"""Denoising diffusion optimization models (Krishnamoorthy, Mashkaria and Grover, ICML 2023)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import FiniteFloat, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import bin_weights, standardize
from mbolab.methods.blocks.settings import (
    FULL_TRAINING,
    GPU_SHARE,
    SMALL_NETWORK,
    NetworkSettings,
    Share,
    TargetSettings,
    Widths,
)

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.blocks.diffusion import SdeDiffusion

_PAPER_FIT = {"hidden": (1024,) * 3, "learning_rate": 1e-3, "prediction": "noise", "bin_temperature": None}


def _quick(problem: Problem) -> dict[str, float]:
    limited = np.isfinite([problem.space.hard_low, problem.space.hard_high]).all()
    return {"beyond": 0} if limited and problem.space.kind != "categorical" else {}


@dataclass
class DdomModel:
    diffusion: SdeDiffusion
    codec: Codec


class Ddom(Method):
    """A diffusion model of designs given their score, guided to a high one (Krishnamoorthy et al. 2023).

    It is trained mostly on the best rows. It has no surrogate, so the designs are in the order drawn.

    Written from the authors' code: siddarthk97/ddom at fb3d055.

    Departures:
    - β rises to 20. At the code's 2, 60% of the signal is left where sampling starts from pure noise.
    - A flag marks the missing condition. The code uses a score of 0, which is also the mean score.
    - The network predicts the noise or the velocity, not the score, and reads the root of the time.
    - Sampling is Euler-Maruyama, which is what the code's "Heun" sampler comes to, and draws only the budget.
    - Rows are drawn in proportion to their weights, none are held out, and `paper` has no warm-up.
    - `quick` weights the rows more evenly, so that the trend can be learned. It asks for a score above the data,
      except where numbers have hard limits, since that drives the samples into them.
    """

    name = "ddom"
    resources = GPU_SHARE
    presets = {
        "quick": _quick,
        "paper": FULL_TRAINING | _PAPER_FIT | {"beyond": 0, "sampling_steps": 1000},
        "smoke": SMALL_NETWORK | {"sampling_steps": 10},
    }

    class FitSettings(NetworkSettings):
        hidden: Widths = (256, 256)
        epochs: PositiveInt = 1000
        batch_size: PositiveInt = 256
        last_beta: PositiveFloat = 20
        """The noise rate β at t = 1. It is 0.01 at t = 0."""
        prediction: Literal["noise", "velocity"] = "velocity"
        """What the network predicts: noise or velocity."""
        condition_dropout: Share = 0.15
        """The share of rows that are trained without their score."""
        bin_temperature: PositiveFloat | None = 2
        """τ of the row weights, in standard deviations; null for the gap from the 90th percentile to the best row."""

    class ProposeSettings(TargetSettings):
        beyond: FiniteFloat = 2
        guidance: FiniteFloat = 2
        """γ: 0 is plain conditioning, and more pushes further from the unconditional model."""
        sampling_steps: PositiveInt = 200
        """Denoising steps."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> DdomModel:
        from mbolab.methods.baselines.models.ddom import ScoreNetwork
        from mbolab.methods.blocks.diffusion import SdeDiffusion
        from mbolab.methods.blocks.rows import Rows
        from mbolab.methods.blocks.training import Phase, train

        codec, y = Codec(problem.space, problem.x), standardize(problem.y)
        temperature = settings.bin_temperature or max(float(y.max() - np.percentile(y, 90)), 0.001)
        rows = Rows.of(problem, codec, context.device, bin_weights(y, temperature))
        network = ScoreNetwork(codec.dim, settings.hidden)
        diffusion = SdeDiffusion(network, (0.01, settings.last_beta), settings.prediction).to(context.device)

        def loss() -> Tensor:
            return diffusion.errors(*rows.batch(settings.batch_size), settings.condition_dropout).mean()

        train(context, Phase.of("diffusion", diffusion, loss, settings, len(y)))
        return DdomModel(diffusion.cpu(), codec)

    def propose(
        self, problem: Problem, model: DdomModel, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        import torch

        diffusion, noise = (
            model.diffusion.to(context.device),
            torch.randn(budget, model.codec.dim, device=context.device),
        )
        samples = diffusion.sample(noise, settings.z_score(problem), 1 + settings.guidance, settings.sampling_steps)
        return model.codec.decode(samples.cpu().numpy())
