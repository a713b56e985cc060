"""Multilayer perceptrons, any number of them computed as one batch, and a bounded deviation for their outputs."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Literal["relu", "leaky", "leaky-0.2", "silu", "softplus"]
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "leaky": partial(functional.leaky_relu, negative_slope=0.3),  # Keras's slope, as in Design-Baselines
    "leaky-0.2": partial(functional.leaky_relu, negative_slope=0.2),
    "silu": functional.silu,
    "softplus": functional.softplus,
}


class Mlp(nn.Module):
    """`members` independent networks whose layers have these `sizes`, the input's and the output's included."""

    def __init__(self, sizes: Sequence[int], activation: Activation, members: int = 1) -> None:
        super().__init__()
        self.activation, self.members = activation, members
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in itertools.pairwise(sizes):
            bound = 1 / math.sqrt(max(inputs, 1))
            self.weights.append(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
            self.biases.append(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def tensors(self) -> list[Tensor]:
        """The weights, then the biases. Each has the members along its first axis."""
        return [*self.weights, *self.biases]

    def outputs(self, inputs: Tensor, tensors: Sequence[Tensor] | None = None) -> Tensor:
        """(members, n, outputs) for inputs (n, d) or (members, n, d).

        `tensors` stand in for the network's own, and may have any number of members.
        """
        tensors = tensors or self.tensors()
        hidden, layers = inputs.expand(len(tensors[0]), -1, -1), len(tensors) // 2
        for layer, (weight, bias) in enumerate(zip(tensors[:layers], tensors[layers:], strict=True)):
            hidden = torch.baddbmm(bias, _ACTIVATIONS[self.activation](hidden) if layer else hidden, weight)
        return hidden

    def forward(self, inputs: Tensor) -> Tensor:
        """The outputs of a single network, for inputs with any leading axes."""
        return self.outputs(inputs.flatten(0, -2)).squeeze(0).unflatten(0, inputs.shape[:-1])

    @torch.no_grad()
    def follow(self, leader: "Mlp", share: float) -> None:
        """Move this share of the way to another network's weights, as a target network does."""
        torch._foreach_lerp_(self.tensors(), leader.tensors(), share)


class BoundedDeviation(nn.Module):
    """Squeezes a log deviation between two limits that are trained too, from 0.1 and 0.2, as in Design-Baselines."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.limits = nn.Parameter(torch.stack([torch.full(shape, limit) for limit in (0.1, 0.2)]).log())

    def forward(self, raw: Tensor) -> Tensor:
        low, high = self.limits
        return low + functional.softplus(high - functional.softplus(high - raw) - low)


def gaussian_errors(means: Tensor, log_deviations: Tensor, values: Tensor) -> Tensor:
    """The negative log-likelihood of each value, less ln √(2π)."""
    return log_deviations + (means - values).square() * torch.exp(-2 * log_deviations) / 2
