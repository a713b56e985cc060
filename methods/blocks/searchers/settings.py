"""The settings of the searchers."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from mbolab.bench import Settings, Space

Searcher = Literal["ea", "bo", "cma-es"]

#: Table 5 and Appendix B.2 of the UniSO paper. The box, and the starts and batches of UCB, are from its code.
PAPER_SEARCH = {
    "searcher": "bo",
    "widen": 2,
    "population": 128,
    "generations": 200,
    "bo_starts": 500,
    "bo_rounds": 100,
    "bo_restarts": 10,
    "bo_iterations": 200,
    "ucb_generations": 200,
}
SMOKE_SEARCH = {
    "population": 8,
    "generations": 2,
    "bo_starts": 8,
    "bo_rounds": 2,
    "bo_batch": 2,
    "bo_iterations": 2,
    "ucb_population": 4,
    "ucb_generations": 2,
}


class SearchSettings(Settings):
    widen: float = Field(1, ge=1, le=1000)
    """Where a variable has no hard limit, the search's box is the data's, this many times as wide."""
    population: int = Field(256, ge=4)
    """Designs in each generation of the EA, which starts from that many of the best rows, or of CMA-ES."""
    generations: PositiveInt = 15
    """Generations of the EA or of CMA-ES."""
    sigma: PositiveFloat = 0.5
    """The first step size of CMA-ES, as a share of the box."""
    bo_starts: PositiveInt = 100
    """The best rows that the Gaussian process starts from, where the space is not categorical."""
    bo_rounds: PositiveInt = 16
    """Rounds of Bayesian optimization."""
    bo_batch: PositiveInt = 10
    """Designs in each round of qEI."""
    bo_restarts: PositiveInt = 2
    """Batches that are climbed in each round of qEI."""
    bo_iterations: PositiveInt = 30
    """A cap on the L-BFGS iterations of each climb, and of each fit of the process."""
    ucb_starts: PositiveInt = 100
    """The best rows that the Gaussian process starts from, in a categorical space."""
    ucb_beta: NonNegativeFloat = 0.2
    """The upper confidence bound is the mean plus this many deviations."""
    ucb_population: int = Field(32, ge=4)
    """The population of the EA that maximizes the bound, and the designs in each round."""
    ucb_generations: PositiveInt = 10
    """Generations of that EA in each round."""


def unsearchable(space: Space, searcher: str) -> str | None:
    """Why `searcher` cannot search `space`, or None if it can."""
    if searcher == "cma-es" and space.kind == "categorical":
        return "CMA-ES cannot search a categorical space"
    return None
