"""Networks for the order of scores, in a table that may have lost its best rows and its worst.

A design has a hidden merit: the network's rating plus logistic noise. Learned cuts divide merit into the levels of the
scores, and a row is in the table only if its merit is between the outermost two. So a rating can pass every score.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from mbolab.bench import Array, Context
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.networks import Mlp
from mbolab.methods.blocks.rows import pick
from mbolab.methods.blocks.training import Phase, train
from mbolab.methods.scout.waves import find_waves

if TYPE_CHECKING:
    from mbolab.methods.scout.method import Scout

LEVELS, HARMONICS, BATCH, RATE = 32, 4, 256, 1e-2
#: Fewer rows, or more numbers, leave too little evidence for harmonics and waves.
LEAST_WAVE_ROWS, MOST_WAVE_NUMBERS, WAVE_ROWS = 1000, 40, 15_000
PACE = 4.0  # a parameter that is stored divided by this moves as many times faster


def log_between(low: Tensor, high: Tensor) -> Tensor:
    """The log probability that a standard logistic variable is in this interval."""
    return functional.logsigmoid(high) + functional.logsigmoid(-low) + torch.log(-torch.expm1(low - high) + 1e-12)


class OrdinalNetworks(nn.Module):
    """Member m never sees the rows whose index leaves the remainder m. The features' numbers come first."""

    def __init__(self, width: int, levels: int, waves: Tensor, harmonics: int, hidden: tuple[int, ...], members: int):
        super().__init__()
        self.numbers, self.harmonics = len(waves), torch.arange(2, 2 + harmonics)
        self.mlp = Mlp([width + self.numbers * harmonics + 2 * waves.shape[1], *hidden, 1], "silu", members)
        self.waves = nn.Parameter(waves / PACE)  #: (numbers, waves)
        self.gaps, self.noise = nn.Parameter(torch.zeros(levels)), nn.Parameter(torch.tensor(-0.5 / PACE))
        self.margins = nn.Parameter(torch.full((2,), -2 / PACE))

    def forward(self, features: Tensor) -> Tensor:
        """Each member's rating: (members, n)."""
        numbers = features[:, : self.numbers]
        curves = torch.cos((numbers[:, None] + 1) * (math.pi / 2 * self.harmonics[:, None]))
        phases = numbers @ (PACE * self.waves)
        inputs = [1.7 * features, (curves * (1.4 / self.harmonics[:, None])).flatten(1), phases.cos(), phases.sin()]
        return self.mlp.outputs(torch.cat(inputs, dim=1))[..., 0]

    def surprise(self, ratings: Tensor, levels: Tensor) -> Tensor:
        """Each row's negative log-likelihood. Any ratings past the rows' are those of uniform designs.

        Without those it is the likelihood of a score, given that its design is in the table. With them it is that of
        the design too, so a region with no rows must be rated past the outer cuts.
        """
        inner = 2 * self.gaps.softmax(dim=0).cumsum(dim=0) - 1
        below, above = (PACE * self.margins).exp()
        cuts = torch.cat([-1 - below[None], inner[:-1], 1 + above[None]])
        cuts, ratings = (each / (1e-3 + (PACE * self.noise).exp()) for each in (cuts, ratings))
        rows, box = ratings[:, : len(levels)], ratings[:, len(levels) :]
        level = log_between(cuts[levels] - rows, cuts[levels + 1] - rows)
        if not box.shape[1]:
            return log_between(cuts[0] - rows, cuts[-1] - rows) - level
        return log_between(cuts[0] - box, cuts[-1] - box).logsumexp(1, keepdim=True) - math.log(box.shape[1]) - level

    def each(self, features: NDArray[np.float32] | Tensor) -> Tensor:
        return torch.cat([self(part) for part in torch.as_tensor(features).split(512)], dim=1)

    def rate(self, features: NDArray[np.float32]) -> Array:
        return self.each(features).mean(dim=0).double().numpy()

    def rate_unseen(self, features: NDArray[np.float32]) -> Array:
        rows = np.arange(len(features))
        return self.each(features).double().numpy()[rows % self.mlp.members, rows]


def fit_networks(
    features: NDArray[np.float32],
    y: Array,
    codec: Codec,
    box: NDArray[np.float32] | None,
    periodic: bool,
    effort: float,
    settings: "Scout.FitSettings",
    context: Context,
) -> OrdinalNetworks:
    """`box` holds uniform designs, if the rows are such designs less the best or worst. `periodic` allows waves."""
    (n, width), x, numbers = features.shape, torch.from_numpy(features), len(codec.numbers)
    uniform = x[:0] if box is None else torch.from_numpy(box)
    edges = np.quantile(y, np.linspace(0, 1, LEVELS + 1)[1:-1], method="lower")
    levels = torch.from_numpy(np.unique(np.searchsorted(edges, y), return_inverse=True)[1])
    batch = min(BATCH, max(64, n // 8))
    steps = math.ceil(settings.steps * effort * min(1, math.sqrt(max(n, 100) / 8000)))
    periodic = periodic and n >= LEAST_WAVE_ROWS and 0 < numbers <= MOST_WAVE_NUMBERS

    def fit(name: str, waves: Tensor, members: int, steps: int) -> OrdinalNetworks:
        model = OrdinalNetworks(width, int(levels.max()) + 1, waves, HARMONICS * periodic, settings.hidden, members)
        penalty, left_out = torch.zeros(()), torch.arange(members)[:, None]
        prices = torch.ones(model.mlp.weights[0].shape[1])  # of each input; a category needs several
        prices[numbers:width] = torch.from_numpy(np.repeat(codec.widths, codec.widths) ** -0.5)

        def loss() -> Tensor:
            rows = torch.randint(n, (batch,))
            ratings = model(x[rows] if box is None else torch.cat([x[rows], pick(uniform, batch)]))
            fitted = (model.surprise(ratings, levels[rows]) * (rows % settings.members != left_out)).mean()
            used = (model.mlp.weights[0].norm(dim=2) @ prices).mean() + model.waves.abs().sum() / 4
            return fitted + penalty * used

        def tighten(step: int) -> None:  # at full strength from the start, it can silence every input
            penalty.fill_(min(1, 5 * step / steps) * settings.sparsity / math.sqrt(n) * (1 - 1 / settings.members))

        train(context, Phase(name, model, loss, steps, RATE, "cosine", replay=False, after=tighten), resumable=False)
        return model

    waves = torch.zeros(numbers, 0)
    if periodic and settings.waves:
        pilot = fit("pilot", waves, 1, math.ceil(0.6 * steps))
        points = torch.cat([x[:WAVE_ROWS], uniform[: 2 * min(n, WAVE_ROWS)]])
        ratings = pilot.each(points).requires_grad_()
        (errors,) = torch.autograd.grad(pilot.surprise(ratings, levels[:WAVE_ROWS]).sum(), ratings)
        waves = find_waves(points[:, :numbers], errors[0], settings.waves)
    return fit("networks", waves, settings.members, steps)
