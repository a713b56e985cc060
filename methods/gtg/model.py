"""Training GTG's diffusion model and proxy, and sampling trajectories from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.diffusion import Diffusion
from mbolab.methods.blocks.labels import ranks, standardize, unit_scale
from mbolab.methods.blocks.neighbors import Index
from mbolab.methods.blocks.surrogate import Surrogate
from mbolab.methods.blocks.training import Phase, train
from mbolab.methods.gtg.construction import construct, synthetic_trajectories
from mbolab.methods.gtg.settings import GtgFitSettings, GtgProposeSettings
from mbolab.methods.gtg.unet import TemporalUnet

_SAMPLED_AT_ONCE = {"cpu": 128, "cuda": 1024}


@dataclass
class GtgModel:
    diffusion: Diffusion
    proxy: Surrogate
    codec: Codec  #: scales the designs in the trajectories to [-1, 1]
    trajectories: Index  #: (N, H) rows of the problem
    score_range: tuple[float, float]  #: the raw scores that scale to 0 and 1

    def scaled(self, y: Array | float) -> Array:
        return unit_scale(np.asarray(y), *self.score_range)

    def channels(self, x: Array, scaled_y: Array) -> Tensor:
        """Trajectories (n, h, d) with their scores (n, h) as the U-Net sees them: (n, features + 1, h)."""
        features = self.codec.encode(x.reshape(-1, x.shape[-1])).reshape(*scaled_y.shape, self.codec.dim)
        return torch.tensor(np.dstack([features, 2 * scaled_y - 1]), dtype=torch.float32).mT.contiguous()

    def target(self, problem: Problem, settings: GtgProposeSettings) -> float:
        """The paper's y*, scaled."""
        if settings.target == "data":
            return settings.gamma * float(self.scaled(problem.y.max()))
        best = problem.hidden_range[1] if settings.target == "hidden-best" and problem.hidden_range else problem.optimum
        assert best is not None
        return float(self.scaled(best))

    def sample(self, problem: Problem, settings: GtgProposeSettings, count: int, context: Context) -> Array:
        """`count` trajectories (count, H, d). The first C points of each are its context, and the rest are new."""
        (stored, horizon), length = self.trajectories.shape, settings.context_length
        rows = self.trajectories[np.resize(context.rng.permutation(stored), count), horizon - length :]
        template = torch.zeros(count, self.codec.dim + 1, horizon)
        known = torch.zeros(template.shape[1:], dtype=torch.bool)
        template[..., :length], known[:, :length] = self.channels(problem.x[rows], self.scaled(problem.y[rows])), True
        condition = None
        if settings.guidance == "inpaint":
            template[:, -1, length:], known[-1] = 2 * self.target(problem, settings) - 1, True
        elif settings.guidance == "classifier-free":
            condition = settings.alpha * self.target(problem, settings)
        diffusion, known = self.diffusion.to(context.device), known.to(context.device)
        # Designs stay in the trajectories' box. Scores may rise to the target, which can lie beyond the data.
        ceiling = torch.ones(len(known), 1, device=known.device)
        ceiling[-1] = max(1, 2 * (condition or 0) - 1)
        how = (settings.guidance_weight, settings.sampling_steps, settings.sampler, ceiling, context.log)
        batches = template.to(context.device).split(_SAMPLED_AT_ONCE[known.device.type])
        samples = torch.cat([diffusion.sample(batch, known, condition, *how) for batch in batches])
        features = samples[:, :-1].mT.reshape(count * horizon, -1).cpu().numpy()
        return self.codec.decode(features).reshape(count, horizon, -1)


def fit_gtg(problem: Problem, settings: GtgFitSettings, context: Context) -> GtgModel:
    space, x, rng = problem.space, problem.x, context.rng
    score_range = (float(problem.y.min()), float(problem.y.max()))
    if settings.scale == "hidden":
        assert problem.hidden_range is not None
        score_range = problem.hidden_range
    y = unit_scale(problem.y, *score_range)
    rows = construct(space, x, y, settings.trajectories, settings, rng)
    stages = [("diffusion", x, rows, y[rows], settings.steps)]
    if settings.pretrain_steps:
        assert problem.unlabelled is not None
        synthetic = synthetic_trajectories(space, problem.unlabelled, settings, rng)
        stages.insert(0, ("pretraining", problem.unlabelled, *synthetic, settings.pretrain_steps))

    codec = Codec(space, np.vstack([designs[np.unique(used)] for _, designs, used, _, _ in stages]), "range")
    network = TemporalUnet(codec.dim + 1, settings.widths, settings.blocks, settings.full_skip)
    network.return_centre, network.return_gain = float(y[rows].mean()), settings.return_gain
    diffusion = Diffusion(network, settings.diffusion_steps, settings.prediction).to(context.device)
    proxy = Surrogate(
        Codec(space, x, "range"), settings.proxy_hidden, settings.proxy_activation, settings.proxy_members
    )
    model = GtgModel(diffusion, proxy.to(context.device), codec, rows, score_range)

    weights = 1 / (settings.proxy_reweighting * len(y) + ranks(-y))  # Tripp et al. 2020
    proxy_loss = proxy.loss(x, standardize(y), 128, weights)
    phases = [Phase("proxy", proxy, proxy_loss, settings.proxy_steps, settings.proxy_learning_rate, settings.schedule)]
    for name, designs, used, scores, steps in stages:
        data = model.channels(designs[used], scores).to(context.device)
        phases.append(diffusion_phase(name, diffusion, data, steps, settings))
    train(context, *phases)
    diffusion.cpu()
    proxy.cpu()
    return model


def diffusion_phase(name: str, diffusion: Diffusion, data: Tensor, steps: int, settings: GtgFitSettings) -> Phase:
    return Phase(
        name,
        diffusion,
        _diffusion_loss(diffusion, data, settings),
        steps,
        settings.learning_rate,
        settings.schedule,
        average=settings.average,
        average_from=2000,
        mixed_precision=settings.mixed_precision,
    )


def _diffusion_loss(diffusion: Diffusion, data: Tensor, settings: GtgFitSettings) -> Callable[[], Tensor]:
    (count, channels, horizon), device, size = data.shape, data.device, settings.batch_size
    returns = (data[:, -1].mean(dim=1) + 1) / 2  # the mean scaled score: the paper's sum, over H
    weights = torch.tensor([1.0] * (channels - 1) + [settings.score_weight], device=device)[:, None]
    positions = torch.arange(horizon, device=device)
    halved = settings.mixed_precision and data.is_cpu and torch.cpu._is_avx512_bf16_supported()

    def loss() -> Tensor:
        batch = torch.randint(count, (size,), device=device)
        known = None
        if settings.train_context:  # a fifth of the prefixes are empty, so that sampling without context works too
            known = positions < torch.randint(-(horizon // 4), horizon, (size, 1, 1), device=device)
        with torch.autocast("cpu", torch.bfloat16, enabled=halved):
            errors = diffusion.errors(data[batch], returns[batch], settings.condition_dropout, known)
        return (errors * weights).mean()

    return loss
