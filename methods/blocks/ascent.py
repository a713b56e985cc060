"""Gradient search from many starts at once."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from mbolab.bench import Array

Score = Callable[[Tensor], Tensor]  #: maps points (n, d) to (n,)
#: One number, one for each feature, or a function of the points.
Rate = float | Array | Callable[[Tensor], Tensor]
Rule = Literal["plain", "adam"]


def slope(score: Score, points: Tensor, differentiable: bool = False) -> Tensor:
    """The gradient of `score` at each point. If `differentiable`, a loss on it can train the score's weights."""
    with torch.enable_grad():
        points = points.detach().requires_grad_()
        return torch.autograd.grad(score(points).sum(), points, create_graph=differentiable)[0]


class Ascent:
    """Steps of `rate` times the gradient (`plain`) or times Adam's direction, each held inside `limits`.

    `plain` keeps no state, so a training loss may use it.
    """

    def __init__(self, limits: tuple[Array, Array], rate: Rate, device: str, rule: Rule = "plain") -> None:
        self.low, self.high = (torch.tensor(limit, dtype=torch.float32, device=device) for limit in limits)
        self.rate = rate if callable(rate) else torch.tensor(rate, dtype=torch.float32, device=device)
        self.rule, self._taken = rule, 0
        self._mean = self._square = torch.zeros((), device=device)

    def __call__(self, score: Score, points: Tensor, steps: int = 1) -> Tensor:
        for _ in range(steps):
            direction = slope(score, points)
            if self.rule == "adam":
                direction = self._adam(direction)
            rate = self.rate if isinstance(self.rate, Tensor) else self.rate(points)
            points = torch.clamp(points + rate * direction, self.low, self.high).detach()
        return points

    def _adam(self, gradient: Tensor) -> Tensor:
        self._taken += 1
        self._mean, self._square = 0.9 * self._mean + 0.1 * gradient, 0.999 * self._square + 0.001 * gradient.square()
        return self._mean / (1 - 0.9**self._taken) / ((self._square / (1 - 0.999**self._taken)).sqrt() + 1e-8)


def ascend(
    score: Score,
    starts: np.ndarray,
    limits: tuple[Array, Array],
    steps: int,
    rate: Rate,
    device: str,
    rule: Rule = "plain",
    before: Callable[[Tensor], object] = lambda points: None,
) -> np.ndarray:
    """The last iterates of an `Ascent`. `before` sees the points ahead of each step, and may change the score."""
    ascent, points = Ascent(limits, rate, device, rule), torch.tensor(starts, dtype=torch.float32, device=device)
    for _ in range(steps):
        before(points)
        points = ascent(score, points)
    return points.cpu().numpy()
