"""A Gaussian process with a length scale for each variable: the expert for small tables and smooth scores."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mbolab.bench import Array, Context
from mbolab.methods.blocks.gram import gram
from mbolab.methods.blocks.training import Phase, train

FITTED_ROWS, KEPT_ROWS = 300, 1000


def matern(a: Tensor, b: Tensor) -> Tensor:
    """The Matérn 5/2 kernel, for points in units of the length scales."""
    distance = torch.cdist(a, b) * math.sqrt(5)
    return (1 + distance + distance.square() / 3) * torch.exp(-distance)


class Process(nn.Module):
    """Its length scales and noise come from the first rows. It then keeps those, and the best of the others."""

    def __init__(
        self, features: NDArray[np.float32], targets: Array, owners: np.ndarray, steps: int, context: Context
    ) -> None:
        super().__init__()
        x, y = torch.tensor(features[:FITTED_ROWS]).double(), torch.tensor(targets[:FITTED_ROWS])
        self.owners, variables = torch.tensor(owners), int(owners.max()) + 1
        self.usual_length = math.sqrt(variables)  # longer with more variables (Hvarfner et al. 2024)
        self.lengths, self.noise = (nn.Parameter(torch.zeros(size).double()) for size in (variables, 1))

        def loss() -> Tensor:
            """The negative log posterior, with the signal's variance and the mean at their best values."""
            root = self._root(x)
            whitened, ones = torch.linalg.solve_triangular(root, torch.stack([y, y * 0 + 1], 1), upper=False).T
            misfit = (whitened - ones * (ones @ whitened) / (ones @ ones)).square().mean()
            prior = self.lengths.square().sum() / 3 + self.noise.square().sum() / 8
            return (misfit + 1e-12).log() / 2 + root.diagonal().log().mean() + prior / len(y)

        train(context, Phase("process", self, loss, steps, 0.2, "cosine", replay=False), resumable=False)
        best = FITTED_ROWS + np.argsort(-targets[FITTED_ROWS:], kind="stable")[: (KEPT_ROWS - FITTED_ROWS) // 2]
        others = np.setdiff1d(np.arange(len(targets)), best)[: KEPT_ROWS - len(best)]
        self.kept = np.r_[others, best]
        x, y = torch.tensor(features[self.kept]).double(), torch.tensor(targets[self.kept])
        inverse = torch.cholesky_inverse(self._root(x))
        self.mean = float(inverse.sum(dim=0) @ y / inverse.sum())
        self.points, self.coefficients = self._scaled(x), inverse @ (y - self.mean)
        self.left_out = (y - self.coefficients / inverse.diagonal()).numpy()

    def _scaled(self, x: Tensor) -> Tensor:
        return x / (self.usual_length * self.lengths.exp()[self.owners])

    def _root(self, x: Tensor) -> Tensor:
        points, noise = self._scaled(x), 1e-8 + 0.03 * (3 * self.noise).exp()
        return torch.linalg.cholesky(matern(points, points) + noise * torch.eye(len(x)))

    def rate(self, features: NDArray[np.float32]) -> Array:
        points = self._scaled(torch.from_numpy(features).double())
        parts = [gram(matern, part, self.points) @ self.coefficients for part in points.split(1024)]
        return torch.cat(parts).numpy() + self.mean

    def rate_unseen(self, features: NDArray[np.float32]) -> Array:
        ratings, among = self.rate(features), self.kept < len(features)
        ratings[self.kept[among]] = self.left_out[among]
        return ratings
