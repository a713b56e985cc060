"""GTG: Yun, Yun, Lee and Park, "Guided Trajectory Generation with Diffusion Models for Offline Model-based
Optimization", NeurIPS 2024.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mbolab.bench import Array, Context, Method, Problem
from mbolab.methods.blocks.selection import best_first, distinct, distinct_sample
from mbolab.methods.blocks.settings import GPU_SHARE
from mbolab.methods.gtg.settings import SMOKE, GtgFitSettings, GtgProposeSettings, paper_preset, quick_preset

if TYPE_CHECKING:
    from mbolab.methods.gtg.model import GtgModel

MAX_ROUNDS = 8  # of sampling, while there are too few distinct designs


class Gtg(Method):
    """A diffusion model of improving trajectories, guided beyond the data (Yun et al. 2024).

    It constructs trajectories by local search, trains a return-conditioned temporal U-Net on them, samples
    continuations of their ends with classifier-free guidance, and keeps the points that a proxy rates highest.
    The manual's page on GTG lists the departures from the paper and from its code.
    """

    name = "gtg"
    resources = GPU_SHARE | {"seconds": 60}
    presets = {"quick": quick_preset, "paper": paper_preset, "smoke": SMOKE}

    class FitSettings(GtgFitSettings):
        pass

    class ProposeSettings(GtgProposeSettings):
        pass

    def decline(self, problem: Problem, fit_settings: FitSettings, propose_settings: ProposeSettings) -> str | None:
        if (length := propose_settings.context_length) >= fit_settings.horizon:
            return f"a context of C = {length} leaves nothing to generate in a horizon of H = {fit_settings.horizon}"
        if not fit_settings.steps + fit_settings.pretrain_steps:
            return "with no steps and no pretrain_steps, the diffusion model would be untrained"
        return None

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> "GtgModel":
        from mbolab.methods.gtg.model import fit_gtg

        return fit_gtg(problem, settings, context)

    def propose(
        self, problem: Problem, model: "GtgModel", settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        length, designs = settings.context_length, np.empty((0, problem.space.dim))
        enough = math.ceil(budget / (model.trajectories.shape[1] - length))
        for _ in range(MAX_ROUNDS):
            count = max(enough, settings.samples) if settings.filtering else enough
            generated = model.sample(problem, settings, count, context)[:, length:]
            designs = distinct(np.vstack([designs, *generated]))
            if len(designs) >= min(budget, problem.space.size):
                break
            enough *= 2
        context.log(0, candidates=len(designs), uniform_fill=max(0, budget - len(designs)))
        if settings.filtering:
            designs = best_first(designs, model.proxy.to(context.device).rate(designs))
        if len(designs) < budget:  # the model has collapsed onto a few designs, and a repeat would be wasted
            designs = distinct(np.vstack([designs, distinct_sample(problem.space, context.rng, budget)]))
        return np.resize(designs, (budget, problem.space.dim))

    def predict(self, problem: Problem, model: "GtgModel", x: ArrayLike) -> Array:
        return model.proxy.rate(x)
