"""Policy-guided gradient search (Chemingui, Deshwal, Hoang and Doppa, AAAI 2024)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem, Settings
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.selection import best_first
from mbolab.methods.blocks.settings import (
    GPU_SHARE,
    SMALL_NETWORK,
    WIDE_NETWORK,
    LatentSettings,
    NetworkSettings,
    Share,
    Weight,
    Widths,
    paper_latent,
)
from mbolab.methods.blocks.trajectories import top_trajectories

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.blocks.cql import Policy, Transitions
    from mbolab.methods.blocks.surrogate import Surrogate


@dataclass
class PgsModel:
    surrogate: Surrogate
    policy: Policy
    action_scale: float


def paper(problem: Problem) -> dict[str, Any]:
    agent = {"agent_hidden": (256, 256), "agent_steps": 401_000, "agent_batch": 256, "agent_rate": 3e-4, "draws": 10}
    return WIDE_NETWORK | paper_latent(problem, 50) | agent | {"epochs": 50, "trajectories": 20_000, "step_size": None}


class Pgs(Method):
    """Gradient search whose step sizes come from a policy, learned by offline RL (Chemingui et al. 2024).

    Random trajectories through the best rows are read as gradient steps, with a step size for each coordinate.
    Conservative Q-learning finds the step sizes that gain the most.

    Written from the authors' code: yassineCh/PGS at 5483729.

    Departures:
    - `paper` applies actions at the scale that they were built with, 10. The code applies them at 0.05 √d, or 2 √d on
      discrete tasks. `quick` applies them at 2, since its briefly trained policy is noisy.
    - The last policy is used. The paper picks among eight by a nearest-neighbour estimate on a learned embedding.
    - `quick` searches categories as logits. `paper` uses the latent space of a dense VAE, not a convolutional one.
    - Trajectories draw rows with replacement.
    """

    name = "pgs"
    resources = GPU_SHARE
    presets = {"paper": paper, "smoke": SMALL_NETWORK | {"agent_steps": 2, "trajectories": 4, "ascent_steps": 2}}

    class FitSettings(LatentSettings, NetworkSettings):
        max_steps: PositiveInt | None = 2000
        trajectories: PositiveInt = 2000
        """Trajectories of 50 transitions."""
        percentile: float = Field(20, gt=0, le=100)
        """They are drawn from this top share of the rows, in per cent."""
        action_scale: PositiveFloat = 10
        """The step size that an action of 1 stands for."""
        agent_hidden: Widths = (64, 64)
        """The widths of the policy's and the critics' hidden layers."""
        agent_steps: PositiveInt = 1000
        """Updates of the policy and the critics."""
        agent_batch: PositiveInt = 64
        """Transitions in each."""
        agent_rate: PositiveFloat = 3e-3
        """Adam's rate for them."""
        discount: Share = 0.99
        """The discount on later rewards."""
        conservatism: Weight = 5
        """The weight of CQL's penalty."""
        draws: PositiveInt = 2
        """Actions that the penalty draws from each of its three proposals."""

    class ProposeSettings(Settings):
        ascent_steps: NonNegativeInt = 50
        """Steps from each start."""
        step_size: PositiveFloat | None = 2
        """The step size that an action of 1 stands for in the search; null for the scale that it was trained with."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> PgsModel:
        import torch

        from mbolab.methods.blocks.ascent import slope
        from mbolab.methods.blocks.cql import Critics, Policy, cql_phase
        from mbolab.methods.blocks.rows import Rows, pick
        from mbolab.methods.blocks.surrogate import Surrogate
        from mbolab.methods.blocks.training import Phase, train
        from mbolab.methods.blocks.vae import search_codec

        codec, device = search_codec(problem, settings, context), context.device
        surrogate = Surrogate(codec, settings.hidden, "relu").to(device)
        loss = surrogate.loss(problem.x, standardize(problem.y), settings.batch_size)
        train(context, Phase.of("surrogate", surrogate, loss, settings, len(problem.y)), resumable=False)

        rows = Rows.of(problem, codec, device)
        gradients = torch.cat([slope(surrogate.rating, part) for part in rows.features.split(2048)])
        paths = top_trajectories(problem.y, settings.trajectories, 51, context.rng, settings.percentile)
        moves = torch.as_tensor(paths, device=device).unfold(1, 2, 1).flatten(0, 1)

        def batch() -> Transitions:
            here, there = pick(moves, settings.agent_batch).T
            state, following = rows.features[here], rows.features[there]
            taken = actions(following - state, gradients[here], settings.action_scale)
            return state, taken, rows.targets[there] - rows.targets[here], following

        sizes = codec.dim, codec.dim, settings.agent_hidden
        policy, critics = Policy(*sizes).to(device), Critics(*sizes).to(device)
        how: dict[str, Any] = {"discount": settings.discount, "penalty": settings.conservatism, "draws": settings.draws}
        train(context, cql_phase(policy, critics, batch, settings.agent_steps, settings.agent_rate, **how))
        return PgsModel(surrogate.cpu(), policy.cpu(), settings.action_scale)

    def propose(
        self, problem: Problem, model: PgsModel, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        from mbolab.methods.blocks.ascent import ascend

        surrogate, policy = model.surrogate.to(context.device), model.policy.to(context.device)
        codec = surrogate.codec

        def rate(points: Tensor) -> Tensor:
            return (settings.step_size or model.action_scale) * policy(points)

        starts = codec.encode(problem.top(budget))
        designs = codec.decode(
            ascend(surrogate.rating, starts, codec.limits(), settings.ascent_steps, rate, context.device)
        )
        return best_first(designs, surrogate.rate(designs))

    def predict(self, problem: Problem, model: PgsModel, x: ArrayLike) -> Array:
        return model.surrogate.rate(x)


def actions(moves: Tensor, gradients: Tensor, scale: float) -> Tensor:
    """The step sizes, over `scale`, that turn gradients into these moves; 0 where that would be outside [-1, 1]."""
    needed = moves / (scale * gradients)
    return needed.where(needed.abs() <= 1, 0)
