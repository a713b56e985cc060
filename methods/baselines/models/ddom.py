"""DDOM's denoiser."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mbolab.methods.blocks.networks import Mlp


class ScoreNetwork(nn.Module):
    """An MLP over a noisy design, the time, the score, and whether there is a score."""

    def __init__(self, dim: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.network = Mlp([dim + 3, *hidden, dim], "silu")

    def forward(self, x: Tensor, t: Tensor, condition: Tensor, conditioned: Tensor) -> Tensor:
        # The root spreads out the early times, when the noise grows fastest.
        extras = torch.stack([4 * t.sqrt() - 2, condition * conditioned, conditioned.to(x.dtype)], dim=1)
        return self.network(torch.cat([x, extras.expand(len(x), -1)], dim=1))
