"""Chance, the control on every leaderboard."""

from mbolab.bench import Array, Context, Method, Problem, Settings


class Random(Method):
    """Uniform draws from the space, ignoring the data.

    The draws are independent, so a small discrete space can give the same design twice.
    """

    name = "random"
    uses_data = False

    def propose(self, problem: Problem, model: None, settings: Settings, budget: int, context: Context) -> Array:
        return problem.space.sample(context.rng, budget)
