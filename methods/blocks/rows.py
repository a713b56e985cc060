"""Training data on the device, and batches of it."""

from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from mbolab.bench import Array, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import standardize


class Rows:
    """Rows that are drawn with replacement, in proportion to `weights`: (n,), or (members, n) for a batch each."""

    def __init__(
        self, features: ArrayLike, targets: ArrayLike, device: str | torch.device, weights: Array | None = None
    ) -> None:
        self.features = torch.as_tensor(features, device=device)
        self.targets = torch.tensor(np.asarray(targets), dtype=torch.float32, device=device)
        running = (np.ones(len(self.targets)) if weights is None else weights).cumsum(axis=-1)
        self._shares = torch.as_tensor(running / running[..., -1:], device=device)

    @classmethod
    def of(cls, problem: Problem, codec: Codec, device: str, weights: Array | None = None) -> Self:
        """A problem's encoded designs and z-scored scores."""
        return cls(codec.encode(problem.x), standardize(problem.y), device, weights)

    def batch(self, size: int) -> tuple[Tensor, Tensor]:
        """Features and targets."""
        shares = self._shares
        draws = torch.rand(*shares.shape[:-1], size, dtype=shares.dtype, device=shares.device)
        rows = torch.searchsorted(shares, draws, right=True).clamp_(max=len(self.targets) - 1)
        return self.features[rows], self.targets[rows]


def pick(table: Tensor, count: int) -> Tensor:
    """`count` uniform draws along the first axis, with replacement."""
    return table[torch.randint(len(table), (count,), device=table.device)]
