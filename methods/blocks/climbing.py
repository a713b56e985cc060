"""A base for methods that climb their model from the best rows. Importing it does not import torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from mbolab.bench import Array, Context, Method, Problem
from mbolab.methods.blocks.selection import best_first
from mbolab.methods.blocks.settings import GPU_SHARE, AscentSettings

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.blocks.surrogate import Rater


def climb(
    model: Rater,
    starts: Array,
    settings: AscentSettings,
    device: str,
    score: Callable[[Tensor], Tensor] | None = None,
    before: Callable[[Tensor], object] = lambda points: None,
) -> Array:
    """The designs at which ascent from the designs `starts` ends. `score` stands in for the model's rating."""
    from mbolab.methods.blocks.ascent import ascend

    codec, score = model.codec, score or model.to(device).rating
    steps, rates = settings.ascent_steps, settings.rates(codec)
    return codec.decode(
        ascend(score, codec.encode(starts), codec.limits(), steps, rates, device, settings.rule, before)
    )


class Climber(Method):
    """A subclass has a `name`, and a `fit` that returns a `Rater`. It may replace `search`."""

    resources = GPU_SHARE

    class ProposeSettings(AscentSettings):
        pass

    def search(self, problem: Problem, model: Any, settings: Any, budget: int, context: Context) -> Array:
        """`budget` designs in any order. The model is on the run's device."""
        return climb(model, problem.top(budget), settings, context.device)

    def propose(self, problem: Problem, model: Rater, settings: Any, budget: int, context: Context) -> Array:
        designs = self.search(problem, model.to(context.device), settings, budget, context)
        return best_first(designs, model.rate(designs))

    def predict(self, problem: Problem, model: Rater, x: ArrayLike) -> Array:
        return model.rate(x)
