"""The paper's optimizer, as a phase of the shared training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from mbolab.methods.blocks.training import Phase
from mbolab.methods.uniso.settings import AdamWSettings


@dataclass
class _WarmedUp(Phase):
    warm_up: int = 1

    def rate_at(self, step: int) -> float:
        if self.schedule == "constant":
            return self.rate
        rising = min(self.warm_up, self.steps // 10)
        if step < rising:
            return self.rate * (step + 1) / rising
        return self.rate * (1 + math.cos(math.pi * (step - rising) / (self.steps - rising))) / 2


def adamw_phase(
    name: str, model: nn.Module, loss: Callable[[], Tensor], settings: AdamWSettings, rows: int, **options: Any
) -> Phase:
    adam = {"betas": (0.9, 0.99), "weight_decay": settings.weight_decay, "decoupled_weight_decay": True}
    options |= {"adam": adam, "warm_up": settings.warm_up, "mixed_precision": settings.mixed_precision}
    return _WarmedUp.of(name, model, loss, settings, rows, **options)
