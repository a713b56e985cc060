"""Settings that several methods share."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Array, Privilege, Problem, Settings

if TYPE_CHECKING:
    from mbolab.methods.blocks.codec import Codec

#: Several small fits share one GPU, where there is one.
GPU_SHARE = {"cpu": 1, "gpu": 0.25}

#: For `paper` presets: every epoch is taken, at a constant rate.
FULL_TRAINING: dict[str, Any] = {"max_steps": None, "schedule": "constant"}
#: For `paper` presets: the wide network of COMs, which most later papers took over.
WIDE_NETWORK = FULL_TRAINING | {"hidden": (2048, 2048), "learning_rate": 3e-4}
#: For `paper` presets: the training of ICT's and Tri-Mentoring's proxies.
THREE_WIDE_PROXIES = WIDE_NETWORK | {"epochs": 200, "learning_rate": 0.1, "schedule": "cosine"}
#: For `smoke` presets.
SMALL_NETWORK: dict[str, Any] = {"hidden": (8,), "max_steps": 5}
SMALL_TRANSFORMER: dict[str, Any] = {"width": 8, "layers": 1, "heads": 2, "feed_forward": 8, "batch_size": 2}

Widths = tuple[PositiveInt, ...]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class SharedSettings(Settings):
    """A subclass may repeat a field to change its default, and need not repeat its docstring."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        for base in cls.__bases__:
            for name, field in getattr(base, "model_fields", {}).items():
                cls.model_fields[name].description = cls.model_fields[name].description or field.description


class TrainingSettings(SharedSettings):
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


class NetworkSettings(TrainingSettings):
    hidden: Widths = (256, 256)
    """The widths of the hidden layers."""


class SurrogateSettings(NetworkSettings):
    members: PositiveInt = 1
    """Networks in the ensemble."""


class SmallEnsembleSettings(SurrogateSettings):
    """The ensemble under Design-Baselines' searches that need no gradient."""

    hidden: Widths = (256,)
    members: PositiveInt = 5
    batch_size: PositiveInt = 100


class TransformerSettings(SharedSettings):
    width: PositiveInt = 64
    """The transformer's width."""
    layers: PositiveInt = 2
    """Its layers."""
    heads: PositiveInt = 4
    """Its attention heads, which must divide the width."""
    feed_forward: PositiveInt = 128
    """The width of its feed-forward layers."""
    dropout: float = Field(0, ge=0, lt=1)
    """Its dropout."""

    def model_post_init(self, context: Any) -> None:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")


class LatentSettings(SharedSettings):
    latent: PositiveInt | None = None
    """Work in a VAE's latent space of this size; null works on z-scored numbers and logits."""
    latent_steps: PositiveInt = 2000
    """Training steps of that VAE, on 128 rows each."""
    latent_beta: Weight = 0.1
    """The weight of its KL term."""


def paper_latent(problem: Problem, epochs: int) -> dict[str, Any]:
    """A latent space of size 32 for a categorical task, and none otherwise."""
    steps = epochs * max(1, math.ceil(len(problem.y) / 128))
    return {"latent": 32, "latent_steps": steps} if problem.space.kind == "categorical" else {}


class AscentSettings(SharedSettings):
    ascent_steps: NonNegativeInt = 100
    """Steps from each start."""
    rule: Literal["plain", "adam"] = "adam"
    """plain adds the step size times √d times the gradient; adam takes the step size as its rate."""
    step_size: PositiveFloat = 2e-3
    """The step size of numbers, which are z-scored."""
    logit_step_size: PositiveFloat | None = 0.1
    """The step size of categories' logits; null for the same."""

    def rates(self, codec: "Codec") -> Array:
        """What each feature's gradient, or Adam's direction, is multiplied by."""
        sizes = np.where(codec.is_category, self.logit_step_size or self.step_size, self.step_size)
        return sizes * codec.dim**0.5 if self.rule == "plain" else sizes


def paper_ascent(problem: Problem) -> dict[str, Any]:
    """The Adam search that the papers since BDI share."""
    return {"ascent_steps": 100 if problem.space.kind == "categorical" else 200, "step_size": 1e-3}


class TargetSettings(SharedSettings):
    target: Literal["data", "optimum", "hidden-best"] = "data"
    """The score to aim at: from the visible rows (data), or the optimum or the best hidden row, which mark the run."""
    beyond: FiniteFloat = 0
    """With data, aim this many standard deviations above the best visible score."""

    def privileges(self) -> set[Privilege]:
        return set() if self.target == "data" else {"optimum" if self.target == "optimum" else "hidden_range"}

    def aim(self, problem: Problem) -> float:
        """That score, on the task's own scale."""
        if self.target == "data":
            return float(problem.y.max() + self.beyond * problem.y.std())
        best = problem.hidden_range[1] if self.target == "hidden-best" and problem.hidden_range else problem.optimum
        assert best is not None
        return best

    def z_score(self, problem: Problem) -> float:
        return float((self.aim(problem) - problem.y.mean()) / (problem.y.std() or 1))
