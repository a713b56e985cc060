"""Robust model adaptation (Yu, Ahn, Song and Shin, NeurIPS 2021)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.climbing import Climber, climb
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.selection import best_first
from mbolab.methods.blocks.settings import (
    FULL_TRAINING,
    SMALL_NETWORK,
    AscentSettings,
    LatentSettings,
    NetworkSettings,
    Weight,
    Widths,
    paper_latent,
)

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.blocks.surrogate import Surrogate


def paper(problem: Problem) -> dict[str, Any]:
    discrete = problem.space.kind == "categorical"
    radius = 5e-4 if discrete or problem.name == "superconductor" else 5e-3
    training = {"epochs": 100 if discrete or problem.name == "ant" else 50, "learning_rate": 1e-3}
    weights = {"radius": radius, "perturbation_steps": 20, "adaptation_radius": radius, "adaptation_steps": 100}
    search = {"ascent_steps": 500, "step_size": 3e-3, "logit_step_size": 2e-3}
    return FULL_TRAINING | paper_latent(problem, 200) | training | weights | search


class Roma(Climber):
    """A surrogate trained against noise and worst-case weights, and smoothed at the candidates (Yu et al. 2021).

    Before each step of the search, the pretrained weights move a little so as to flatten the surrogate at the
    candidates while keeping their last predictions.

    Written from the authors' code: sihyun-yu/RoMA at 08b1ab5.

    Departures:
    - `quick` searches categories as logits. `paper` uses a VAE's latent space, with 0.1 on the KL term.
    - The code has no settings for TFBind; `paper` takes those of its other discrete tasks.
    - The limits of the predicted deviation are neither perturbed nor adapted.
    """

    name = "roma"
    presets = {"paper": paper, "smoke": SMALL_NETWORK | {"ascent_steps": 2, "adaptation_steps": 1}}

    class FitSettings(LatentSettings, NetworkSettings):
        hidden: Widths = (64, 64)
        learning_rate: PositiveFloat = 1e-2
        input_noise: Weight = 0.2
        """The deviation of the noise on each training row."""
        radius: Weight = 5e-4
        """ε in training: how far each weight tensor is pushed to raise the loss, relative to its norm."""
        perturbation_steps: PositiveInt = 2
        """Steps of that push, for each batch."""

    class ProposeSettings(AscentSettings):
        step_size: PositiveFloat = 0.015
        adaptation_radius: Weight = 5e-4
        """ε in the search: how far each weight tensor may move, relative to its norm."""
        adaptation_steps: NonNegativeInt = 5
        """Steps of that move, before each step of the candidates."""
        consistency: Weight = 1
        """α, the weight of keeping the candidates' last predictions."""
        trust: PositiveFloat = 4
        """The predicted gain over a start beyond which its candidate stops climbing, in z-scored units."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> Surrogate:
        import torch

        from mbolab.methods.blocks.rows import Rows
        from mbolab.methods.blocks.surrogate import Surrogate
        from mbolab.methods.blocks.training import Phase, train
        from mbolab.methods.blocks.vae import search_codec

        codec = search_codec(problem, settings, context)
        model = Surrogate(codec, settings.hidden, "softplus", gaussian=True).to(context.device)
        rows = Rows.of(problem, codec, context.device)

        def loss() -> Tensor:
            x, y = rows.batch(settings.batch_size)
            x = x + settings.input_noise * torch.randn_like(x)
            own, how = model.tensors(), (settings.radius, settings.perturbation_steps)
            worst = nudge(own, lambda tensors: -model.errors(x, y, tensors).mean(), *how)
            shifted = [tensor + (moved - tensor).detach() for tensor, moved in zip(own, worst, strict=True)]
            for tensor in shifted:
                tensor.register_hook(lambda gradient: gradient / gradient.norm().clamp(min=1))
            return model.errors(x, y, shifted).mean()

        train(context, Phase.of("surrogate", model, loss, settings, len(problem.y)))
        return model.cpu()

    def search(
        self, problem: Problem, model: Surrogate, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        import torch

        starts, adapted = problem.top(budget), model.tensors()
        first = model.rating(torch.as_tensor(model.codec.encode(starts), device=context.device))
        labels = torch.tensor(best_first(standardize(problem.y), problem.y, budget)).to(first)
        moved = False

        def before(points: Tensor) -> None:
            nonlocal adapted, moved
            adapted, moved = adapt(model, points, model(points, adapted)[0] if moved else labels, settings), True

        def score(points: Tensor) -> Tensor:
            mean = model(points, adapted)[0]
            return mean - (mean - first).square() / (2 * settings.trust)

        return climb(model, starts, settings, context.device, score, before)


def adapt(model: Surrogate, points: Tensor, labels: Tensor, settings: Roma.ProposeSettings) -> list[Tensor]:
    """Weights near the model's own that are flatter at `points`, and still predict `labels` there."""
    from mbolab.methods.blocks.ascent import slope

    def loss(tensors: Sequence[Tensor]) -> Tensor:
        steepness = slope(lambda x: model(x, tensors)[0], points, differentiable=True).norm(dim=1)
        return steepness.mean() + settings.consistency * model.errors(points, labels, tensors).mean()

    return nudge(model.tensors(), loss, settings.adaptation_radius, settings.adaptation_steps)


def nudge(tensors: list[Tensor], loss: Callable[[list[Tensor]], Tensor], radius: float, steps: int) -> list[Tensor]:
    """Copies that lower `loss` by normalized steps. Each ends within `radius` times its own norm of where it began."""
    import torch

    tensors = [tensor.detach() for tensor in tensors]
    strides = [tensor.norm() * (radius / max(steps, 1)) for tensor in tensors]
    for _ in range(steps):
        gradients = torch.autograd.grad(loss([tensor.requires_grad_() for tensor in tensors]), tensors)
        tensors = [
            tensor.detach() - gradient * (stride / gradient.norm().clamp(min=1e-12))
            for tensor, gradient, stride in zip(tensors, gradients, strides, strict=True)
        ]
    return tensors
