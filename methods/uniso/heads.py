"""Regressors from vectors to scores. Each starts with a batch norm that has no weights of its own."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_HEADS, _MIN_DEVIATION = 4, 0.01


class Mlp(nn.Sequential):
    def __init__(self, inputs: int, hidden: Sequence[int]) -> None:
        widths = [inputs, *hidden]
        layers = [layer for sizes in itertools.pairwise(widths) for layer in (nn.Linear(*sizes), nn.ReLU())]
        super().__init__(nn.BatchNorm1d(inputs, affine=False), *layers, nn.Linear(widths[-1], 1), nn.Flatten(0))

    def loss(self, vectors: Tensor, y: Tensor) -> Tensor:
        return functional.mse_loss(self(vectors).float(), y)


class NeuralProcess(nn.Module):
    """A transformer neural process (Nguyen and Grover 2022): it predicts targets from scored context rows.

    Every row attends to the context alone. One learned row is always part of that, so the context may be empty.
    With `gaussian` it is trained on likelihood and has a deviation; without, on squared error.
    """

    def __init__(self, inputs: int, width: int, layers: int, gaussian: bool) -> None:
        super().__init__()
        self.gaussian = gaussian
        self.norm, self.read = nn.BatchNorm1d(inputs, affine=False), nn.Linear(inputs, width)
        self.read_score, self.prior = nn.Linear(1, width), nn.Parameter(torch.zeros(1, 1, width))
        self.layers = nn.ModuleList(_Layer(width) for _ in range(layers))
        self.write = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))

    def forward(self, vectors: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """`vectors` is (episodes, rows, inputs), and `known` scores each episode's first rows.

        Returns the mean and the deviation for the other rows.
        """
        count = known.shape[1]
        rows = self.read(self.norm(vectors.flatten(0, 1)).view_as(vectors))
        context = rows[:, :count] + self.read_score(known[..., None])
        hidden = torch.cat([self.prior.expand(len(rows), -1, -1), context, rows[:, count:]], dim=1)
        for layer in self.layers:
            hidden = layer(hidden, count + 1)
        mean, spread = self.write(hidden[:, count + 1 :]).float().unbind(dim=2)
        return mean, (_MIN_DEVIATION + functional.softplus(spread)) * self.gaussian

    def loss(self, vectors: Tensor, y: Tensor, count: int) -> Tensor:
        mean, deviation = self(vectors, y[:, :count])
        squared = (mean - y[:, count:]).square()
        return (deviation.log() + squared / (2 * deviation**2) if self.gaussian else squared).mean()


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), nn.MultiheadAttention(width, _HEADS, batch_first=True)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, hidden: Tensor, count: int) -> Tensor:
        normed = self.norm(hidden)
        context = normed[:, :count]
        hidden = hidden + self.attention(normed, context, context, need_weights=False)[0]
        return hidden + self.feed(hidden)
