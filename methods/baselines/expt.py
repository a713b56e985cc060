"""Experiment pretrained transformers (Nguyen, Agrawal and Grover, NeurIPS 2023)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import FiniteFloat, PositiveFloat, PositiveInt

from mbolab.bench import Array, Context, Method, Privilege, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.settings import GPU_SHARE, SMALL_TRANSFORMER, TargetSettings, TransformerSettings, Widths

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.baselines.models.expt import InverseModel


def paper(problem: Problem) -> dict[str, Any]:
    encoder = {"width": 128, "layers": 4, "feed_forward": 512, "dropout": 0.1, "head": (512,) * 4}
    episodes = {"unlabelled": True, "context_points": 100, "target_points": 128, "z_score_episodes": False}
    training = {"steps": 10_000, "batch_size": 128, "learning_rate": 5e-4, "latent_draws": 10}
    return encoder | episodes | training | {"target": "hidden-best"}


class Expt(Method):
    """A transformer that inverts functions from a few examples, pretrained without labels (Nguyen et al. 2023).

    It trains on functions drawn from a Gaussian process over the task's designs. It then reads labelled rows as
    context, with no fine-tuning, and decodes designs for a high score. They are in the order drawn.

    Written from the authors' code: tung-nd/ExPT at f1b5ab0.

    Departures:
    - Scores are z-scored over the visible rows. The code uses the labels of the rows that it hides, too.
    - The rate has a cosine schedule with a warm-up of 5% of the steps, and only the budget is drawn.
    - `quick` pretrains on the visible designs, z-scores each episode's labels as the real ones will be, and aims at a
      score set from the data. `paper` asks for the unlabelled designs and the best hidden score.
    """

    name = "expt"
    resources = GPU_SHARE
    presets = {"paper": paper, "smoke": SMALL_TRANSFORMER | {"steps": 2, "head": (8,), "context_rows": 16}}

    class FitSettings(TransformerSettings):
        layers: PositiveInt = 1
        steps: PositiveInt = 800
        """Training steps."""
        batch_size: PositiveInt = 12
        """Episodes in each step."""
        learning_rate: PositiveFloat = 3e-3
        """Adam's peak rate."""
        unlabelled: bool = False
        """Pretrain on all the task's offline designs, which marks the run, in place of the visible ones."""
        context_points: PositiveInt = 64
        """Labelled points in an episode."""
        target_points: PositiveInt = 32
        """Points that an episode must recover from their scores."""
        z_score_episodes: bool = True
        """Z-score each episode's labels, in place of drawing their variance from 1 to 10."""
        head: Widths = (128,)
        """The widths of the hidden layers of the VAE's encoder and decoder."""
        latent: PositiveInt = 32
        """The size of its latent space."""
        latent_draws: PositiveInt = 1
        """Draws of z for each target point."""

        def privileges(self) -> set[Privilege]:
            return {"unlabelled"} if self.unlabelled else set()

    class ProposeSettings(TargetSettings):
        beyond: FiniteFloat = 4
        context_rows: PositiveInt = 1000
        """Rows drawn as context, if there are so many."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> InverseModel:
        import torch

        from mbolab.methods.baselines.models.expt import InverseModel
        from mbolab.methods.blocks.training import Phase, train

        designs = problem.unlabelled if settings.unlabelled else problem.x
        assert designs is not None
        codec, split = Codec(problem.space, designs), settings.context_points
        model = InverseModel(codec, settings, settings.latent, settings.head).to(context.device)
        pool = torch.as_tensor(codec.encode(designs), device=context.device)

        def loss() -> Tensor:
            x, y = episodes(pool, settings)
            condition = model(x[:, :split], y[:, :split], y[:, split:])
            noise = torch.randn(settings.latent_draws, *condition.shape[:2], settings.latent, device=x.device)
            surprise, divergence = model.head.terms(x[:, split:], condition, noise)
            return surprise.mean() / codec.dim + divergence.mean() / settings.latent

        adam = {"betas": (0.9, 0.99), "weight_decay": 1e-5, "decoupled_weight_decay": True}
        rate = settings.learning_rate
        train(context, Phase("pretraining", model, loss, settings.steps, rate, "cosine", replay=False, adam=adam))
        return model.cpu()

    def propose(
        self, problem: Problem, model: InverseModel, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        import torch

        shown = context.rng.permutation(len(problem.y))[: settings.context_rows]
        inputs = model.codec.encode(problem.x[shown]), standardize(problem.y)[shown], [settings.z_score(problem)]
        condition = model.to(context.device)(*(torch.tensor(v, device=context.device).float()[None] for v in inputs))
        means = model.head.decode(torch.randn(budget, model.head.latent, device=context.device), condition[0])
        return model.codec.decode(means.cpu().numpy())


def episodes(pool: Tensor, settings: Expt.FitSettings) -> tuple[Tensor, Tensor]:
    """Jittered designs (batch, n, d), and their values under one RBF function for each episode."""
    import torch

    from mbolab.methods.blocks.gram import rbf_draws
    from mbolab.methods.blocks.rows import pick

    batch, points = settings.batch_size, settings.context_points + settings.target_points
    x = pick(pool, batch * points).view(batch, points, -1)
    x = x + 0.1 * torch.randn_like(x)
    y = rbf_draws(x, 5 + 5 * torch.rand_like(x[:, 0]))
    if settings.z_score_episodes:
        return x, (y - y.mean(dim=1, keepdim=True)) / y.std(dim=1, keepdim=True)
    return x, y * (1 + 9 * torch.rand_like(y[:, :1])).sqrt()
