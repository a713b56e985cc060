"""Judging a method from the offline rows alone: hide the best of them, and rate proposals by a model of them all."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from mbolab.bench.problem import Problem
from mbolab.bench.space import Array, Space
from mbolab.bench.variants import MIN_ROWS

HIDDEN_SHARE = 0.1
MAX_RATER_ROWS = 100_000


def visible_rows(y: Array, share: float = HIDDEN_SHARE) -> np.ndarray:
    """A mask of all rows but the best `share`. Rows that tie at the cut stay together, where that leaves enough."""
    kept = max(MIN_ROWS, len(y) - max(1, round(share * len(y))))
    order = np.argsort(y, kind="stable")
    if kept < len(y) and (below := int((y < y[order[kept]]).sum())) >= max(MIN_ROWS, kept / 2):
        kept = below
    return np.argsort(order) < kept


def hide_best(problem: Problem, share: float = HIDDEN_SHARE) -> Problem:
    rows = visible_rows(problem.y, share)
    return replace(problem, space=Space(problem.space.variables, problem.x[rows]), x=problem.x[rows], y=problem.y[rows])


def fit_rater(problem: Problem) -> Callable[[Array], Array]:
    """Boosted trees. They level off beyond the data, so a design gains nothing by running far from it."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    rows = np.random.default_rng(0).permutation(len(problem.y))[:MAX_RATER_ROWS]
    model = HistGradientBoostingRegressor(
        max_iter=200, min_samples_leaf=int(np.clip(len(rows) // 20, 1, 20)), early_stopping=False, random_state=0
    )
    pools = ThreadpoolController()  # on one thread, the sums and so the trees are the same on every worker
    with pools.limit(limits=1):
        model.fit(problem.space.embed(problem.x[rows]), problem.y[rows])

    def rate(x: Array) -> Array:
        with pools.limit(limits=1):
            return model.predict(problem.space.embed(x))

    return rate
