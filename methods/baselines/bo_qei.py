"""Bayesian optimization of a surrogate, as in Design-Bench (Trabucco, Geng, Kumar and Levine, ICML 2022)."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Problem, Settings
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.selection import best_first
from mbolab.methods.blocks.settings import FULL_TRAINING, GPU_SHARE, SMALL_NETWORK, SmallEnsembleSettings

if TYPE_CHECKING:
    from mbolab.methods.blocks.surrogate import Surrogate

_PAPER = {"rows": 500, "rounds": 10, "samples": 128, "raw_starts": 128, "restarts": 10, "iterations": 200}
_SMOKE = {"rows": 8, "rounds": 1, "batch": 2, "samples": 4, "raw_starts": 2, "restarts": 1, "iterations": 1}


class BoQei(Method):
    """A Gaussian process and batch expected improvement, querying a small ensemble (Trabucco et al. 2022).

    The process starts from the best rows. The designs are the best labelled points, so they can be rows of the data.

    Written from the authors' code: brandontrabucco/design-baselines at 785dbcf.

    Departures:
    - It climbs the logarithm of qEI (Ament et al. 2023), whose gradient does not vanish far from an improvement.
    - The process sees its inputs scaled to the unit cube and its labels z-scored, as today's BoTorch expects.
    - A numerical error fails the run. The original ends its search in silence.
    - Batches and held-out rows are as in `grad-ascent`.
    """

    name = "bo-qei"
    resources = GPU_SHARE
    presets = {
        "paper": FULL_TRAINING | _PAPER | {"learning_rate": 1e-3, "fit_iterations": 100},
        "smoke": SMALL_NETWORK | _SMOKE | {"fit_iterations": 0},
    }

    class FitSettings(SmallEnsembleSettings):
        pass

    class ProposeSettings(Settings):
        rows: PositiveInt = 128
        """How many of the best rows the process starts from."""
        rounds: PositiveInt = 10
        """Rounds of fitting the process and choosing a batch."""
        batch: PositiveInt = 32
        """Points that each round chooses jointly."""
        noise: PositiveFloat = 0.1
        """The deviation of the process's noise, and of that added to new labels, in z-scored units."""
        samples: PositiveInt = 64
        """Sobol draws that estimate qEI."""
        raw_starts: PositiveInt = 16
        """Random batches to pick the restarts from."""
        restarts: PositiveInt = 1
        """Batches that are climbed in each round."""
        iterations: PositiveInt = 30
        """A cap on each climb's L-BFGS iterations."""
        fit_iterations: NonNegativeInt = 10
        """A cap on the L-BFGS iterations that tune the kernel in each round."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> "Surrogate":
        from mbolab.methods.blocks.surrogate import fit_gaussian_ensemble

        return fit_gaussian_ensemble(problem, settings, context)

    def propose(
        self, problem: Problem, model: "Surrogate", settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        from mbolab.methods.blocks.searchers.bayesian import expected_improvement_search

        features = model.codec.encode(problem.x).astype(float)
        top = np.argsort(-problem.y, kind="stable")[: settings.rows]
        points, labels = expected_improvement_search(
            model.to(context.device).rate_features,
            features[top],
            standardize(problem.y)[top],
            (features.min(axis=0), features.max(axis=0)),
            context,
            noise_variance=settings.noise**2,
            label_noise=settings.noise,
            **settings.model_dump(exclude={"rows", "noise"}),
        )
        return model.codec.decode(best_first(points, labels, budget))

    def predict(self, problem: Problem, model: "Surrogate", x: ArrayLike) -> Array:
        return model.rate(x)
