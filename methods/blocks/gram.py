"""Kernel algebra: the neural tangent kernel, ridge regression in bounded memory, and draws from a Gaussian process."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

Kernel = Callable[[Tensor, Tensor], Tensor]  #: maps points (n, d) and (m, d) to (n, m)

_ENTRIES_AT_ONCE = 100_000  # so that a kernel's many passes stay in the processor's cache


def relu_ntk(a: Tensor, b: Tensor, depth: int = 5) -> Tensor:
    """The tangent kernel of an infinitely wide network with `depth` ReLU layers, unit weight variance and no bias."""
    lengths = [points.norm(dim=1, keepdim=True).clamp(min=1e-12) for points in (a, b)]
    tangent = cosine = (a / lengths[0]) @ (b / lengths[1]).T
    edge = 1 - 50 * torch.finfo(a.dtype).eps  # the arc cosine has no slope at ±1, where a search starts
    for _ in range(depth):  # both kernels, over the root of the product of the variances, which each layer halves
        cosine = cosine.clamp(-edge, edge)
        angle = torch.acos(cosine)
        agreement = 1 - angle / math.pi
        cosine = torch.addcmul(angle.sin() / math.pi, agreement, cosine)
        tangent = torch.addcmul(cosine, agreement, tangent)
    return tangent * (lengths[0] / (a.shape[1] * 2**depth)) * lengths[1].T


def relu_ntk_diagonal(points: Tensor, depth: int = 5) -> Tensor:
    """`relu_ntk` of each point with itself."""
    return (depth + 1) / 2**depth * points.square().mean(dim=1)


def gram(kernel: Kernel, a: Tensor, b: Tensor) -> Tensor:
    """`kernel(a, b)`, a few rows at a time."""
    matrix, step = a.new_empty(len(a), len(b)), max(1, _ENTRIES_AT_ONCE // len(b))
    for part, rows in zip(matrix.split(step), a.split(step), strict=True):
        part.copy_(kernel(rows, b))
    return matrix


def ridge_regression(kernel: Kernel, x: Tensor, y: Tensor, ridge: float, centres: Tensor | None = None) -> Tensor:
    """Coefficients c of the prediction `kernel(points, centres) @ c`. `ridge` is relative to the mean variance.

    The centres are all of `x` if not given. With m of them, every row still counts but memory is m², not n²: this is
    the subset-of-regressors, or Nyström, solution.
    """
    basis = x if centres is None else centres
    own = gram(kernel, basis, basis)
    penalty = ridge * max(float(own.diagonal().mean()), 1e-12)
    if centres is None:
        own.diagonal().add_(penalty)
        return _solve(own, y)
    normal, moment = own.mul_(penalty), x.new_zeros(len(centres))
    for rows, values in zip(x.split(1024), y.split(1024), strict=True):
        cross = gram(kernel, rows, centres)
        normal.addmm_(cross.T, cross)
        moment.addmv_(cross.T, values)
    normal.diagonal().add_(1e-13 * normal.trace())  # these equations square the condition number
    return _solve(normal, moment)


def _solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """For a positive definite matrix, which is overwritten: all of TFBind8 makes one of 8.7 GB."""
    root = torch.linalg.cholesky(matrix.T, out=matrix.T)
    half = torch.linalg.solve_triangular(root, vector[:, None], upper=False)
    return torch.linalg.solve_triangular(root.T, half, upper=True)[:, 0]


def rbf_draws(points: Tensor, length_scales: Tensor) -> Tensor:
    """Values (batch, n) at points (batch, n, d) of functions from GPs with unit variance and scales (batch, d)."""
    scaled = (points / length_scales[:, None]).double()
    covariance = torch.cdist(scaled, scaled).square_().mul_(-0.5).exp_()
    covariance.diagonal(dim1=1, dim2=2).add_(1e-6)
    return (torch.linalg.cholesky(covariance) @ torch.randn_like(covariance[..., :1]))[..., 0].to(points.dtype)
