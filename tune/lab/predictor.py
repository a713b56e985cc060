"""The model behind a proposal's prediction and uncertainty, and its backtest."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import mannwhitneyu
from sklearn.ensemble import ExtraTreesRegressor

from mbolab.bench import Array, Context, Space
from mbolab.bench.holdout import visible_rows
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.surrogate import Surrogate
from mbolab.methods.blocks.training import Phase, train

NETWORKS, TREES, MAX_TREE_ROWS, MAX_CHECKED_ROWS = 8, 100, 10_000, 5000
HIDDEN_SHARE, MIN_BACKTEST_ROWS = 0.2, 20
#: Skill is a win rate of at least this, which chance would give at most this often.
MIN_WIN_RATE, MAX_P = 0.6, 0.02


class Predictor:
    """Networks, which follow a trend beyond the data, and trees, which do not. Each member sees a bootstrap sample.

    The two kinds are weighted by their errors on the rows that their members left out.
    """

    def __init__(self, space: Space, x: Array, y: Array, rng: np.random.Generator) -> None:
        self.codec, self.centre, self.scale, n = Codec(space, x), y.mean(), y.std() or 1.0, len(y)
        targets, counts = (y - self.centre) / self.scale, rng.multinomial(n, np.full(n, 1 / n), size=NETWORKS)
        self.networks = Surrogate(self.codec, (48, 48), "silu", NETWORKS)
        loss = self.networks.loss(x, targets, 32 if n < 2000 else 128, counts.astype(float))
        train(Context(rng), Phase("predictor", self.networks, loss, int(np.clip(n, 200, 3000)), 1e-2, "cosine"))
        self.forest = ExtraTreesRegressor(
            TREES,
            max_features=max(0.33, min(1.0, 8 / max(1, self.codec.dim))),
            bootstrap=True,
            max_samples=min(n, MAX_TREE_ROWS),
            n_jobs=-1 if n > 2000 else 1,
            random_state=int(rng.integers(2**31)),
        ).fit(self.codec.encode(x), targets)

        rows = rng.permutation(n)[:MAX_CHECKED_ROWS]
        unseen = counts[:, rows] == 0, np.array([~np.isin(rows, used) for used in self.forest.estimators_samples_])
        checked = unseen[0].any(axis=0) & unseen[1].any(axis=0)
        members, left_out = self._members(x[rows[checked]]), [each[:, checked] for each in unseen]
        means = np.array([np.average(kind, 0, used) for kind, used in zip(members, left_out, strict=True)])
        errors = means - targets[rows[checked]]
        weights = 1 / ((errors**2).mean(axis=1) + 1e-12) ** 2
        self.weights = weights / weights.sum()
        self.variance = float(((self.weights @ errors) ** 2).mean())
        gaps = ((kind - self.weights @ means)[used] for kind, used in zip(members, left_out, strict=True))
        self.usual_spread = float(self.weights @ [(gap**2).mean() for gap in gaps])

    def _members(self, x: Array) -> tuple[Array, Array]:
        features = self.codec.encode(x)
        with torch.no_grad():
            networks = self.networks(torch.from_numpy(features)).double().numpy()
        return networks, np.array([tree.predict(features, check_input=False) for tree in self.forest.estimators_])

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean, and a standard deviation: the error on left-out rows, and more where members differ more."""
        means, spreads = [], []
        for chunk in np.array_split(x, -(-len(x) // MAX_CHECKED_ROWS)):
            members = self._members(chunk)
            means.append(self.weights @ [kind.mean(axis=0) for kind in members])
            spreads.append(self.weights @ [((kind - means[-1]) ** 2).mean(axis=0) for kind in members])
        deviation = np.sqrt(self.variance + np.maximum(0, np.concatenate(spreads) - self.usual_spread))
        return self.centre + self.scale * np.concatenate(means), self.scale * deviation


@dataclass(frozen=True)
class Backtest:
    hidden: int  #: how many of the best designs the model did not see
    win_rate: float  #: how often it rates one of them above an ordinary design that it did not see either
    p: float

    @property
    def skill(self) -> bool | None:
        """None where the table is too small to tell."""
        return self.win_rate >= MIN_WIN_RATE and self.p <= MAX_P if self.hidden else None

    def __str__(self) -> str:
        if not self.hidden:
            return (
                f"Backtest: none, since that takes {MIN_BACKTEST_ROWS} measured designs. The model may have no skill."
            )
        figures = (
            f"With the best {self.hidden:,} designs hidden, the model put one of them above an ordinary unseen design "
            f"in {self.win_rate:.0%} of pairs (chance is 50%; p {'< 1e-9' if self.p < 1e-9 else f'= {self.p:.1g}'})."
        )
        if self.skill:
            return f"Backtest: the model has skill. {figures}"
        return f"Backtest: THE MODEL HAS NO SKILL on this table, so treat the proposals as guesses. {figures}"


def backtest(space: Space, x: Array, y: Array, rng: np.random.Generator) -> Backtest:
    if len(y) < MIN_BACKTEST_ROWS:
        return Backtest(0, np.nan, np.nan)
    visible = visible_rows(y, HIDDEN_SHARE)
    ordinary, seen = np.split(rng.permutation(np.flatnonzero(visible)), [visible.sum() // 4])
    model = Predictor(space, x[seen], y[seen], rng)
    best, others = model.predict(x[~visible])[0], model.predict(x[ordinary])[0]
    test = mannwhitneyu(best, others, alternative="greater")
    return Backtest(len(best), float(test.statistic) / (len(best) * len(others)), float(test.pvalue))
