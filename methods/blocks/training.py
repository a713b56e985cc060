"""The one training loop: Adam, a rate schedule, averaged weights, checkpoints, and CUDA graphs on a GPU."""

import copy
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from mbolab.bench import Context
from mbolab.methods.blocks.settings import TrainingSettings

CHECKPOINT_SECONDS = 60.0
_LOG_POINTS = 50  # for each phase
_AVERAGE_EVERY = 10
_WARM_UP_STEPS = 3


@dataclass
class Partner:
    """A second player, such as a critic or a multiplier, with a loss and an optimizer of its own."""

    model: nn.Module
    loss: Callable[[], Tensor]
    rate: float  #: it follows the phase's schedule
    repeats: int = 1  #: its steps before each of the phase's
    adam: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Phase:
    """Train `model` to lower `loss`, which draws its own batch.

    On a GPU the step is recorded once and replayed. So `loss` must use tensors of fixed shape, take its randomness
    from torch, and never read a value back to Python. Set `replay` to False for one that cannot.
    """

    name: str
    model: nn.Module
    loss: Callable[[], Tensor]
    steps: int
    rate: float
    schedule: Literal["constant", "cosine"] = "constant"  #: cosine warms up over the first 5% of the steps
    #: If above 0, the model ends as a moving average of its weights, with this decay for every tenth step.
    average: float = 0.0
    average_from: int = 0  #: the step until which that average is a plain copy
    mixed_precision: bool = False  #: bfloat16, on GPUs that have it
    replay: bool = True
    adam: Mapping[str, Any] = field(default_factory=dict)  #: options of `torch.optim.Adam`, such as `betas`
    clip: float | None = None  #: a limit on the gradient's norm
    partners: Sequence[Partner] = ()
    #: Called with each step's index once it is taken, and never replayed. Its state belongs in the model's buffers.
    after: Callable[[int], object] | None = None
    watch: Mapping[str, Tensor] = field(default_factory=dict)  #: scalars to log beside the loss

    @classmethod
    def of(
        cls,
        name: str,
        model: nn.Module,
        loss: Callable[[], Tensor],
        settings: TrainingSettings,
        rows: int,
        **options: Any,
    ) -> Self:
        """A phase with the length, rate and schedule that `settings` give for so many rows."""
        return cls(name, model, loss, settings.steps(rows), settings.learning_rate, settings.schedule, **options)

    @property
    def players(self) -> nn.Module:
        return nn.ModuleList([self.model, *(partner.model for partner in self.partners)])

    def rate_at(self, step: int) -> float:
        if self.schedule == "constant":
            return self.rate
        return self.rate * min(1, (step + 1) / (0.05 * self.steps)) * (1 + math.cos(math.pi * step / self.steps)) / 2


def autocast(device: torch.device, enabled: bool) -> torch.autocast:
    enabled = enabled and device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


class Stepper:
    """Takes a phase's optimizer steps."""

    def __init__(self, phase: Phase) -> None:
        self.phase = phase
        self.weights = [weight for weight in phase.model.parameters() if weight.requires_grad]
        self.device = self.weights[0].device
        self.replay = phase.replay and self.device.type == "cuda"
        rate = torch.tensor(phase.rate, device=self.device) if self.replay else phase.rate
        self.optimizer = torch.optim.Adam(self.weights, lr=rate, fused=True, capturable=self.replay, **phase.adam)
        self.partners = [
            Stepper(replace(phase, model=each.model, loss=each.loss, rate=each.rate, adam=each.adam, partners=()))
            for each in phase.partners
        ]
        self.averaged = [weight.detach().clone() for weight in self.weights] if phase.average else []
        self._graph: torch.cuda.CUDAGraph | None = None
        self._taken = 0

    def _update(self) -> None:
        self.optimizer.zero_grad()
        with autocast(self.device, self.phase.mixed_precision):
            loss = self.phase.loss()
        torch.autograd.backward(loss, inputs=self.weights)
        if self.phase.clip:
            nn.utils.clip_grad_norm_(self.weights, self.phase.clip)
        self.optimizer.step()
        self.loss = loss.detach()

    def step(self, index: int) -> None:
        for partner, stepper in zip(self.phase.partners, self.partners, strict=True):
            for _ in range(partner.repeats):
                stepper._step(index)
        self._step(index)
        if self.phase.after:
            self.phase.after(index)

    def _step(self, index: int) -> None:
        group, rate = self.optimizer.param_groups[0], self.phase.rate_at(index)
        group["lr"] = group["lr"].fill_(rate) if self.replay else rate
        if not self.replay or self._taken < _WARM_UP_STEPS:
            self._update()
        else:
            # A small network's step is mostly the cost of launching its kernels, which a replay does not pay.
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                    self._update()
            self._graph.replay()
        self._taken += 1
        if self.averaged and (index % _AVERAGE_EVERY == 0 or index == self.phase.steps - 1):
            with torch.no_grad():
                share = 1 - self.phase.average if index > self.phase.average_from else 1.0
                torch._foreach_lerp_(self.averaged, list(self.weights), share)

    def finish(self) -> None:
        for partner in self.partners:
            partner.finish()
        self.optimizer.zero_grad()
        if self.averaged:
            with torch.no_grad():
                torch._foreach_copy_(list(self.weights), self.averaged)

    def state(self) -> dict[str, Any]:
        partners = [partner.state() for partner in self.partners]
        return {"moments": self.optimizer.state_dict()["state"], "averaged": self.averaged, "partners": partners}

    def load(self, state: dict[str, Any]) -> None:
        # The optimizer's own settings stay, since the fit may resume on another kind of device.
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})
        self.averaged = [weight.to(self.device) for weight in state["averaged"]]
        for partner, saved in zip(self.partners, state["partners"], strict=True):
            partner.load(saved)


def train(context: Context, *phases: Phase, resumable: bool = True) -> None:
    """Run the phases in order, resuming from the fit's checkpoint if it has one.

    Only one call in a fit can be `resumable`. An interrupted fit repeats the others.
    """
    saved: Any = context.restore() if resumable else None
    resume_at, done, total = saved["done"] if saved else 0, 0, sum(phase.steps for phase in phases)
    if saved:
        for phase, weights in zip(phases, saved["models"], strict=True):
            phase.players.load_state_dict(weights)
    checkpointed = reported = time.monotonic()
    for phase in phases:
        start, done = done, done + phase.steps
        if not phase.steps or done < resume_at:
            continue
        stepper, every = Stepper(phase), math.ceil(phase.steps / _LOG_POINTS)
        if resume_at > start:
            stepper.load(saved["stepper"])
        phase.players.train()
        for step in range(max(0, resume_at - start), phase.steps):
            stepper.step(step)
            if step % every == 0 or step == phase.steps - 1:
                if not math.isfinite(loss := float(stepper.loss)):
                    raise FloatingPointError(
                        f"the {phase.name} loss became {loss} by step {step}; lower the learning rate"
                    )
                watched = {name: value.item() for name, value in phase.watch.items()}
                context.log(start + step + 1, total, **{f"{phase.name}_loss": loss}, **watched)
            if (now := time.monotonic()) - reported > 1:
                context.log(start + step + 1, total)
                reported = now
            if resumable and now - checkpointed >= CHECKPOINT_SECONDS:
                models = [each.players.state_dict() for each in phases]
                context.checkpoint(_on_cpu({"done": start + step + 1, "models": models, "stepper": stepper.state()}))
                checkpointed = time.monotonic()
        stepper.finish()
    for phase in phases:
        phase.players.eval().requires_grad_(False)


def _on_cpu(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True)
    if isinstance(value, dict):
        return {key: _on_cpu(item) for key, item in value.items()}
    return [_on_cpu(item) for item in value] if isinstance(value, list) else copy.copy(value)
