"""The toy task of Yun et al. 2024 (GTG), appendix A.1."""

from functools import cached_property

import numpy as np

from mbolab.bench import Array, Real, Space, Task


class Branin(Task):
    """The negated Branin function, with three global maxima.

    The data are 5,000 uniform points less the best tenth, as in the GTG paper. The draw is our own, so its best
    score differs a little from that paper's -6.031.
    """

    name = "branin"
    description = "A point in the plane. The score is the negated Branin function."
    space = Space([Real(-5, 10, "x1"), Real(0, 15, "x2")])
    optimum = -5 / (4 * np.pi)

    @cached_property
    def _drawn(self) -> tuple[Array, Array]:
        x = self.space.low + np.random.RandomState(0).random_sample((5000, 2)) * (self.space.high - self.space.low)
        # Rounded, so that the data have one digest on every platform's cosine.
        return x, self.score(x).round(8)

    def load(self) -> tuple[Array, Array]:
        x, y = self._drawn
        visible = y <= np.percentile(y, 90)
        return x[visible], y[visible]

    @property
    def hidden_range(self) -> tuple[float, float]:
        return float(self._drawn[1].min()), float(self._drawn[1].max())

    def oracle(self, x: Array, rng: np.random.Generator) -> Array:
        x1, x2 = x.T
        valley = x2 - 5.1 / (4 * np.pi**2) * x1**2 + 5 / np.pi * x1 - 6
        return -(valley**2) - 10 * (1 - 1 / (8 * np.pi)) * np.cos(x1) - 10
