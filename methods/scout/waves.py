"""Periodic structure in a model's errors. A network is slow to find a wave that runs across several variables."""

import math

import torch
from torch import Tensor

UNIT = math.pi / 2  #: the spacing of the frequencies that are tried, for variables on [-1, 1]
HIGHEST, BEAM, DEPTH = 16, 48, 3
#: Under pure noise a wave's power is exponential with mean 1, and some millions are tried.
LEAST_POWER = 17.0


def find_waves(points: Tensor, errors: Tensor, most: int) -> Tensor:
    """Frequencies w, as columns, for which cos(w·x + phase) explains more of `errors` than noise would.

    A beam search starts from waves along one variable, and changes one more variable's frequency at a time.
    """
    d, errors = points.shape[1], errors - errors.mean()
    errors = errors / errors.norm().clamp(min=1e-12)
    multiples = torch.arange(-HIGHEST, HIGHEST + 1).repeat(d)
    moves = UNIT * multiples[:, None] * torch.eye(d).repeat_interleave(2 * HIGHEST + 1, dim=0)
    beam = moves[(multiples > 0) & (multiples % 2 == 0)]
    for _ in range(DEPTH):
        strongest = _powers(points, errors, beam, moves).flatten().argsort(descending=True, stable=True)[: 12 * BEAM]
        beam = _apart(beam[strongest // len(moves)] + moves[strongest % len(moves)])[:BEAM]
    found: list[int] = []
    for index, wave in enumerate(beam):
        basis = _basis(points, wave[None])
        if len(found) < most and (sizes := errors @ basis).square().sum() > LEAST_POWER:
            found.append(index)
            errors = errors - basis @ sizes * (2 / len(points))
    return beam[found].T


def _basis(points: Tensor, waves: Tensor) -> Tensor:
    phases = points @ waves.T
    return torch.cat([phases.cos(), phases.sin()], dim=1)


def _powers(points: Tensor, errors: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """|Σ error · exp(i (a + b)·x)|² for each a of `first` and b of `second`, by the angle-sum formulas."""
    a, b = len(first), len(second)
    sums = torch.zeros(2 * a, 2 * b)
    for part, weights in zip(points.split(1024), errors.split(1024), strict=True):
        sums.addmm_(_basis(part, first).T * weights, _basis(part, second))
    return (sums[:a, :b] - sums[a:, b:]).square() + (sums[:a, b:] + sums[a:, :b]).square()


def _apart(waves: Tensor) -> Tensor:
    """The waves, less those that are next to an earlier one or to its negative."""
    close = (torch.minimum(torch.cdist(waves, waves), torch.cdist(waves, -waves)) < 1.5 * UNIT).numpy()
    kept: list[int] = []
    for index in range(len(waves)):
        if not close[index, kept].any():
            kept.append(index)
    return waves[kept]
