import numpy as np

from mbolab.bench import Method, Settings


class Jitter(Method):
    """Gaussian steps away from the best rows."""

    name = "jitter"

    class FitSettings(Settings):
        top: int = 16

    class ProposeSettings(Settings):
        scale: float = 0.1

    def fit(self, problem, settings, context):
        return problem.x[np.argsort(-problem.y)[: settings.top]]

    def propose(self, problem, model, settings, budget, context):
        starts = context.rng.choice(model, size=budget)
        return problem.space.clip(starts + context.rng.normal(0, settings.scale, starts.shape))
