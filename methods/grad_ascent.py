"""Gradient ascent, as in Design-Bench (Trabucco, Geng, Kumar and Levine, ICML 2022)."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike
from pydantic import NonNegativeInt, PositiveFloat

from mbolab.bench import Array, Context, Method, Problem, Settings
from mbolab.methods.blocks.selection import best_first
from mbolab.methods.blocks.settings import GPU_SHARE, SurrogateSettings

if TYPE_CHECKING:
    from mbolab.methods.blocks.surrogate import Surrogate


class GradAscent(Method):
    """Gradient ascent on one surrogate, from the best rows (Trabucco et al. 2022).

    Departures from Design-Baselines:
    - Each step is projected onto the task's hard limits, and a column that is constant in the data stays so.
    - Batches are drawn from the bootstrap sample, in place of weighting each row by its count.
    - No rows are held out, since the original only logs its validation loss.
    - `paper` trains for 100 epochs on every task; the original uses 50 on Superconductor.
    - `quick` has a narrower network, a higher and decaying rate, and a cap on training steps.
    """

    name = "grad-ascent"
    resources = GPU_SHARE
    presets = {"paper": {"hidden": (2048, 2048), "max_steps": None, "learning_rate": 3e-4, "schedule": "constant"}}

    class FitSettings(SurrogateSettings):
        pass

    class ProposeSettings(Settings):
        ascent_steps: NonNegativeInt = 200
        """Steps from each start."""
        step_size: PositiveFloat = 0.01
        """Each step adds this times √d times the gradient, in z-scored units."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> "Surrogate":
        from mbolab.methods.blocks.surrogate import fit_gaussian_ensemble

        return fit_gaussian_ensemble(problem, settings, context)

    def propose(
        self, problem: Problem, model: "Surrogate", settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        from mbolab.methods.blocks.ascent import ascend

        model, codec = model.to(context.device), model.codec
        starts, rate = codec.encode(problem.top(budget)), settings.step_size * codec.dim**0.5
        ends = ascend(
            lambda z: model(z).mean(dim=0), starts, codec.limits(), settings.ascent_steps, rate, context.device
        )
        designs = codec.decode(ends)
        return best_first(designs, model.rate(designs))

    def predict(self, problem: Problem, model: "Surrogate", x: ArrayLike) -> Array:
        return model.rate(x)
