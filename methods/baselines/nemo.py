"""Normalized maximum likelihood estimation for model-based optimization (Fu and Levine, ICLR 2021)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic import Field, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.climbing import Climber, climb
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.settings import (
    FULL_TRAINING,
    SMALL_NETWORK,
    AscentSettings,
    NetworkSettings,
    Share,
    Weight,
    Widths,
    paper_ascent,
)

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.baselines.models.nemo import BinnedSurrogate


def paper(problem: Problem) -> dict[str, Any]:
    return FULL_TRAINING | paper_ascent(problem) | {"learning_rate": 5e-3, "adaptation_rate": 5e-3}


class Nemo(Climber):
    """Ascent on a conditional NML estimate, which is uncertain wherever any label would fit (Fu and Levine 2021).

    Scores are cut into K bins, and a pretrained network is copied K times. Before each step, copy k trains on the data
    and on the candidates labelled k. The candidates climb the expected bin under p(k) ∝ copy k's chance of bin k.

    Written from a description only: no code of the authors was available, and the sizes and rates are unverified.

    Departures:
    - `paper` uses 20 bins, Adam at 5e-3 and the search of later papers. These, and the thresholds' span, are ours.
    - The designs are ordered by the pretrained network.
    """

    name = "nemo"
    presets = {"paper": paper, "smoke": SMALL_NETWORK | {"bins": 3, "ascent_steps": 2}}

    class FitSettings(NetworkSettings):
        hidden: Widths = (64, 64)
        learning_rate: PositiveFloat = 2e-2
        bins: int = Field(20, ge=2)
        """K, the number of equal-width bins of the score, and of networks."""

    class ProposeSettings(AscentSettings):
        adaptation_rate: PositiveFloat = 1e-3
        """Adam's rate for the K networks during the search."""
        adaptation_rows: PositiveInt = 128
        """Rows of the data in each of their steps."""
        candidate_weight: Weight = 1
        """The weight of the candidates' mean loss, beside 1 for the data's."""
        target_rate: Share = 0.05
        """How fast the copies that give the candidates their gradient follow those networks."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> BinnedSurrogate:
        from mbolab.methods.baselines.models.nemo import BinnedSurrogate
        from mbolab.methods.blocks.training import Phase, train

        model = BinnedSurrogate(Codec(problem.space, problem.x), settings.hidden, settings.bins).to(context.device)
        loss = model.loss(problem.x, model.quantize(problem.y), settings.batch_size)
        train(context, Phase.of("surrogate", model, loss, settings, len(problem.y)))
        return model.cpu()

    def search(
        self, problem: Problem, model: BinnedSurrogate, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        targets = model.one_for_each_bin().requires_grad_(False)
        adapt = adaptation(problem, model.one_for_each_bin(), targets, settings)
        return climb(model, problem.top(budget), settings, context.device, targets.expected_bin, adapt)


def adaptation(
    problem: Problem, networks: BinnedSurrogate, targets: BinnedSurrogate, settings: Nemo.ProposeSettings
) -> Callable[[Tensor], None]:
    """A function that gives each network one step towards its own label for the candidates."""
    import torch

    data_loss = networks.loss(problem.x, networks.quantize(problem.y), settings.adaptation_rows)
    optimizer = torch.optim.Adam(networks.parameters(), settings.adaptation_rate, fused=True)

    def adapt(candidates: Tensor) -> None:
        optimizer.zero_grad()
        own_label = networks.errors(candidates, networks.levels[:, None]).mean()
        (data_loss() + settings.candidate_weight * own_label).backward()
        optimizer.step()
        targets.follow(networks, settings.target_rate)

    return adapt
