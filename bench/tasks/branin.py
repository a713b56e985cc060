"""The toy task of Yun et al. 2024 (GTG), appendix A.1."""

import numpy as np

from mbolab.bench import Array, Real, Space
from mbolab.bench.task import Card
from mbolab.bench.tasks.split import SplitTask


class Branin(SplitTask):
    """The negated Branin function, with three global maxima."""

    name = "branin"
    description = "A point in the plane. The score is the negated Branin function."
    space = Space([Real(-5, 10, "x1"), Real(0, 15, "x2")])
    optimum = -5 / (4 * np.pi)
    percentiles = (0, 90)
    oracle_seconds = 1e-6
    card = Card(
        size="4,500 rows: 5,000 uniform points less the best tenth",
        oracle="a closed form",
        source="generated, by the recipe of Yun et al. 2024 (GTG)",
        licence="MIT",
        caveats=("The draw is our own, so its best score differs a little from the GTG paper's -6.031.",),
    )

    def all_rows(self) -> tuple[Array, Array]:
        x = self.space.low + np.random.RandomState(0).random_sample((5000, 2)) * (self.space.high - self.space.low)
        # Rounded, so that the data have one digest on every platform's cosine.
        return x, self.score(x).round(8)

    def oracle(self, x: Array, rng: np.random.Generator) -> Array:
        x1, x2 = x.T
        valley = x2 - 5.1 / (4 * np.pi**2) * x1**2 + 5 / np.pi * x1 - 6
        return -(valley**2) - 10 * (1 - 1 / (8 * np.pi)) * np.cos(x1) - 10
