"""Importance-aware co-teaching (Yuan, Chen, Liu, Neiswanger and Liu, NeurIPS 2023)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Context, Problem
from mbolab.methods.blocks.climbing import Climber
from mbolab.methods.blocks.labels import standardize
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

    from mbolab.methods.blocks.surrogate import Surrogate


def paper(problem: Problem) -> dict[str, Any]:
    return THREE_WIDE_PROXIES | paper_ascent(problem) | {"lookahead_rows": None, "teaching_rate": 1e-3}


class Ict(Climber):
    """Three proxies that teach each other with pseudo-labels along one climb, then ascent (Yuan et al. 2023).

    Around a point that climbs from the best row, each proxy in turn labels random neighbours. Each of the other two
    picks for its peer those on which its own loss is least, and a lookahead on the data weights them.

    Written from the authors' code: StevenYuan666/Importance-aware-Co-teaching at 4198064.

    Departures:
    - Neighbours have independent noise in each coordinate, each has its own weight, and only the chosen ones are
      trained on, as in the paper. In the code they lie on a line, and selection and weights have no effect.
    - The number of chosen neighbours is fixed. The code tries five and scores each with the oracle.
    - Every seed trains its own proxies, and their cosine schedule starts with a warm-up.
    """

    name = "ict"
    presets = {"paper": paper, "smoke": SMALL_NETWORK | {"teaching_steps": 1, "ascent_steps": 2}}

    class FitSettings(NetworkSettings):
        hidden: Widths = (128, 128)
        teaching_steps: NonNegativeInt = 100
        """Steps of the point that the proxies teach around. It climbs by Adam, at 0.001 or for logits 0.1."""
        neighbors: PositiveInt = 128
        """Neighbours drawn at each step."""
        neighbor_noise: PositiveFloat = 0.1
        """Their deviation from the point, in z-scored units."""
        chosen: PositiveInt = 64
        """How many of them a proxy picks for its peer."""
        reweighting: Weight = 0.1
        """β, the step size of their weights."""
        teaching_rate: PositiveFloat = 1e-4
        """Adam's rate for the proxies while they teach, and the lookahead's step size."""
        lookahead_rows: PositiveInt | None = 256
        """Rows that each lookahead draws from the better half of the data; null for that whole half."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> Surrogate:
        from mbolab.methods.blocks.proxies import fit_three_proxies

        model = fit_three_proxies(problem, settings, context)
        co_teach(problem, model, settings, context.device)
        return model.cpu()


def co_teach(problem: Problem, model: Surrogate, settings: Ict.FitSettings, device: str) -> None:
    import torch

    from mbolab.methods.blocks.ascent import Ascent
    from mbolab.methods.blocks.rows import Rows

    codec, better = model.codec, problem.y >= np.median(problem.y)
    rows = Rows(codec.encode(problem.x[better]), standardize(problem.y)[better], device)
    # Views of the model's weights, so that Adam can leave the teacher out of a step.
    proxies = [[tensor[k : k + 1].detach().requires_grad_() for tensor in model.tensors()] for k in range(3)]
    optimizer = torch.optim.Adam([tensor for proxy in proxies for tensor in proxy], settings.teaching_rate)
    ascent = Ascent(codec.limits(), AscentSettings(step_size=1e-3).rates(codec), device, "adam")
    point = torch.as_tensor(codec.encode(problem.top(1)), device=device)
    for _ in range(settings.teaching_steps):
        point = ascent(model.rating, point)
        neighbors = point + settings.neighbor_noise * torch.randn(settings.neighbors, codec.dim, device=device)
        for teacher in range(3):
            students = [torch.cat(pair) for pair in zip(proxies[teacher - 1], proxies[teacher - 2], strict=True)]
            data = rows.batch(settings.lookahead_rows) if settings.lookahead_rows else (rows.features, rows.targets)
            errors = model.errors(neighbors, model(neighbors)[teacher], students)
            optimizer.zero_grad()
            (lesson_weights(model, students, errors, data, settings) * errors).sum().backward()
            optimizer.step()


def lesson_weights(
    model: Surrogate, students: list[Tensor], errors: Tensor, data: tuple[Tensor, Tensor], settings: Ict.FitSettings
) -> Tensor:
    """The share of each neighbour in each of two students' losses, given their `errors` (2, n) on the pseudo-labels."""
    from mbolab.methods.blocks.proxies import lookahead

    count = min(settings.chosen, errors.shape[1])
    from_peer = errors.detach().topk(count, largest=False).indices.flip(0)
    weights = errors.new_ones(from_peer.shape).requires_grad_()
    loss = (weights * errors.gather(1, from_peer)).sum() / count
    harm = lookahead(model, students, loss, weights, settings.teaching_rate, data)
    harm = (harm / harm.abs().sum(dim=1, keepdim=True).clamp(min=1e-30)).clamp(-0.2, 0.2)
    return errors.new_zeros(errors.shape).scatter(1, from_peer, (1 - settings.reweighting * harm).clamp(0, 2) / count)
