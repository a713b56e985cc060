"""Unlike models, weighted by how well they rank rows that they did not see."""

from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.stats import iqr

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import ranks, standardize
from mbolab.methods.scout.forest import Forest, filled_share, is_truncated
from mbolab.methods.scout.ordinal import fit_networks
from mbolab.methods.scout.process import Process

if TYPE_CHECKING:
    from mbolab.methods.scout.method import Scout

Features = NDArray[np.float32]

MAX_ROWS, MAX_NUMBERS = 50_000, 20_000_000  # a larger table is sampled
CHECKED_ROWS, UNIFORM_ROWS = 4000, 50_000
THIN = 0.3  #: rows that fill less of the box than this are thin
WIDE = 150  #: with more features than this, training and search are shortened in proportion
LEAST_WEIGHT, LEAST_DOUBT = 0.05, 0.05


class Expert(Protocol):
    def rate(self, features: Features) -> Array: ...

    def rate_unseen(self, features: Features) -> Array:
        """For the first rows of its data, each rated without its own score."""


class Panel:
    """Its rating has about unit deviation over the rows."""

    def __init__(self, problem: Problem, settings: "Scout.FitSettings", context: Context) -> None:
        rng = context.rng
        self.codec = Codec(problem.space, problem.x, "range", "one-hot")
        self.effort, most = min(1.0, WIDE / self.codec.dim), MAX_NUMBERS // self.codec.dim
        rows = rng.permutation(len(problem.y))[: min(MAX_ROWS, most)]
        features, y = self.codec.encode(problem.x[rows]), problem.y[rows]
        uniform = self.codec.encode(problem.space.sample(rng, min(UNIFORM_ROWS, most)))
        uniform[:, self.codec.frozen] = 0
        order, checked = standardize(ranks(y)), features[:CHECKED_ROWS]

        forest = Forest(features, order, settings.trees, rng)
        self.filled = filled_share(features, uniform, settings.trees, rng)
        self.truncated = settings.absence and not self.thin and is_truncated(forest, features, uniform)
        experts: dict[str, Expert] = {"trees": forest} if "trees" in settings.experts else {}
        if "processes" in settings.experts:
            for name, targets in ("score_process", standardize(y)), ("rank_process", order):
                experts[name] = Process(features, targets, self.codec.owners, settings.process_steps, context)
        if "networks" in settings.experts:
            box = uniform if self.truncated else None
            experts["networks"] = fit_networks(
                features, y, self.codec, box, not self.thin, self.effort, settings, context
            )

        unseen = np.array([expert.rate_unseen(checked) for expert in experts.values()])
        weights, error = stack(unseen, y[:CHECKED_ROWS])
        self.doubt = float(np.clip(error, LEAST_DOUBT, 1))  #: the search hedges in proportion to this
        #: Each expert that counts, and what its rating is multiplied by.
        self.experts = [
            (expert, weight / (iqr(ratings, scale="normal") or ratings.std() or 1))
            for expert, weight, ratings in zip(experts.values(), weights, unseen, strict=True)
            if weight
        ]
        self.typical = float(np.median(self.rate(checked[:500])))
        shares = {f"{name}_weight": weight for name, weight in zip(experts, weights, strict=True)}
        context.log(1, 1, filled=self.filled, truncated=self.truncated, doubt=self.doubt, **shares)

    @property
    def thin(self) -> bool:
        return self.filled < THIN

    def rate(self, features: Features) -> Array:
        return np.sum([factor * expert.rate(features) for expert, factor in self.experts], axis=0)


def stack(predictions: Array, y: Array) -> tuple[Array, float]:
    """Shares for the rows of `predictions`, whose ranks then best fit those of `y`, and that fit's relative error."""
    weights, error = nnls(np.column_stack([standardize(ranks(each)) for each in predictions]), standardize(ranks(y)))
    # As if so many more rows had favoured equal shares. The best weights for a small table are mostly luck.
    weights = len(y) * weights + 20 / len(weights)
    weights[weights < LEAST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum(), error / np.sqrt(len(y))
