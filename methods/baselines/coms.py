"""Conservative objective models (Trabucco, Kumar, Geng and Levine, ICML 2021)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike
from pydantic import FiniteFloat, NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem
from mbolab.methods.blocks.climbing import climb
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.selection import best_first
from mbolab.methods.blocks.settings import (
    GPU_SHARE,
    SMALL_NETWORK,
    WIDE_NETWORK,
    AscentSettings,
    NetworkSettings,
    Widths,
)

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.blocks.surrogate import Surrogate


@dataclass
class ConservativeModel:
    surrogate: Surrogate
    search: AscentSettings  #: the search that it was trained to withstand


def quick(problem: Problem) -> dict[str, Any]:
    return {"gap_limit": 2.0} if problem.space.kind == "categorical" else {}


def paper(problem: Problem) -> dict[str, Any]:
    return quick(problem) | WIDE_NETWORK | {"epochs": 50, "ascent_steps": 50, "step_size": 0.05, "logit_step_size": 2}


class Coms(Method):
    """A surrogate trained to rate low what gradient ascent finds on it (Trabucco et al. 2021).

    The loss is the squared error plus α times the gap between the ratings of climbed rows and of the rows themselves.
    α is a Lagrange multiplier that holds the gap at τ. The search is the climb that training used, so its settings
    belong to the fit. Logits are not z-scored.

    Written from the authors' code: brandontrabucco/design-baselines at 785dbcf.

    Departures:
    - τ is fixed for each kind of space. The original's scripts try five values and score each with the oracle.
    - A negative gap earns nothing. Otherwise a model can lower its loss without end by making the climb overshoot.
    - No rows are held out.
    """

    name = "coms"
    resources = GPU_SHARE
    presets = {"quick": quick, "paper": paper, "smoke": SMALL_NETWORK | {"ascent_steps": 2}}

    class FitSettings(AscentSettings, NetworkSettings):
        hidden: Widths = (128, 128)
        max_steps: PositiveInt | None = 1500
        ascent_steps: NonNegativeInt = 10
        rule: Literal["plain"] = "plain"
        """Always plain: each step adds the step size times √d times the gradient."""
        step_size: PositiveFloat = 0.25
        logit_step_size: PositiveFloat | None = 2.5
        gap_limit: FiniteFloat = 0.5
        """τ, the gap that is allowed, in z-scored units."""
        multiplier: PositiveFloat = 0.1
        """α at the start."""
        multiplier_rate: PositiveFloat = 0.01
        """Adam's rate for ln α."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> ConservativeModel:
        import torch

        from mbolab.methods.blocks.ascent import Ascent
        from mbolab.methods.blocks.rows import Rows
        from mbolab.methods.blocks.surrogate import Surrogate
        from mbolab.methods.blocks.training import Partner, Phase, train

        codec, device = Codec(problem.space, problem.x, encoding="raw-logits"), context.device
        model, rows = Surrogate(codec, settings.hidden, "relu").to(device), Rows.of(problem, codec, device)
        ascent = Ascent(codec.limits(), settings.rates(codec), device)
        log_alpha = torch.nn.Parameter(torch.tensor(math.log(settings.multiplier), device=device))
        last_gap, dual = torch.tensor(settings.gap_limit, device=device), torch.nn.ParameterList([log_alpha])
        dual.register_buffer("last_gap", last_gap)

        def loss() -> Tensor:
            x, y = rows.batch(settings.batch_size)
            rated, overrated = model.rating(x), model.rating(ascent(model.rating, x, settings.ascent_steps))
            gap = (overrated - rated).mean()
            last_gap.copy_(gap.detach())
            return (rated - y).square().mean() + log_alpha.detach().exp() * gap.clamp(min=0)

        multiplier = Partner(dual, lambda: log_alpha.exp() * (settings.gap_limit - last_gap), settings.multiplier_rate)
        watch = {"gap": last_gap, "log_alpha": log_alpha}
        train(context, Phase.of("surrogate", model, loss, settings, len(problem.y), partners=[multiplier], watch=watch))
        return ConservativeModel(model.cpu(), settings)

    def propose(
        self, problem: Problem, model: ConservativeModel, settings: Any, budget: int, context: Context
    ) -> Array:
        designs = climb(model.surrogate, problem.top(budget), model.search, context.device)
        return best_first(designs, model.surrogate.rate(designs))

    def predict(self, problem: Problem, model: ConservativeModel, x: ArrayLike) -> Array:
        return model.surrogate.rate(x)
