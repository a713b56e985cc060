"""Diffusion in discrete or continuous time, with classifier-free guidance (Ho and Salimans 2022)."""

import itertools
import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn

#: What the network outputs: the added noise, or the velocity of Salimans and Ho (2022).
Prediction = Literal["noise", "velocity"]


class Denoiser(nn.Module):
    """What every schedule shares. `network(x, t, condition, conditioned)` returns the shape of `x`."""

    def __init__(self, network: nn.Module, prediction: Prediction) -> None:
        super().__init__()
        self.network, self.prediction = network, prediction

    def _draw_times(self, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Times to train on, and the share of the data's variance that is left at each."""
        raise NotImplementedError

    def errors(self, clean: Tensor, condition: Tensor, dropout: float, known: Tensor | None = None) -> Tensor:
        """Squared errors, in the shape of `clean`. Values that are `known` are shown un-noised and cost nothing."""
        t, kept = self._draw_times(len(clean), clean.device)
        kept = kept.view(-1, *[1] * (clean.dim() - 1))
        signal, spread, noise = kept.sqrt(), (1 - kept).sqrt(), torch.randn_like(clean)
        noisy = signal * clean + spread * noise
        target = noise if self.prediction == "noise" else signal * noise - spread * clean
        conditioned = torch.rand(len(clean), device=clean.device) >= dropout
        errors = (
            self.network(noisy if known is None else clean.where(known, noisy), t, condition, conditioned) - target
        ) ** 2
        return errors if known is None else errors * ~known

    def _guided(self, x: Tensor, t: float, condition: float | None, weight: float) -> Tensor:
        def output(conditioned: bool) -> Tensor:
            # One time and condition for the whole batch, so that they are embedded once.
            inputs = (torch.full((1,), value, device=x.device) for value in (t, condition or 0.0, conditioned))
            return self.network(x, *inputs).float()

        if condition is None or weight == 0:
            return output(False)
        return output(True) if weight == 1 else torch.lerp(output(False), output(True), weight)


class Diffusion(Denoiser):
    """Data in [-1, 1] under the cosine schedule, in discrete time (Ho et al. 2020)."""

    kept: Tensor  #: the share of the data's variance that is left at each step

    def __init__(self, network: nn.Module, steps: int, prediction: Prediction = "noise") -> None:
        super().__init__(network, prediction)
        self.steps = steps
        curve = torch.cos((torch.arange(steps + 1, dtype=torch.float64) / steps + 0.008) / 1.008 * math.pi / 2) ** 2
        self.register_buffer("kept", (curve[1:] / curve[:-1]).clamp(min=0.001).cumprod(dim=0).float())

    def _draw_times(self, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
        t = torch.randint(self.steps, (count,), device=device)
        return t, self.kept[t]

    @torch.no_grad()
    def sample(
        self,
        template: Tensor,
        known: Tensor,
        condition: float | None,
        weight: float,
        steps: int,
        sampler: Literal["ddpm", "ddim"],
        ceiling: Tensor | float = 1.0,
        progress: Callable[[int, int], None] = lambda *_: None,
    ) -> Tensor:
        """Samples in the shape of `template`, equal to it where `known` is true (inpainting).

        Fewer `steps` stride over the whole schedule. `ddpm` adds the posterior's noise at each, and `ddim` adds none.
        The predicted data are clipped to [-1, `ceiling`] on the way.
        """
        times = torch.linspace(self.steps - 1, 0, min(steps, self.steps)).round().long().tolist()
        levels = [*self.kept[times].tolist(), 1.0]
        x = torch.randn_like(template)
        for done, (t, (now, then)) in enumerate(zip(times, itertools.pairwise(levels), strict=True)):
            x = template.where(known, x)
            output = self._guided(x, t, condition, weight)
            signal, spread = math.sqrt(now), math.sqrt(1 - now)
            clean = (x - spread * output) / signal if self.prediction == "noise" else signal * x - spread * output
            clean = clean.clamp(min=-1).clamp(max=ceiling)
            variance = (1 - then) / (1 - now) * (1 - now / then) if sampler == "ddpm" else 0
            x = math.sqrt(then) * clean + math.sqrt(max(0, 1 - then - variance)) * (x - signal * clean) / spread
            if variance:
                x += math.sqrt(variance) * torch.randn_like(x)
            progress(done + 1, len(times))
        return template.where(known, x)


class SdeDiffusion(Denoiser):
    """The variance-preserving SDE of Song et al. (2021). Its rate β rises linearly between `betas` over t in [0, 1]."""

    def __init__(self, network: nn.Module, betas: tuple[float, float], prediction: Prediction = "noise") -> None:
        super().__init__(network, prediction)
        self.first, self.rise = betas[0], betas[1] - betas[0]

    def _kept(self, t: Any) -> Any:
        return math.e ** -(self.first * t + self.rise * t**2 / 2)

    def _draw_times(self, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
        t = torch.rand(count, device=device)
        return t, self._kept(t)

    @torch.no_grad()
    def sample(self, noise: Tensor, condition: float | None, weight: float, steps: int) -> Tensor:
        """Euler-Maruyama steps of the reverse SDE, from standard normal `noise`. The last adds no noise."""
        x = noise
        for left in range(steps, 0, -1):
            t = left / steps
            kept, amount = self._kept(t), (self.first + self.rise * t) / steps
            output, spread = self._guided(x, t, condition, weight), math.sqrt(1 - kept)
            score = -output / spread if self.prediction == "noise" else -x - math.sqrt(kept) / spread * output
            x = x + amount * (x / 2 + score)
            if left > 1:
                x += math.sqrt(amount) * torch.randn_like(x)
        return x
