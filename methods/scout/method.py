"""The settings of `scout`, and its two stages."""

from typing import TYPE_CHECKING, Literal

from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem, Settings

if TYPE_CHECKING:
    from mbolab.methods.scout.panel import Panel


class Scout(Method):
    """Networks, trees and Gaussian processes, annealed into a varied portfolio.

    This is our own method, and has no paper. It learns from the scores, and also from where rows are missing.
    """

    name = "scout"
    presets = {"smoke": {"steps": 5, "trees": 4, "process_steps": 2, "chains": 16, "rounds": 4}}

    class FitSettings(Settings):
        experts: tuple[Literal["networks", "trees", "processes"], ...] = Field(
            ("networks", "trees", "processes"), min_length=1
        )
        """The kinds of model. Each is weighted by how well it ranks rows that it did not see."""
        members: int = Field(5, ge=2)
        """Networks. Each leaves out one part of the rows."""
        hidden: tuple[PositiveInt, ...] = (64, 64)
        """The widths of a network's SiLU layers."""
        steps: PositiveInt = 2500
        """The networks' training steps. A small or very wide table gets fewer."""
        sparsity: NonNegativeFloat = 0.8
        """The penalty on each input that a network uses, over the root of the number of rows."""
        absence: bool = True
        """Learn from where rows are missing, if they fill the box but avoid its best or worst designs."""
        waves: NonNegativeInt = 6
        """The most periodic features to add, of those that the networks' errors show."""
        trees: int = Field(64, ge=2)
        """Extremely randomized trees."""
        process_steps: PositiveInt = 50
        """Steps that fit the Gaussian processes' length scales and noise."""

    class ProposeSettings(Settings):
        chains: PositiveInt = 512
        """Independent annealing chains, or the budget if that is more."""
        rounds: PositiveInt = 300
        """Moves that each chain tries."""
        temperature: PositiveFloat = 0.004
        """Where the cooling ends, in deviations of the rows' ratings. The better the models rank, the lower it goes."""
        reach: PositiveFloat = 0.4
        """Where rows fill a thin part of the box, how far from them a design may go, in the rows' own radius."""
        diversity: NonNegativeFloat = 0.15
        """What a design loses for each close one already chosen: at most this share of the best one's lead."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> "Panel":
        from mbolab.methods.scout.panel import Panel

        return Panel(problem, settings, context)

    def propose(
        self, problem: Problem, model: "Panel", settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        from mbolab.methods.scout.search import search

        return search(problem, model, settings, budget, context.rng)

    def predict(self, problem: Problem, model: "Panel", x: ArrayLike) -> Array:
        return model.rate(model.codec.encode(x))
