"""CMA-ES (Hansen 2016) on a surrogate, as in Design-Bench (Trabucco, Geng, Kumar and Levine, ICML 2022)."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem, Settings
from mbolab.methods.blocks.cma import cma_es, fold
from mbolab.methods.blocks.selection import best_first
from mbolab.methods.blocks.settings import FULL_TRAINING, GPU_SHARE, SMALL_NETWORK, SmallEnsembleSettings

if TYPE_CHECKING:
    from mbolab.methods.blocks.surrogate import Surrogate


class CmaEs(Method):
    """One CMA-ES run from each of the best rows, on the mean of a small ensemble (Trabucco et al. 2022).

    Written from the authors' code: brandontrabucco/design-baselines at 785dbcf.

    Departures:
    - Points are mirrored into the task's hard limits.
    - Every run takes all its generations, and samples through a Cholesky factor of its covariance.
    - Batches and held-out rows are as in `grad-ascent`.
    """

    name = "cma-es"
    resources = GPU_SHARE
    presets = {"paper": FULL_TRAINING | {"learning_rate": 1e-3}, "smoke": SMALL_NETWORK | {"generations": 3}}

    class FitSettings(SmallEnsembleSettings):
        pass

    class ProposeSettings(Settings):
        sigma: PositiveFloat = 0.5
        """The first step size, in z-scored units."""
        generations: PositiveInt = 100
        """Generations of each run."""
        population: int | None = Field(None, ge=4)
        """Points in each generation; null is 4 + 3 ln d."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> "Surrogate":
        from mbolab.methods.blocks.surrogate import fit_gaussian_ensemble

        return fit_gaussian_ensemble(problem, settings, context)

    def propose(
        self, problem: Problem, model: "Surrogate", settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        model, codec = model.to(context.device), model.codec
        limits, starts = codec.limits(), codec.encode(problem.top(budget)).astype(float)

        def fitness(points: Array) -> Array:
            return model.rate_features(fold(points, *limits))

        ends, _ = cma_es(fitness, starts, settings.sigma, settings.generations, context.rng, settings.population)
        designs = codec.decode(fold(ends, *limits))
        return best_first(designs, model.rate(designs))

    def predict(self, problem: Problem, model: "Surrogate", x: ArrayLike) -> Array:
        return model.rate(x)
