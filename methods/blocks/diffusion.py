"""Discrete-time diffusion (Ho et al. 2020) with classifier-free guidance (Ho and Salimans 2022)."""

import itertools
import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

#: What the network outputs: the added noise, or the velocity of Salimans and Ho (2022).
Prediction = Literal["noise", "velocity"]


class Diffusion(nn.Module):
    """Data in [-1, 1] under the cosine schedule. `network(x, t, condition, conditioned)` returns the shape of `x`."""

    kept: Tensor  #: the share of the data's variance that is left at each step

    def __init__(self, network: nn.Module, steps: int, prediction: Prediction = "noise") -> None:
        super().__init__()
        self.network, self.steps, self.prediction = network, steps, prediction
        curve = torch.cos((torch.arange(steps + 1, dtype=torch.float64) / steps + 0.008) / 1.008 * math.pi / 2) ** 2
        self.register_buffer("kept", (curve[1:] / curve[:-1]).clamp(min=0.001).cumprod(dim=0).float())

    def errors(self, clean: Tensor, condition: Tensor, dropout: float, known: Tensor | None = None) -> Tensor:
        """Squared errors, in the shape of `clean`. Values that are `known` are shown un-noised and cost nothing."""
        t = torch.randint(self.steps, (len(clean),), device=clean.device)
        kept = self.kept[t].view(-1, *[1] * (clean.dim() - 1))
        signal, spread, noise = kept.sqrt(), (1 - kept).sqrt(), torch.randn_like(clean)
        noisy = signal * clean + spread * noise
        target = noise if self.prediction == "noise" else signal * noise - spread * clean
        conditioned = torch.rand(len(clean), device=clean.device) >= dropout
        errors = (
            self.network(noisy if known is None else clean.where(known, noisy), t, condition, conditioned) - target
        ) ** 2
        return errors if known is None else errors * ~known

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

    def _guided(self, x: Tensor, t: int, condition: float | None, weight: float) -> Tensor:
        def output(conditioned: bool) -> Tensor:
            # One time and condition for the whole batch, so that they are embedded once.
            inputs = (torch.full((1,), value, device=x.device) for value in (t, condition or 0.0, conditioned))
            return self.network(x, *inputs).float()

        if condition is None or weight == 0:
            return output(False)
        return output(True) if weight == 1 else torch.lerp(output(False), output(True), weight)
