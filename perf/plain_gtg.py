"""GTG's costly parts written the obvious way: the yardstick for the benchmarks, and the reference for the tests."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch

from mbolab.methods.blocks.kernels import Conv5


def plain_walk(space, x, y, start, draws, neighbors, epsilon):
    """One trajectory by brute force, from the same random numbers as `trajectories.walk`."""
    order = np.argsort(-y, kind="stable")
    x, y, path = x[order], y[order], [int(np.flatnonzero(order == start)[0])]
    for pick_rank, pick_tie in draws:
        rows = np.flatnonzero(y >= y[path].max() - epsilon)
        if stuck := len(rows) == 1:
            rows = np.arange(len(y))
        distances, visited = space.distance(x[path[-1]], x[rows]), np.isin(rows, path)
        ranked, choices = np.lexsort((distances, visited)), min(neighbors, len(rows))
        chosen = ranked[choices - 1 if stuck else int(pick_rank * choices)]
        ties = rows[(distances == distances[chosen]) & (visited == visited[chosen])]
        path.append(min(*rows[ranked[:choices]], *ties) if stuck else ties[int(pick_tie * len(ties))])
    return order[path]


@contextmanager
def plain_layers():
    """Inside this, the U-Net uses torch's own convolution and Mish."""
    with (
        mock.patch.object(Conv5, "forward", torch.nn.Conv1d.forward),
        mock.patch("mbolab.methods.gtg.unet.mish", torch.nn.functional.mish),
    ):
        yield


def plain_step(loss, optimizer):
    """Two batches accumulated in single precision, as the authors train."""
    with plain_layers():
        for _ in range(2):
            (loss() / 2).backward()
    optimizer.step()
    optimizer.zero_grad()


@torch.no_grad()
def plain_ddpm(diffusion, template, known, condition, weight):
    """Every step of the schedule, by equations 6 and 7 of Ho et al. (2020). The network must predict noise."""
    kept = [1.0, *diffusion.kept.tolist()]
    x = torch.randn_like(template)
    for t in reversed(range(diffusion.steps)):
        x = template.where(known, x)
        now, before = kept[t + 1], kept[t]
        beta = 1 - now / before
        times, returns = (torch.full((len(x),), value, device=x.device) for value in (t, condition))
        with plain_layers():
            free, led = (diffusion.network(x, times, returns, torch.full_like(returns, on)) for on in (0, 1))
        clean = ((x - (1 - now) ** 0.5 * (free + weight * (led - free))) / now**0.5).clamp(-1, 1)
        x = (before**0.5 * beta * clean + (1 - beta) ** 0.5 * (1 - before) * x) / (1 - now)
        if t:
            x += (beta * (1 - before) / (1 - now)) ** 0.5 * torch.randn_like(x)
    return template.where(known, x)
