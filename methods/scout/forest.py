"""Randomized trees: an expert, and two tests of where the rows lie."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu
from sklearn.ensemble import ExtraTreesRegressor

from mbolab.bench import Array

TREE_ROWS, SURVEY_ROWS, MOST_SPLIT_FEATURES = 10_000, 2000, 30
TAIL, STANDARD_ERRORS = 0.2, 3


class Forest:
    def __init__(self, features: NDArray[np.float32], targets: Array, trees: int, rng: np.random.Generator) -> None:
        n, width = features.shape
        model = ExtraTreesRegressor(
            trees,
            max_features=min(width, MOST_SPLIT_FEATURES),
            min_samples_leaf=1 if n < 1000 else 3,
            bootstrap=True,
            max_samples=min(n, TREE_ROWS),
            random_state=int(rng.integers(2**31)),
        ).fit(features, targets)
        self.trees = [tree.tree_ for tree in model.estimators_]
        self.left_out = np.array([np.bincount(used, minlength=n) == 0 for used in model.estimators_samples_])

    def each(self, features: NDArray[np.float32]) -> Array:
        return np.array([tree.predict(features)[:, 0] for tree in self.trees])

    def rate(self, features: NDArray[np.float32]) -> Array:
        return self.each(features).mean(axis=0)

    def rate_unseen(self, features: NDArray[np.float32]) -> Array:
        """Row i is rated by the trees that left out row i of the data."""
        voters = self.left_out[:, : len(features)]
        return (self.each(features) * voters).sum(axis=0) / np.maximum(voters.sum(axis=0), 1)


def filled_share(
    rows: NDArray[np.float32], uniform: NDArray[np.float32], trees: int, rng: np.random.Generator
) -> float:
    """How much of the box the rows fill. If they are uniform on a share f, the best classifier's AUC is 1 - f / 2."""
    n = min(len(rows), SURVEY_ROWS)
    both = np.vstack([rows[:n], uniform[: max(n, 200)]])
    ratings = Forest(both, (np.arange(len(both)) < n).astype(float), trees, rng).rate_unseen(both)
    wins = mannwhitneyu(ratings[:n], ratings[n:], method="asymptotic").statistic
    return min(1.0, 2 * (1 - float(wins) / n / (len(both) - n)))


def is_truncated(forest: Forest, rows: NDArray[np.float32], uniform: NDArray[np.float32]) -> bool:
    """Whether the designs that are rated highest, or lowest, are rarer among the rows than in the box."""
    own, others = forest.rate_unseen(rows), forest.rate_unseen(uniform[: len(rows)])  # as few trees, for equal noise
    low, high = np.quantile(np.r_[own, others], [TAIL, 1 - TAIL])
    shortfall = max((others > high).mean() - (own > high).mean(), (others < low).mean() - (own < low).mean())
    return bool(shortfall > STANDARD_ERRORS * np.sqrt(2 * TAIL * (1 - TAIL) / len(own)))
