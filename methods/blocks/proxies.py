"""The three proxies of ICT and Tri-Mentoring, and the one-step lookahead with which both refine them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mbolab.bench import Context, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.settings import NetworkSettings
from mbolab.methods.blocks.surrogate import Surrogate
from mbolab.methods.blocks.training import Phase, train

_LEAST_HELD_OUT = 3  # fewer rows have no correlation to speak of


class BestWeights(nn.Module):
    """Keeps, for each member, the weights whose predictions correlated best with its own validation rows."""

    correlations: Tensor

    def __init__(self, model: Surrogate, features: Tensor, targets: Tensor) -> None:
        super().__init__()
        self.model, self.features, self.targets = model, features, targets - targets.mean(dim=1, keepdim=True)
        self.kept = nn.ParameterList(tensor.detach().clone() for tensor in model.tensors()).requires_grad_(False)
        self.register_buffer("correlations", torch.full((model.members,), -torch.inf, device=model.device))

    @torch.no_grad()
    def check(self) -> None:
        predicted = self.model(self.features)
        now = functional.cosine_similarity(predicted - predicted.mean(dim=1, keepdim=True), self.targets)
        for kept, tensor in zip(self.kept, self.model.tensors(), strict=True):
            kept.copy_(tensor.where((now >= self.correlations)[:, None, None], kept))
        self.correlations.copy_(torch.fmax(now, self.correlations))


def fit_three_proxies(problem: Problem, settings: NetworkSettings, context: Context) -> Surrogate:
    """Three ReLU networks, each at its best epoch on its own tenth of the rows. They stay on the run's device."""
    codec, y, n = Codec(problem.space, problem.x), standardize(problem.y), len(problem.y)
    model = Surrogate(codec, settings.hidden, "relu", 3).to(context.device)
    held = np.array([context.rng.permutation(n)[: n // 10] for _ in range(3)])
    if held.shape[1] < _LEAST_HELD_OUT:
        train(context, Phase.of("proxies", model, model.loss(problem.x, y, settings.batch_size), settings, n))
        return model
    weights = np.ones((3, n))
    np.put_along_axis(weights, held, 0, axis=1)
    rows = (torch.tensor(v[held], dtype=torch.float32, device=context.device) for v in (codec.encode(problem.x), y))
    best, steps, epoch = BestWeights(model, *rows), settings.steps(n), -(-n // settings.batch_size)

    def after(step: int) -> None:
        if (steps - 1 - step) % epoch == 0:
            best.check()

    loss = model.loss(problem.x, y, settings.batch_size, weights)
    train(context, Phase.of("proxies", best, loss, settings, n, after=after))
    torch._foreach_copy_(model.tensors(), list(best.kept))
    return model


def lookahead(
    model: Surrogate, tensors: Sequence[Tensor], loss: Tensor, knobs: Tensor, rate: float, rows: tuple[Tensor, Tensor]
) -> Tensor:
    """How each member's squared error on `rows` would change with `knobs`, after one SGD step on `loss`.

    `loss` is the sum of the members' losses, computed from `tensors` and `knobs`. Its graph is kept.
    """
    gradients = torch.autograd.grad(loss, tensors, create_graph=True)
    stepped = [tensor.add(gradient, alpha=-rate) for tensor, gradient in zip(tensors, gradients, strict=True)]
    return torch.autograd.grad(model.errors(*rows, stepped).mean(dim=1).sum(), knobs, retain_graph=True)[0]
