"""The temporal U-Net of Diffuser (Janner et al. 2022), conditioned on a trajectory's return."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mbolab.methods.blocks.kernels import Conv5, mish


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolution, self.norm = Conv5(inputs, outputs), nn.GroupNorm(8, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return mish(self.norm(self.convolution(x)))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, embedding: int) -> None:
        super().__init__()
        self.first, self.second = _Unit(inputs, outputs), _Unit(outputs, outputs)
        self.bias = nn.Linear(embedding, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return self.second(self.first(x) + self.bias(embedding)[..., None]) + self.shortcut(x)


class _Level(nn.Module):
    def __init__(self, inputs: int, outputs: int, embedding: int, blocks: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_Block(outputs if i else inputs, outputs, embedding) for i in range(blocks))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, embedding)
        return x


def _mlp(*widths: int) -> nn.Sequential:
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.Mish())]
    return nn.Sequential(*layers[:-1])


class TemporalUnet(nn.Module):
    """Maps (batch, channels, horizon) to the same shape, for any horizon. Each level halves the length.

    Diffuser's network never uses its full-length skip connection; `full_skip` adds it.
    """

    frequencies: Tensor
    #: Returns differ little, and a briefly trained network ignores them unless they are centred and magnified.
    return_centre, return_gain = 0.0, 1.0

    def __init__(self, channels: int, widths: Sequence[int], blocks: int = 2, full_skip: bool = False) -> None:
        super().__init__()
        base, embedding, self.full_skip = widths[0], 2 * widths[0], full_skip
        self.register_buffer("frequencies", torch.exp(-math.log(10_000) * torch.linspace(0, 1, base // 2)))
        self.time, self.condition = _mlp(base, 4 * base, base), _mlp(1, base, 4 * base, base)
        self.down = nn.ModuleList(_Level(*pair, embedding, blocks) for pair in itertools.pairwise([channels, *widths]))
        self.shrink = nn.ModuleList(nn.Conv1d(width, width, 3, stride=2, padding=1) for width in widths[:-1])
        self.middle = _Level(widths[-1], widths[-1], embedding, blocks)
        rising = list(itertools.pairwise(reversed(widths)))
        self.up = nn.ModuleList(_Level(2 * deep, shallow, embedding, blocks) for deep, shallow in rising)
        self.grow = nn.ModuleList(nn.ConvTranspose1d(shallow, shallow, 4, stride=2, padding=1) for _, shallow in rising)
        self.last, self.out = _Unit(base, base), nn.Conv1d(base * (1 + full_skip), channels, 1)

    def forward(self, x: Tensor, t: Tensor, condition: Tensor, conditioned: Tensor) -> Tensor:
        angles = t[:, None] * self.frequencies
        time = self.time(torch.cat([angles.sin(), angles.cos()], dim=1))
        goal = self.condition((condition[:, None] - self.return_centre) * self.return_gain)
        embedding = mish(torch.cat([time, goal * conditioned[:, None]], dim=1))
        skips = [self.down[0](x, embedding)]
        for shrink, level in zip(self.shrink, self.down[1:], strict=True):
            skips.append(level(shrink(skips[-1]), embedding))
        x = self.middle(skips[-1], embedding)
        for level, grow in zip(self.up, self.grow, strict=True):
            x = grow(level(torch.cat([x, skips.pop()], dim=1), embedding))[..., : skips[-1].shape[-1]]
        return self.out(torch.cat([self.last(x + skips[0]), skips[0]], dim=1) if self.full_skip else self.last(x))
