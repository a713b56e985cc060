"""Settings that several methods share."""

import math
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from mbolab.bench import Settings

#: Several small fits share one GPU, where there is one.
GPU_SHARE = {"cpu": 1, "gpu": 0.25}


class SurrogateSettings(Settings):
    hidden: tuple[PositiveInt, ...] = (256, 256)
    """The widths of the surrogate's hidden layers."""
    members: PositiveInt = 1
    """Networks in the ensemble."""
    epochs: PositiveInt = 100
    """Passes over the data, counted in rows drawn."""
    max_steps: PositiveInt | None = 3000
    """A cap on training steps, or null for none."""
    batch_size: PositiveInt = 128
    """Rows in each step."""
    learning_rate: PositiveFloat = 3e-3
    """Adam's rate."""
    schedule: Literal["constant", "cosine"] = "cosine"
    """How the rate changes: constant, or cosine after a warm-up."""

    def steps(self, rows: int) -> int:
        steps = self.epochs * math.ceil(rows / self.batch_size)
        return min(steps, self.max_steps or steps)
