"""Bidirectional learning for offline infinite-width optimization (Chen, Zhang, Fu, Liu and Coates, NeurIPS 2022)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import FiniteFloat, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Problem, Settings
from mbolab.methods.blocks.climbing import Climber, climb
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.settings import AscentSettings, Weight

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.baselines.models.bdi import TangentRegression


def paper(problem: Problem) -> dict[str, Any]:
    gamma = 0 if problem.space.kind == "categorical" else 0.001
    return {"centres": None, "ascent_steps": 200, "step_size": 1e-3, "gamma": gamma}


class Bdi(Climber):
    """Designs that the data predict to score highly, and that predict the data in return (Chen et al. 2022).

    Both predictions are regressions with the tangent kernel of an infinitely wide network, so nothing is trained.

    Written from the authors' code: GGchen1997/BDI at b670115.

    Departures:
    - `quick` fits all rows through a random subset of centres, and estimates the backward loss on those. `paper` is
      exact, and needs 8n² bytes: 8.7 GB for TFBind8.
    """

    name = "bdi"
    presets = {"paper": paper, "smoke": {"centres": 16, "ascent_steps": 2}}

    class FitSettings(Settings):
        centres: PositiveInt | None = 1024
        """Rows that the regression is built on; null for all, which is the exact solution."""
        ridge: PositiveFloat = 1e-6
        """Added to the kernel matrix's diagonal, relative to its mean."""

    class ProposeSettings(AscentSettings):
        target_label: FiniteFloat = 10
        """The z-score that each candidate is given."""
        gamma: FiniteFloat = 0
        """The backward loss weights the rows by the softmax of this times their z-scores."""
        backward_weight: Weight = 1
        """The weight of the backward loss, beside 1 for the forward loss."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> TangentRegression:
        import torch

        from mbolab.methods.baselines.models.bdi import TangentRegression
        from mbolab.methods.blocks.gram import relu_ntk, ridge_regression

        codec = Codec(problem.space, problem.x)
        x, y = (
            torch.tensor(v, device=context.device).double() for v in (codec.encode(problem.x), standardize(problem.y))
        )
        if settings.centres is None or settings.centres >= len(y):
            return TangentRegression(codec, x, y, ridge_regression(relu_ntk, x, y, settings.ridge)).cpu()
        chosen = context.rng.permutation(len(y))[: settings.centres]
        coefficients = ridge_regression(relu_ntk, x, y, settings.ridge, x[chosen])
        return TangentRegression(codec, x[chosen], y[chosen], coefficients).cpu()

    def search(
        self, problem: Problem, model: TangentRegression, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        def score(points: Tensor) -> Tensor:
            forward, backward = model.losses(points, settings.target_label, settings.gamma)
            return -forward - settings.backward_weight * backward

        return climb(model, problem.top(budget), settings, context.device, score)
