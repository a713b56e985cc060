"""Annealing on the panel's rating, and a varied choice among the designs that it meets."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from mbolab.bench import Array, Problem
from mbolab.bench.space import as_keys
from mbolab.methods.blocks.cma import fold
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.selection import best_first, distinct, distinct_sample
from mbolab.methods.scout.panel import Panel

if TYPE_CHECKING:
    from mbolab.methods.scout.method import Scout

#: Where the cooling starts. In thin rows it starts cool, so that each chain stays by its own good row.
HOT, COOL = 0.5, 0.03
ANCHORS, SNAPSHOTS, WIDENINGS = 2000, 12, 12
PULL = 20.0  #: the rating that is lost for each radius of the rows beyond the reach


def search(
    problem: Problem, panel: Panel, settings: "Scout.ProposeSettings", budget: int, rng: np.random.Generator
) -> Array:
    anchors = problem.top(min(len(problem.y), ANCHORS))
    distance = distance_to(anchors, problem) if panel.thin else None

    def rate(x: Array) -> Array:
        ratings = panel.rate(panel.codec.encode(x))
        return ratings - PULL * np.maximum(0, distance(x) - settings.reach) if distance else ratings

    starts = anchors[rng.integers(min(len(anchors), max(16, len(problem.y) // 4)), size=max(settings.chains, budget))]
    rounds = math.ceil(settings.rounds * math.sqrt(panel.effort))
    temperatures = np.geomspace(COOL if panel.thin else HOT, settings.temperature * panel.doubt, rounds)
    move = Moves(problem, anchors if panel.thin else None, rng)
    met, wanted = distinct(anneal(rate, move, starts, temperatures, rng)), max(8 * settings.chains, 2 * budget)
    ratings, known = rate(met), as_keys(problem.x)
    if len(met) < wanted // 2:  # in a discrete space, the chains gather on a few peaks
        met, ratings = widen(rate, move, met, ratings, wanted // 2, math.ceil(WIDENINGS * math.sqrt(panel.effort)))
    if (~np.isin(as_keys(met), known)).sum() < budget:
        taken = min(len(known), 100_000) if problem.space.size < 4 * len(known) else 0
        ratings = rate(met := distinct(np.vstack([met, distinct_sample(problem.space, rng, 4 * budget + taken)])))
    is_known = np.isin(as_keys(met), known)
    best = np.lexsort((-ratings, is_known))[: max(budget, min(wanted, int((~is_known).sum())))]
    charge = settings.diversity * panel.doubt * max(ratings[best[0]] - panel.typical, 0)
    chosen = best[portfolio(panel.codec.encode(met[best]), ratings[best], budget, charge)]
    return met[np.resize(chosen[np.argsort(is_known[chosen], kind="stable")], budget)]


def distance_to(anchors: Array, problem: Problem) -> Callable[[Array], Array]:
    """A design's distance from the nearest anchor, in the rows' root-mean-square radius."""
    codec = Codec(problem.space, problem.x, "standard", "one-hot")
    points = codec.encode(anchors)
    norms = np.square(points).sum(axis=1)
    radius = math.sqrt(codec.encode(problem.x[:: -(-len(problem.x) // ANCHORS)]).var(axis=0).sum()) or 1

    def distance(x: Array) -> Array:
        own = codec.encode(x)
        return np.sqrt(np.maximum(0, (norms - 2 * own @ points.T).min(axis=1) + np.square(own).sum(axis=1))) / radius

    return distance


class Moves:
    """Changes about two variables of each design, by a step of any size. A variable that never varied stays."""

    def __init__(self, problem: Problem, anchors: Array | None, rng: np.random.Generator) -> None:
        self.space, self.anchors, self.rng = problem.space, anchors, rng
        self.free = np.flatnonzero(np.ptp(problem.x, axis=0) > 0)
        self.spread = 2 * problem.x.std(axis=0)

    def __call__(self, x: Array) -> Array:
        rng, space, n = self.rng, self.space, len(x)
        moved, sizes = x.copy(), np.exp(rng.uniform(-4, 0, n))
        for share in (1, 0.6, 0.3) if len(self.free) else ():
            rows = np.flatnonzero(rng.random(n) < share)
            columns = rng.choice(self.free, len(rows))
            low, high, steps = space.low[columns], space.high[columns], rng.normal(size=len(rows))
            whole = space.is_discrete[columns]
            values = x[rows, columns] + steps * sizes[rows] * self.spread[columns] + 0.5 * whole * np.sign(steps)
            if self.anchors is None:  # clipping would pile the chains on the limits of variables that hardly matter
                values = np.where(whole, values, fold(values, low, high))
            choices = np.floor(rng.random(len(rows)) * (high + 1))
            moved[rows, columns] = np.where(space.is_categorical[columns], choices, np.clip(values, low, high))
        if self.anchors is not None:  # along the directions in which good rows differ, which keeps to their shape
            rows = np.flatnonzero(rng.random(n) < 0.5 * (space.kind != "categorical"))
            first, second = self.anchors[rng.integers(len(self.anchors), size=(2, len(rows)))]
            moved[rows] = x[rows] + sizes[rows, None] * (first - second) * ~space.is_categorical
        return space.clip(moved)


def anneal(
    rate: Callable[[Array], Array],
    move: Callable[[Array], Array],
    starts: Array,
    temperatures: Array,
    rng: np.random.Generator,
) -> Array:
    """Run a Metropolis chain from each start. Returns where the chains were, at even times in the later half."""
    x, ratings, met = starts, rate(starts), []
    times = np.linspace(len(temperatures) // 2, len(temperatures) - 1, SNAPSHOTS).astype(int)
    for index, temperature in enumerate(temperatures):
        offers = rate(moved := move(x))
        taken = offers - ratings > -temperature * rng.exponential(size=len(x))
        x, ratings = np.where(taken[:, None], moved, x), np.where(taken, offers, ratings)
        if index in times:
            met.append(x)
    return np.vstack(met)


def widen(
    rate: Callable[[Array], Array], move: Callable[[Array], Array], x: Array, ratings: Array, n: int, rounds: int
) -> tuple[Array, Array]:
    """Distinct designs `x` and their ratings, with the neighbours of the best `n` added in each round."""
    for _ in range(rounds):
        both = distinct(np.vstack([x, move(best_first(x, ratings, n))]))
        x, ratings = both, np.r_[ratings, rate(both[len(x) :]) if len(both) > len(x) else []]
    return x, ratings


def portfolio(points: np.ndarray, ratings: Array, n: int, charge: float) -> list[int]:
    """Up to `n` indices, each the best once it is charged for its likeness to those before it."""
    points = points - points.mean(axis=0)
    norms = np.square(points).sum(axis=1)
    width, worth, chosen = float(norms.mean()) / 2 or 1.0, ratings.copy(), []
    for _ in range(min(n, len(points))):
        chosen.append(best := int(worth.argmax()))
        worth -= charge * np.exp(-(norms + norms[best] - 2 * points @ points[best]).clip(0) / width)
        worth[best] = -np.inf
    return chosen
