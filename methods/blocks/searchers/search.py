"""One entry to every searcher: from a rating function and a problem to the designs that get the budget."""

from collections.abc import Callable

import numpy as np

from mbolab.bench import Array, Context, Problem, Real, Space
from mbolab.methods.blocks.cma import cma_es, fold
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.searchers.settings import Searcher, SearchSettings
from mbolab.methods.blocks.selection import best_first, distinct, distinct_sample

Rate = Callable[[Array], Array]
_OUTLIER = 100  # deviations; one wild rating must not flatten all the others for a Gaussian process


class Archive:
    """A rating function that rates each design once, and remembers it."""

    def __init__(self, rate: Rate) -> None:
        self.rate = rate
        self.ratings: dict[bytes, float] = {}

    def __call__(self, x: Array) -> Array:
        x = np.asarray(x, dtype=float) + 0.0
        keys = [row.tobytes() for row in x]
        if new := {key: row for row, key in enumerate(keys) if key not in self.ratings}:
            ratings = self.rate(x[list(new.values())])
            if not np.isfinite(ratings).all():
                raise FloatingPointError("the model gave ratings that are not finite")
            self.ratings.update(zip(new, ratings.tolist(), strict=True))
        return np.array([self.ratings[key] for key in keys])

    def designs(self) -> Array:
        """In the order of their first rating."""
        return np.frombuffer(b"".join(self.ratings)).reshape(len(self.ratings), -1)


def search_space(space: Space, widen: float) -> Space:
    """`space` with its box as hard limits, after widening it about its centre as far as the task allows."""
    margin = (widen - 1) * (space.high - space.low) / 2
    low, high = space.legalize([space.low - margin, space.high + margin])
    return Space(Real(low[j], high[j]) if isinstance(v, Real) else v for j, v in enumerate(space.variables))


def first_designs(problem: Problem, n: int, rng: np.random.Generator) -> Array:
    """The `n` best distinct rows, made up with uniform designs where there are fewer."""
    rows = distinct(problem.space.clip(best_first(problem.x, problem.y)))[:n] if len(problem.y) else problem.x
    return rows if len(rows) == n else distinct(np.vstack([rows, distinct_sample(problem.space, rng, n)]))[:n]


def search(
    rate: Rate, problem: Problem, searcher: Searcher, settings: SearchSettings, budget: int, context: Context
) -> Array:
    """The `budget` distinct designs that `rate` puts highest among those that the search tried, best first.

    The starts are rated like any other design, so that a search never mixes ratings with true scores. They and then
    uniform designs make up the budget only if the search tried too few others.
    """
    archive, space = Archive(rate), search_space(problem.space, settings.widen)
    bo_starts = settings.ucb_starts if space.kind == "categorical" else settings.bo_starts
    starts = first_designs(problem, {"ea": settings.population, "cma-es": 1, "bo": bo_starts}[searcher], context.rng)
    archive(starts)
    if space.size > len(starts) and (space.low < space.high).any():
        {"ea": _evolution, "cma-es": _cma, "bo": _bayesian}[searcher](archive, space, starts, settings, context)
    tried = archive.designs()[len(starts) :]
    context.log(0, rated=len(archive.ratings), made_up=max(0, budget - len(tried)))
    if len(tried) < budget:
        spare = [best_first(starts, archive(starts)), distinct_sample(space, context.rng, budget)]
        tried = distinct(np.vstack([tried, *spare]))[:budget]
    return best_first(tried, archive(tried), budget)


def _evolution(rate: Rate, space: Space, starts: Array, settings: SearchSettings, context: Context) -> None:
    from mbolab.methods.blocks.searchers.evolution import evolve

    evolve(rate, space, starts, settings.generations, context.rng)


def _cma(rate: Rate, space: Space, starts: Array, settings: SearchSettings, context: Context) -> None:
    codec = Codec(space, np.array([space.low, space.high]), "range")
    low, high = codec.limits()
    width = np.where(low < high, high - low, 1)

    def fitness(unit: Array) -> Array:
        return rate(codec.decode(fold(low + unit * width, low, high)))

    first = (codec.encode(starts) - low) / width
    cma_es(fitness, first, settings.sigma, settings.generations, context.rng, settings.population)


def _bayesian(rate: Rate, space: Space, starts: Array, settings: SearchSettings, context: Context) -> None:
    from mbolab.methods.blocks.searchers.bayesian import expected_improvement_search
    from mbolab.methods.blocks.searchers.overlap import confidence_bound_search

    first = rate(starts)
    low, centre, high = np.percentile(first, [16, 50, 84])
    deviation = (high - low) / 2 or first.std() or 1

    def label(x: Array) -> Array:
        return np.clip((rate(x) - centre) / deviation, -_OUTLIER, _OUTLIER)

    if space.kind == "categorical":
        confidence_bound_search(label, space, starts, settings, context)
        return
    codec = Codec(space, np.array([space.low, space.high]), "range")
    expected_improvement_search(
        lambda features: label(codec.decode(features)),
        codec.encode(starts).astype(float),
        label(starts),
        codec.limits(),
        context,
        rounds=settings.bo_rounds,
        batch=settings.bo_batch,
        restarts=settings.bo_restarts,
        iterations=settings.bo_iterations,
        fit_iterations=settings.bo_iterations,
    )
