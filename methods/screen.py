"""Chance plus a surrogate: the control that a method must beat to show that its search adds anything."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem, Settings
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import ranks, standardize
from mbolab.methods.blocks.selection import best_first, distinct_sample

if TYPE_CHECKING:
    from mbolab.methods.blocks.surrogate import Surrogate


class Screen(Method):
    """Distinct uniform designs, screened by one network fitted to the ranks of the scores.

    This is a control, not a published method.
    """

    name = "screen"
    presets = {"smoke": {"steps": 10, "pool": 200}}

    class FitSettings(Settings):
        hidden: tuple[PositiveInt, ...] = (256, 256)
        """The widths of the network's SiLU layers."""
        steps: PositiveInt = 1500
        """Training steps."""
        batch_size: PositiveInt = 256
        """Rows in each step."""
        learning_rate: PositiveFloat = 3e-3
        """Adam's peak rate, on a cosine schedule."""

    class ProposeSettings(Settings):
        pool: int = Field(100_000, ge=1, le=10_000_000)
        """Designs to draw and rate; a smaller space is rated whole."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> "Surrogate":
        from mbolab.methods.blocks.surrogate import Surrogate
        from mbolab.methods.blocks.training import Phase, train

        model = Surrogate(Codec(problem.space, problem.x), settings.hidden, "silu").to(context.device)
        loss = model.loss(problem.x, standardize(ranks(problem.y)), settings.batch_size)
        train(context, Phase("surrogate", model, loss, settings.steps, settings.learning_rate, "cosine"))
        return model.cpu()

    def propose(
        self, problem: Problem, model: "Surrogate", settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        pool = distinct_sample(problem.space, context.rng, max(settings.pool, budget))
        return best_first(pool, model.to(context.device).rate(pool), budget)

    def predict(self, problem: Problem, model: "Surrogate", x: ArrayLike) -> Array:
        return model.rate(x)
