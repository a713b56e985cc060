"""Parallel mentoring with three proxies (Chen, Beckham, Liu, Liu and Pal, NeurIPS 2023)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.climbing import Climber, climb
from mbolab.methods.blocks.settings import (
    SMALL_NETWORK,
    THREE_WIDE_PROXIES,
    AscentSettings,
    NetworkSettings,
    Weight,
    Widths,
    paper_ascent,
)

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.blocks.rows import Rows
    from mbolab.methods.blocks.surrogate import Surrogate

_WEIGHTS_AT_ONCE = {"cpu": 1_000_000, "cuda": 200_000_000}  # every start has its own copy of the proxies


def paper(problem: Problem) -> dict[str, Any]:
    return THREE_WIDE_PROXIES | paper_ascent(problem) | {"logit_step_size": 0.1, "lookahead_rows": 128}


class TriMentoring(Climber):
    """Ascent on three proxies that correct each other's local rankings by majority vote (Chen et al. 2023).

    Every start has its own copy of the proxies. Before each step they order pairs of its neighbours, and a proxy that
    is outvoted trains on those pairs, with labels that a lookahead on the data has softened.

    Written from the authors' code: GGchen1997/parallel_mentoring at db1a055.

    Departures:
    - It mentors. The code's default mode, which its README's commands use, is ascent on one proxy.
    - Each lookahead uses a batch of the data, not all of it.
    - The proxies' cosine schedule starts with a warm-up.
    """

    name = "tri-mentoring"
    presets = {"paper": paper, "smoke": SMALL_NETWORK | {"ascent_steps": 2}}

    class FitSettings(NetworkSettings):
        hidden: Widths = (96, 96)

    class ProposeSettings(AscentSettings):
        ascent_steps: NonNegativeInt = 50
        step_size: PositiveFloat = 4e-3
        logit_step_size: PositiveFloat | None = 0.2
        neighbors: int = Field(10, ge=2)
        """Neighbours drawn before each step."""
        neighbor_noise: PositiveFloat = 0.1
        """Their deviation from the candidate, in z-scored units."""
        mentoring_rate: Weight = 1e-3
        """The SGD step size of an outvoted proxy, and of the lookahead."""
        softening: Weight = 0.1
        """The step size of the labels."""
        lookahead_rows: PositiveInt = 16
        """Rows of the data in each lookahead."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> Surrogate:
        from mbolab.methods.blocks.proxies import fit_three_proxies

        return fit_three_proxies(problem, settings, context).cpu()

    def search(
        self, problem: Problem, model: Surrogate, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        from mbolab.methods.blocks.rows import Rows

        rows, starts, ends = Rows.of(problem, model.codec, context.device), problem.top(budget), []
        at_once = max(1, _WEIGHTS_AT_ONCE[model.device.type] // sum(tensor.numel() for tensor in model.tensors()))
        for first in range(0, budget, at_once):
            ends.append(_mentored_climb(model, starts[first : first + at_once], rows, settings, context.device))
            context.log(first + len(ends[-1]), budget)
        return np.vstack(ends)


def _mentored_climb(
    model: Surrogate, starts: Array, rows: Rows, settings: TriMentoring.ProposeSettings, device: str
) -> Array:
    copies = [tensor.repeat(len(starts), 1, 1) for tensor in model.tensors()]

    def score(points: Tensor) -> Tensor:
        return model(points.repeat_interleave(3, dim=0)[:, None], copies).view(-1, 3).mean(dim=1)

    return climb(model, starts, settings, device, score, lambda points: mentor(model, copies, points, rows, settings))


def mentor(
    model: Surrogate, copies: list[Tensor], points: Tensor, rows: Rows, settings: TriMentoring.ProposeSettings
) -> None:
    """One round of voting around each point. `copies` hold three members for each, and are updated in place."""
    import torch

    from mbolab.methods.blocks.proxies import lookahead

    tensors, count = [tensor.detach().requires_grad_() for tensor in copies], settings.neighbors
    noise = settings.neighbor_noise * torch.randn(len(points), count, points.shape[1], device=points.device)
    rated = model((points[:, None] + noise).repeat_interleave(3, dim=0), tensors).view(-1, 3, count)
    first, second = torch.triu_indices(count, count, 1, device=points.device)
    margins = rated.index_select(2, first) - rated.index_select(2, second)
    majority = (margins > 0).sum(dim=1, keepdim=True) >= 2
    outvoted = (margins > 0) != majority
    shares = outvoted / outvoted.sum(dim=2, keepdim=True).clamp(min=1)

    def loss(labels: Tensor) -> Tensor:
        return (shares * (torch.nn.functional.softplus(margins) - labels * margins)).sum()

    hard = majority.expand_as(margins).float().requires_grad_()
    harm = lookahead(model, tensors, loss(hard), hard, settings.mentoring_rate, rows.batch(settings.lookahead_rows))
    gradients = torch.autograd.grad(loss((hard.detach() - settings.softening * harm).clamp(0, 1)), tensors)
    torch._foreach_add_(copies, gradients, alpha=-settings.mentoring_rate)
