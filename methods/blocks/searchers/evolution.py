"""pymoo's genetic algorithm, over any mix of real, integer and categorical variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from pymoo.core.repair import Repair
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.crossover.ux import UX
from pymoo.operators.mutation.pm import PM
from pymoo.optimize import minimize

from mbolab.bench import Array, Space


class _Negated(Problem):
    """pymoo minimizes."""

    def __init__(self, rate: Callable[[Array], Array], space: Space) -> None:
        super().__init__(n_var=space.dim, n_obj=1, xl=space.low, xu=space.high)
        self.rate, self.space = rate, space

    def _evaluate(self, x: Array, out: dict[str, Array], *args: Any, **options: Any) -> None:
        out["F"] = -self.rate(x)


class _Crossover(SBX):
    """Simulated binary crossover for numbers, and uniform crossover for categories."""

    def _do(self, problem: _Negated, parents: Array, *args: Any, **options: Any) -> Array:
        swapped = UX()._do(problem, parents, random_state=options["random_state"])
        return np.where(problem.space.is_categorical, swapped, super()._do(problem, parents, *args, **options))


class _Mutation(PM):
    """Polynomial mutation for numbers. A category is drawn again with probability 1 / d."""

    def _do(self, problem: _Negated, x: Array, *args: Any, **options: Any) -> Array:
        space, rng = problem.space, options["random_state"]
        redrawn = np.where(rng.random(x.shape) < 1 / space.dim, space.sample(rng, len(x)), x)
        return np.where(space.is_categorical, redrawn, super()._do(problem, x, *args, **options))


class _Rounding(Repair):
    def _do(self, problem: _Negated, x: Array, **options: Any) -> Array:
        return problem.space.clip(x)


def evolve(
    rate: Callable[[Array], Array], space: Space, starts: Array, generations: int, rng: np.random.Generator
) -> Array:
    """Maximize `rate` inside the box of `space`. Returns the last population, best first.

    `starts`, which must be distinct, are the first of the generations.
    """
    algorithm = GA(len(starts), starts, crossover=_Crossover(), mutation=_Mutation(), repair=_Rounding())
    seed = int(rng.integers(2**31))
    last = minimize(_Negated(rate, space), algorithm, ("n_gen", generations), seed=seed, copy_algorithm=False).pop
    return last.get("X")[np.argsort(last.get("F")[:, 0], kind="stable")]
