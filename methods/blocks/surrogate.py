"""Surrogates: ensembles of networks that predict a design's score, with all members computed as one batch."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.settings import SurrogateSettings
from mbolab.methods.blocks.training import Phase, train

Activation = Literal["relu", "leaky", "silu"]
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "leaky": partial(functional.leaky_relu, negative_slope=0.3),  # Keras's slope, as in Design-Baselines
    "silu": functional.silu,
}
_ROWS_AT_ONCE = 2048


class Surrogate(nn.Module):
    """`members` MLPs over a codec's features. With `gaussian`, each also predicts its own deviation."""

    def __init__(
        self, codec: Codec, hidden: Sequence[int], activation: Activation, members: int = 1, gaussian: bool = False
    ) -> None:
        super().__init__()
        self.codec, self.activation, self.members, self.gaussian = codec, activation, members, gaussian
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in itertools.pairwise([codec.dim, *hidden, 1 + gaussian]):
            bound = 1 / math.sqrt(max(inputs, 1))
            self.weights.append(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
            self.biases.append(torch.empty(members, 1, outputs).uniform_(-bound, bound))
        if gaussian:
            self.log_deviation_limits = nn.Parameter(torch.tensor([0.1, 0.2]).log().view(2, 1, 1).repeat(1, members, 1))

    def _outputs(self, features: Tensor) -> Tensor:
        hidden = features.expand(self.members, -1, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = torch.baddbmm(bias, _ACTIVATIONS[self.activation](hidden) if layer else hidden, weight)
        return hidden

    def forward(self, features: Tensor) -> Tensor:
        """Each member's prediction (members, n), for features (n, dim) or (members, n, dim)."""
        return self._outputs(features)[..., 0]

    def errors(self, features: Tensor, targets: Tensor) -> Tensor:
        """Each member's loss on each row: squared error, or with `gaussian` the negative log-likelihood."""
        outputs = self._outputs(features)
        squared = (outputs[..., 0] - targets).square()
        if not self.gaussian:
            return squared
        low, high = self.log_deviation_limits
        log_deviation = low + functional.softplus(high - functional.softplus(high - outputs[..., 1]) - low)
        return log_deviation + squared * torch.exp(-2 * log_deviation) / 2

    @torch.no_grad()
    def rate_features(self, features: ArrayLike) -> Array:
        """The members' mean prediction."""
        rows = torch.as_tensor(np.asarray(features, dtype=np.float32), device=self.weights[0].device)
        return torch.cat([self(chunk).mean(dim=0) for chunk in rows.split(_ROWS_AT_ONCE)]).double().cpu().numpy()

    def rate(self, x: ArrayLike) -> Array:
        return self.rate_features(self.codec.encode(x))

    def loss(self, x: Array, targets: Array, batch_size: int, weights: Array | None = None) -> Callable[[], Tensor]:
        """A training loss on batches drawn with replacement, in proportion to `weights`: (n,) or (members, n)."""
        device = self.weights[0].device
        features = torch.as_tensor(self.codec.encode(x), device=device)
        wanted = torch.tensor(targets, dtype=torch.float32, device=device)
        running = np.atleast_2d(np.ones(len(x)) if weights is None else weights).cumsum(axis=1)
        shares = torch.as_tensor(running / running[:, -1:], device=device)

        def batch_loss() -> Tensor:
            draws = torch.rand(len(shares), batch_size, dtype=shares.dtype, device=device)
            rows = torch.searchsorted(shares, draws, right=True).clamp_(max=len(wanted) - 1)
            return self.errors(features[rows], wanted[rows]).mean()

        return batch_loss


def fit_gaussian_ensemble(problem: Problem, settings: SurrogateSettings, context: Context) -> Surrogate:
    """The surrogate of Design-Baselines: z-scored data, Gaussian outputs, and a bootstrap sample for each member."""
    codec, n = Codec(problem.space, problem.x), len(problem.y)
    model = Surrogate(codec, settings.hidden, "leaky", settings.members, gaussian=True).to(context.device)
    counts = context.rng.multinomial(n, np.full(n, 1 / n), size=settings.members).astype(float)
    loss = model.loss(problem.x, standardize(problem.y), settings.batch_size, counts)
    train(context, Phase("surrogate", model, loss, settings.steps(n), settings.learning_rate, settings.schedule))
    return model.cpu()
