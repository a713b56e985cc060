"""GTG's settings. The defaults are the `quick` preset for a space with any numbers in it."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AliasChoices, Field, FiniteFloat, NonNegativeInt, PositiveFloat, PositiveInt

from mbolab.bench import Privilege, Problem, Settings

Width = Annotated[int, Field(gt=0, multiple_of=8)]


class GtgFitSettings(Settings):
    horizon: int = Field(64, ge=2, le=4096, alias="H")
    """Points in a trajectory."""
    neighbors: PositiveInt = Field(50, alias="K")
    """Each step goes to one of this many nearest eligible rows."""
    epsilon: float = Field(0.01, ge=0, allow_inf_nan=False, alias="ε")
    """A row is eligible if its scaled score is at most this far below the trajectory's best."""
    trajectories: int = Field(2000, ge=1, le=1_000_000, alias="N")
    """Trajectories to construct."""
    construction: Literal["neighbors", "sort-sample", "top-p"] = "neighbors"
    """The rule that constructs them: neighbors (GTG's), sort-sample (BONET's) or top-p (PGS's)."""
    start: Literal["low", "rest"] = "rest"
    """Start at or below the percentile (low, as in the paper) or at or above it (rest, as in its code)."""
    percentile: float = Field(20, ge=0, le=100, alias="p")
    """The percentile of the start rule, and the share that top-p draws from."""
    scale: Literal["visible", "hidden"] = "visible"
    """Scale scores to [0, 1] over the visible rows, or over the hidden range, which marks the run."""

    widths: tuple[Width, ...] = Field((32, 48), min_length=1)
    """The U-Net's channels at each level; multiples of 8."""
    blocks: PositiveInt = 1
    """Residual blocks at each level."""
    full_skip: bool = True
    """Use the U-Net's full-length skip connection, which the published network leaves out."""
    prediction: Literal["noise", "velocity"] = "velocity"
    """What the U-Net predicts: noise or velocity."""
    diffusion_steps: int = Field(200, ge=2, alias="T")
    """Steps of the noise schedule."""
    steps: NonNegativeInt = 2000
    """Training steps of the U-Net."""
    batch_size: PositiveInt = 32
    """Trajectories in each step."""
    learning_rate: PositiveFloat = 4e-3
    """Adam's rate for the U-Net."""
    schedule: Literal["constant", "cosine"] = "cosine"
    """How the rates of the U-Net and the proxy change: constant, or cosine after a warm-up."""
    average: float = Field(0, ge=0, lt=1)
    """The decay of a moving average of the weights, taken every tenth step from step 2,000; 0 for none."""
    condition_dropout: float = Field(0.25, ge=0, le=1)
    """The share of trajectories that are trained without their return."""
    return_gain: PositiveFloat = 30
    """The U-Net sees a return as its distance from the mean return, times this."""
    score_weight: PositiveFloat = 1
    """The weight of the score channel in the loss."""
    train_context: bool = True
    """Train with an un-noised prefix of random length, as sampling will have."""
    mixed_precision: bool = False
    """Train the U-Net in bfloat16, on a GPU or processor that has it."""

    proxy_hidden: tuple[PositiveInt, ...] = (128, 128)
    """The widths of the proxy's hidden layers."""
    proxy_activation: Literal["relu", "silu"] = "silu"
    """relu, or silu, which carries a smooth slope further beyond the data."""
    proxy_members: PositiveInt = 1
    """Networks in the proxy."""
    proxy_steps: PositiveInt = 3000
    """Training steps of the proxy, on 128 rows each."""
    proxy_learning_rate: PositiveFloat = 1e-2
    """Adam's rate for the proxy."""
    proxy_reweighting: PositiveFloat = 0.01
    """A row is drawn in proportion to 1 / (this times n + its rank), the best having rank 0."""

    pretrain_steps: NonNegativeInt = 0
    """Steps of pretraining on the task's unlabelled designs. Any at all mark the run."""
    pretrain_functions: PositiveInt = 16
    """Functions drawn from a Gaussian process to label those designs."""

    def privileges(self) -> set[Privilege]:
        wanted: dict[Privilege, bool] = {"hidden_range": self.scale == "hidden", "unlabelled": self.pretrain_steps > 0}
        return {name for name, asked in wanted.items() if asked}


class GtgProposeSettings(Settings):
    context_length: NonNegativeInt = Field(32, alias="C")
    """Points taken from the end of a constructed trajectory to start a sampled one; 0 for no context."""
    alpha: FiniteFloat = Field(1.0, alias="α")
    """The mean scaled score that guidance asks for is this times the target."""
    target: Literal["data", "optimum", "hidden-best"] = "data"
    """gamma times the best visible score (data), or the optimum or the top of the hidden range, which mark the run."""
    gamma: FiniteFloat = Field(1.0, alias="γ")
    """See target."""
    guidance: Literal["classifier-free", "inpaint", "none"] = "classifier-free"
    """classifier-free; inpaint, which fixes the generated scores at the target; or none."""
    guidance_weight: FiniteFloat = Field(1.2, validation_alias=AliasChoices("omega", "ω"))
    """1 is plain conditioning, and more pushes further from the unconditional model."""
    filtering: bool = True
    """Keep the designs that the proxy rates highest, in place of the first that are generated."""
    samples: int = Field(256, ge=1, le=1_000_000)
    """Trajectories to sample before filtering."""
    sampler: Literal["ddpm", "ddim"] = "ddim"
    """ddpm or ddim."""
    sampling_steps: PositiveInt = 10
    """Denoising steps, spread over the whole schedule."""

    def privileges(self) -> set[Privilege]:
        if self.target == "data" or self.guidance == "none":
            return set()
        return {"optimum" if self.target == "optimum" else "hidden_range"}


SMOKE = {"H": 8, "C": 4, "N": 16, "widths": (8, 8), "steps": 10, "proxy_steps": 10, "samples": 8, "sampling_steps": 3}


def quick_preset(problem: Problem) -> dict[str, Any]:
    if problem.space.kind != "categorical":
        # Where the best rows stand out, as noise makes them, a narrow ε would trap every walk among a few of them.
        y, (epsilon, rows) = problem.y, (GtgFitSettings.model_fields[name].default for name in ("epsilon", "neighbors"))
        gap = (y.max() - np.partition(y, -rows)[-rows]) / (np.ptp(y) or 1) if len(y) > 2 * rows else 0
        return {"epsilon": max(epsilon, round(float(gap), 3))}
    # Categories cannot be pushed off the data as numbers can, so they take a target beyond it.
    proxy = {"proxy_hidden": (256, 256), "proxy_activation": "relu", "proxy_learning_rate": 3e-3}
    return {"epsilon": 0.3, "gamma": 1.5, "guidance_weight": 2, "context_length": 8, **proxy}


def paper_preset(problem: Problem) -> dict[str, Any]:
    """Tables 8, 10 and 11 and appendices A.1 and B.3 of the paper, with the authors' code where it is silent."""
    discrete = problem.space.kind == "categorical"
    width = 32 if discrete else 128
    return {
        "neighbors": 50 if discrete else 20,
        "epsilon": 0.01 if problem.name == "dkitty" else 0.05,
        "trajectories": 400 if problem.name == "branin" else 1000 if discrete else 4000,
        "start": "low",
        "scale": "hidden",
        "widths": (width, 4 * width, 8 * width),
        "blocks": 2,
        "full_skip": False,
        "prediction": "noise",
        "steps": 10_000 if discrete else 50_000,
        "batch_size": 128,
        "learning_rate": 1e-3 if discrete else 1e-4,
        "schedule": "constant",
        "average": 0.995,
        "return_gain": 1,
        "score_weight": 10,
        "train_context": False,
        "mixed_precision": True,
        "proxy_hidden": (1024, 1024),
        "proxy_activation": "relu",
        "proxy_members": 1,
        "proxy_steps": 1000 if discrete else 5000,
        "proxy_learning_rate": 1e-3,
        "proxy_reweighting": 0.01,
        "context_length": 32,
        "alpha": 0.8,
        "target": "hidden-best",
        "guidance_weight": 1.2,
        "samples": 128,
        "sampler": "ddpm",
        "sampling_steps": 200,
    }
