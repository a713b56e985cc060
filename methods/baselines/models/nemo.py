"""NEMO's networks, which predict a bin of the score."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mbolab.bench import Array
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import unit_scale
from mbolab.methods.blocks.surrogate import Surrogate

_SPAN = 10.0  # of the thresholds, in the units of a network's output


class BinnedSurrogate(Surrogate):
    """Each member outputs one number μ, and sigmoid(μ - t) is the chance that the score is above threshold t."""

    thresholds: Tensor  #: between the bins
    levels: Tensor  #: the number of each bin

    def __init__(self, codec: Codec, hidden: Sequence[int], bins: int, members: int = 1) -> None:
        super().__init__(codec, hidden, "softplus", members)
        self.hidden, self.bins = hidden, bins
        self.register_buffer("levels", torch.arange(bins).float())
        self.register_buffer("thresholds", (self.levels[1:] / bins - 0.5) * _SPAN)

    def quantize(self, y: Array) -> Array:
        return np.minimum(np.floor(unit_scale(y, y.min(), y.max()) * self.bins), self.bins - 1)

    def errors(self, features: Tensor, targets: Tensor, tensors: Sequence[Tensor] | None = None) -> Tensor:
        """Binary cross-entropy, averaged over the thresholds. A target is a bin's number."""
        margins = self(features, tensors)[..., None] - self.thresholds
        return (functional.softplus(margins) - (targets[..., None] >= self.levels[1:]) * margins).mean(dim=-1)

    def one_for_each_bin(self) -> Self:
        """Copies of a single network."""
        copies = type(self)(self.codec, self.hidden, self.bins, self.bins).to(self.device)
        with torch.no_grad():
            for copy, tensor in zip(copies.tensors(), self.tensors(), strict=True):
                copy.copy_(tensor)
        return copies

    def nml(self, features: Tensor) -> Tensor:
        """(bins, n): the chance that member k gives to bin k, normalized over k."""
        mu, edges = self(features), self.thresholds[:, None]
        above, below = functional.logsigmoid(mu[1:] - edges), functional.logsigmoid(edges - mu[:-1])
        # A difference of two sigmoids is this product, which stays exact far from the bin.
        inner = above[:-1] + below[1:] + math.log(-math.expm1(-_SPAN / self.bins))
        return torch.cat([below[:1], inner, above[-1:]]).softmax(dim=0)

    def expected_bin(self, features: Tensor) -> Tensor:
        return self.levels @ self.nml(features)
