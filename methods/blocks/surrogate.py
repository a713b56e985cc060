"""Surrogates: ensembles of networks that predict a design's score, with all members computed as one batch."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.networks import Activation, BoundedDeviation, Mlp, gaussian_errors
from mbolab.methods.blocks.rows import Rows
from mbolab.methods.blocks.settings import SurrogateSettings
from mbolab.methods.blocks.training import Phase, train

_ROWS_AT_ONCE = 2048


class Rater(nn.Module):
    """Anything that the searchers can climb. A subclass has a `codec` and defines `rating`."""

    codec: Codec

    def rating(self, features: Tensor) -> Tensor:
        """(n,) for features (n, dim), higher being better."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @torch.no_grad()
    def rate_features(self, features: ArrayLike) -> Array:
        rows = torch.as_tensor(np.asarray(features, dtype=np.float32), device=self.device)
        return torch.cat([self.rating(chunk) for chunk in rows.split(_ROWS_AT_ONCE)]).double().cpu().numpy()

    def rate(self, x: ArrayLike) -> Array:
        return self.rate_features(self.codec.encode(x))


class Surrogate(Mlp, Rater):
    """`members` MLPs over a codec's features. With `gaussian`, each also predicts its own deviation.

    Wherever `tensors` are given, they stand in for the networks' own.
    """

    combine: Literal["mean", "min"] = "mean"  #: how the members' predictions make one rating

    def __init__(
        self, codec: Codec, hidden: Sequence[int], activation: Activation, members: int = 1, gaussian: bool = False
    ) -> None:
        super().__init__([codec.dim, *hidden, 1 + gaussian], activation, members)
        self.codec, self.gaussian = codec, gaussian
        if gaussian:
            self.bounded = BoundedDeviation(members, 1)

    def forward(self, features: Tensor, tensors: Sequence[Tensor] | None = None) -> Tensor:
        """Each member's prediction (members, n), for features (n, dim) or (members, n, dim)."""
        return self.outputs(features, tensors)[..., 0]

    def rating(self, features: Tensor) -> Tensor:
        return self(features).mean(dim=0) if self.combine == "mean" else self(features).amin(dim=0)

    def gaussians(self, features: Tensor, tensors: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Each member's mean and log deviation."""
        outputs = self.outputs(features, tensors)
        return outputs[..., 0], self.bounded(outputs[..., 1])

    def errors(self, features: Tensor, targets: Tensor, tensors: Sequence[Tensor] | None = None) -> Tensor:
        """Each member's loss on each row: squared error, or with `gaussian` the negative log-likelihood."""
        if self.gaussian:
            return gaussian_errors(*self.gaussians(features, tensors), targets)
        return (self(features, tensors) - targets).square()

    def loss(self, x: Array, targets: Array, batch_size: int, weights: Array | None = None) -> Callable[[], Tensor]:
        """A training loss on batches drawn with replacement, in proportion to `weights`: (n,) or (members, n)."""
        rows = Rows(self.codec.encode(x), targets, self.device, weights)
        return lambda: self.errors(*rows.batch(batch_size)).mean()


def bootstrap(rng: np.random.Generator, members: int, rows: int) -> Array:
    """How often each row is in each member's bootstrap sample."""
    return rng.multinomial(rows, np.full(rows, 1 / rows), size=members).astype(float)


def fit_gaussian_ensemble(
    problem: Problem, settings: SurrogateSettings, context: Context, codec: Codec | None = None, *later: Phase
) -> Surrogate:
    """The surrogate of Design-Baselines: z-scored data, Gaussian outputs, and a bootstrap sample for each member.

    Any `later` phases of the same fit are trained after it.
    """
    codec, n = codec or Codec(problem.space, problem.x), len(problem.y)
    model = Surrogate(codec, settings.hidden, "leaky", settings.members, gaussian=True).to(context.device)
    counts = bootstrap(context.rng, settings.members, n)
    loss = model.loss(problem.x, standardize(problem.y), settings.batch_size, counts)
    train(context, Phase.of("surrogate", model, loss, settings, n), *later)
    return model.cpu()
