"""Gradient search from many starts at once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mbolab.bench import Array


def ascend(
    score: Callable[[Tensor], Tensor],
    starts: np.ndarray,
    limits: tuple[Array, Array],
    steps: int,
    rate: float,
    device: str,
) -> np.ndarray:
    """The last iterates of x += rate * gradient, each held inside `limits`. `score` maps (n, d) to (n,)."""
    points, low, high = (torch.tensor(values, dtype=torch.float32, device=device) for values in (starts, *limits))
    for _ in range(steps):
        (gradient,) = torch.autograd.grad(score(points.requires_grad_()).sum(), points)
        points = torch.clamp(points.detach() + rate * gradient, low, high)
    return points.cpu().numpy()
