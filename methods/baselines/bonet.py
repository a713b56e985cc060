"""Generative pretraining for black-box optimization (Krishnamoorthy, Mashkaria and Grover, ICML 2023)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, FiniteFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem, Settings
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import unit_scale
from mbolab.methods.blocks.settings import (
    FULL_TRAINING,
    GPU_SHARE,
    SMALL_TRANSFORMER,
    Share,
    TargetSettings,
    TrainingSettings,
    TransformerSettings,
    Weight,
)
from mbolab.methods.blocks.trajectories import sort_sample_trajectories

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.baselines.models.bonet import RegretTransformer


@dataclass
class BonetModel:
    network: RegretTransformer
    scaled_y: Array  #: 1 at the score that regret is measured from


def paper(problem: Problem) -> dict[str, Any]:
    network = {"width": 128, "heads": 8, "feed_forward": 512, "layers": 8 if problem.name == "tfbind8" else 32}
    data = {"target": "hidden-best", "trajectories": 720, "horizon": 128, "window": 64, "temperature": 0}
    sizes = {
        "epochs": 25 if problem.name == "superconductor" else 75,
        "batch_size": 64 if problem.name == "ant" else 128,
    }
    return FULL_TRAINING | network | data | sizes | {"learning_rate": 1e-4, "dropout": 0.1, "tied_top": 0}


class Bonet(Method):
    """A causal transformer of sorted trajectories, rolled out with a small regret budget (Krishnamoorthy et al. 2023).

    Each design is preceded by the regret that its trajectory has yet to incur. There is no surrogate, so the designs
    are in the order of their budgets.

    Written from the authors' code: siddarthk97/bonet at 14b506a.

    Departures:
    - The budget stays constant in a rollout, as in the launch scripts. The code's default lowers it by the oracle.
    - For 128 designs, `paper` takes 32 steps for each of the four budgets, not 64.
    - An epoch draws as many windows as the trajectories have, and none are held out. Weight decay covers every weight.
    - `quick` measures regret from a score set from the data; `paper` asks for the hidden range.
    - `quick` ties the best 1% of rows. The top bin gets most of a short trajectory, and with noise it is one outlier.
    - `quick` samples its designs, since a small model's greedy choices are nearly all the same. `paper` is greedy.
    """

    name = "bonet"
    resources = GPU_SHARE
    presets = {"paper": paper, "smoke": SMALL_TRANSFORMER | {"max_steps": 2, "horizon": 8, "window": 4}}

    class FitSettings(TargetSettings, TransformerSettings, TrainingSettings):
        epochs: PositiveInt = 100
        """Passes over the trajectories' windows."""
        max_steps: PositiveInt | None = 1000
        batch_size: PositiveInt = 16
        """Windows in each step."""
        trajectories: PositiveInt = 2000
        """Trajectories to train on."""
        horizon: int = Field(32, ge=2)
        """Rows in each."""
        window: PositiveInt = 16
        """Steps that the transformer reads at once."""
        tied_top: Share = 0.01
        """The share of best rows whose scores count as equal."""

    class ProposeSettings(Settings):
        regrets: tuple[FiniteFloat, ...] = Field((0, 0.01, 0.05, 0.1), min_length=1)
        """The budgets to roll out with."""
        prefix: Share = 0.5
        """The share of each rollout that is taken from a trajectory of the data."""
        temperature: Weight = 0.5
        """0 takes the likeliest design at each step, and 1 draws from the model, numbers by their training error."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> BonetModel:
        import torch

        from mbolab.methods.baselines.models.bonet import RegretTransformer
        from mbolab.methods.blocks.training import Phase, train

        codec, device = Codec(problem.space, problem.x, encoding="one-hot"), context.device
        network = RegretTransformer(codec, settings, settings.horizon, settings.window).to(device)
        hidden = problem.hidden_range if settings.target == "hidden-best" else None
        y = unit_scale(problem.y, hidden[0] if hidden else problem.y.min(), settings.aim(problem))
        y = np.minimum(y, np.quantile(y, 1 - settings.tied_top))
        paths = sort_sample_trajectories(y, settings.trajectories, settings.horizon, context.rng)
        arrays = codec.encode(problem.x), paths, regret_budgets(y[paths])
        features, rows, budgets = (torch.as_tensor(values, device=device) for values in arrays)
        places, offsets = settings.horizon - network.window + 1, torch.arange(network.window, device=device)

        def predictions(count: int) -> tuple[Tensor, Tensor]:
            which, first = (torch.randint(limit, (count, 1), device=device) for limit in (len(paths), places))
            times = first + offsets
            designs = features[rows[which, times]]
            return network(budgets[which, times], designs, times), designs

        def loss() -> Tensor:
            return -network.output.log_prob(*predictions(settings.batch_size)).mean()

        adam = {"betas": (0.9, 0.95), "weight_decay": 0.1, "decoupled_weight_decay": True}
        train(context, Phase.of("transformer", network, loss, settings, len(paths) * places, adam=adam, clip=1.0))
        errors = torch.sub(*predictions(256))[..., : network.output.normals]
        network.output.log_deviation.copy_(errors.square().mean(dim=(0, 1)).log() / 2)
        return BonetModel(network.cpu(), y)

    def propose(
        self, problem: Problem, model: BonetModel, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        import torch

        network, y, levels = model.network.to(context.device), model.scaled_y, np.sort(settings.regrets)
        start, share = min(int(settings.prefix * network.horizon), network.horizon - 1), math.ceil(budget / len(levels))
        steps = min(network.horizon - start, share)
        regrets = np.repeat(levels, math.ceil(share / steps))
        rows = sort_sample_trajectories(y, len(regrets), network.horizon, context.rng)[:, :start]
        budgets = np.pad(regret_budgets(y[rows]), ((0, 0), (0, steps))) + regrets[:, None]
        inputs = (
            torch.as_tensor(v, device=context.device).float() for v in (budgets, network.codec.encode(problem.x)[rows])
        )
        designs = network.roll_out(next(inputs), next(inputs), settings.temperature).unflatten(0, (len(levels), -1))
        return network.codec.decode(designs.flatten(1, 2)[:, :share].flatten(0, 1)[:budget].cpu().numpy())


def regret_budgets(scaled_y: Array) -> np.ndarray:
    """At each step of each trajectory, the sum of the regrets from there to its end."""
    return (1 - scaled_y)[:, ::-1].cumsum(axis=1)[:, ::-1].astype(np.float32)
