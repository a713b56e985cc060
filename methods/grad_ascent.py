"""Gradient ascent, as in Design-Bench (Trabucco, Geng, Kumar and Levine, ICML 2022)."""

from typing import TYPE_CHECKING, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Context, Problem
from mbolab.methods.blocks.climbing import Climber
from mbolab.methods.blocks.settings import SMALL_NETWORK, WIDE_NETWORK, AscentSettings, SurrogateSettings, Widths

if TYPE_CHECKING:
    from mbolab.methods.blocks.surrogate import Surrogate


class GradAscent(Climber):
    """Gradient ascent on one surrogate, from the best rows (Trabucco et al. 2022).

    Written from the authors' code: brandontrabucco/design-baselines at 785dbcf.

    Departures:
    - Batches are drawn from the bootstrap sample, in place of weighting each row by its count.
    - No rows are held out, since the original only logs its validation loss.
    - `paper` trains for 100 epochs on every task; the original uses 50 on Superconductor.
    """

    name = "grad-ascent"
    presets = {"paper": WIDE_NETWORK, "smoke": SMALL_NETWORK | {"ascent_steps": 3}}

    class FitSettings(SurrogateSettings):
        pass

    class ProposeSettings(AscentSettings):
        ascent_steps: NonNegativeInt = 200
        rule: Literal["plain", "adam"] = "plain"
        step_size: PositiveFloat = 0.01
        logit_step_size: PositiveFloat | None = None

    def fit(self, problem: Problem, settings: SurrogateSettings, context: Context) -> "Surrogate":
        from mbolab.methods.blocks.surrogate import fit_gaussian_ensemble

        return fit_gaussian_ensemble(problem, settings, context)


class GradAscentMean(GradAscent):
    """Gradient ascent on the mean of five surrogates (Trabucco et al. 2022).

    Written from the authors' code: brandontrabucco/design-baselines at 785dbcf.

    Departures:
    - It climbs the mean. At that commit the original's "mean" option takes the minimum.
    - Batches and held-out rows are as in `grad-ascent`.
    """

    name = "grad-ascent-mean"

    class FitSettings(SurrogateSettings):
        hidden: Widths = (128, 128)
        members: PositiveInt = 5


class GradAscentMin(GradAscentMean):
    """Gradient ascent on the lowest of five surrogates' predictions (Trabucco et al. 2022).

    Written from the authors' code: brandontrabucco/design-baselines at 785dbcf.

    Departures:
    - Batches and held-out rows are as in `grad-ascent`.
    """

    name = "grad-ascent-min"

    def fit(self, problem: Problem, settings: SurrogateSettings, context: Context) -> "Surrogate":
        model = super().fit(problem, settings, context)
        model.combine = "min"
        return model
