"""REINFORCE (Williams 1992) on a surrogate, as in Design-Bench (Trabucco, Geng, Kumar and Levine, ICML 2022)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field, NonNegativeInt, PositiveFloat

from mbolab.bench import Array, Context, Problem, Settings
from mbolab.methods.blocks.climbing import Climber
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.settings import FULL_TRAINING, SMALL_NETWORK, SmallEnsembleSettings

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.blocks.surrogate import Rater, Surrogate


def paper(problem: Problem) -> dict[str, Any]:
    return FULL_TRAINING | {"learning_rate": 1e-3, "samples": 256 if problem.space.kind == "categorical" else 2048}


class Reinforce(Climber):
    """Policy gradients on the mean of a small ensemble, then samples from the policy (Trabucco et al. 2022).

    The policy has a normal of fixed deviation for each number, and a categorical for each category.

    Written from the authors' code: brandontrabucco/design-baselines at 785dbcf.

    Departures:
    - A categorical policy learns. The original pairs every sample with every advantage, so its gradient vanishes and
      its TFBind scores are those of the starting policy.
    - The starting frequencies are mixed with 1% of uniform, so that no category is ruled out.
    - The ensemble reads categories as one-hot vectors, not through an embedding.
    - Batches and held-out rows are as in `grad-ascent`.
    """

    name = "reinforce"
    presets = {"paper": paper, "smoke": SMALL_NETWORK | {"iterations": 3, "samples": 8}}

    class FitSettings(SmallEnsembleSettings):
        pass

    class ProposeSettings(Settings):
        iterations: NonNegativeInt = 200
        """Updates of the policy."""
        samples: int = Field(256, ge=2)
        """Designs drawn for each update."""
        policy_rate: PositiveFloat = 0.01
        """Adam's rate for the policy."""
        deviation: PositiveFloat = 0.1
        """The policy's deviation, in z-scored units."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> Surrogate:
        from mbolab.methods.blocks.surrogate import fit_gaussian_ensemble

        return fit_gaussian_ensemble(problem, settings, context, Codec(problem.space, problem.x, encoding="one-hot"))

    def search(self, problem: Problem, model: Rater, settings: ProposeSettings, budget: int, context: Context) -> Array:
        import torch

        from mbolab.methods.blocks.distribution import Factorized
        from mbolab.methods.blocks.training import Phase, train

        codec, device = model.codec, context.device
        policy = Factorized(codec, settings.deviation).to(device)
        low, high = (torch.tensor(limit, dtype=torch.float32, device=device) for limit in codec.limits())
        start = torch.as_tensor(codec.encode(problem.top(budget)), device=device).mean(dim=0)
        outputs = torch.nn.Parameter(policy.around(start))

        def loss() -> Tensor:
            batch = outputs.expand(settings.samples, -1)
            designs = policy.sample(batch)
            rewards = model.rating(designs.clamp(low, high))
            advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-8)
            return -(advantages * policy.log_prob(batch, designs)).mean()

        train(
            context, Phase("policy", torch.nn.ParameterList([outputs]), loss, settings.iterations, settings.policy_rate)
        )
        return codec.decode(policy.sample(outputs.expand(budget, -1)).cpu().numpy())
