"""Learning surrogates by gradient matching (Hoang, Fadhel, Deshwal, Doppa and Hoang, ICML 2024)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

from mbolab.bench import Context, Problem
from mbolab.methods.blocks.climbing import Climber
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.settings import FULL_TRAINING, SMALL_NETWORK, NetworkSettings, Weight, Widths
from mbolab.methods.blocks.trajectories import quantile_trajectories

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.blocks.surrogate import Surrogate

_MOST_TRAJECTORIES = 20_000  # a longer fit draws them again
_PAPER_SEARCH = {"ascent_steps": 150, "step_size": 1e-3, "logit_step_size": None}


class MatchOpt(Climber):
    """Ascent on a surrogate whose gradient integrates to the differences between rows (Hoang et al. 2024).

    A batch is a trajectory with one row from each quantile of the score. Along the line between consecutive rows, the
    integral of the surrogate's gradient should be the change in score.

    Written from the authors' code: azzafadhel/MatchOpt at aae3f57.

    Departures:
    - The search always starts from the best rows. On TFBind8 the code starts from Gaussian noise.
    - The last weights are used. The code searches every 20 epochs and scores each result with the oracle.
    - `quick` gives logits a step that can change a category. The code's 150 steps of 0.001, in `paper`, cannot.
    """

    name = "match-opt"
    presets = {
        "paper": FULL_TRAINING | _PAPER_SEARCH | {"hidden": (512, 128, 32), "learning_rate": 1e-4, "epochs": 201},
        "smoke": SMALL_NETWORK | {"ascent_steps": 2},
    }

    class FitSettings(NetworkSettings):
        hidden: Widths = (128, 64, 32)
        max_steps: PositiveInt | None = 2000
        batch_size: int = Field(128, ge=2)
        """Quantiles of the score, and so rows in each step."""
        nodes: PositiveInt = 5
        """Points at which each integral takes the gradient."""
        value_weight: Weight = 1
        """The weight of the squared error of the scores themselves."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> Surrogate:
        import torch

        from mbolab.methods.blocks.rows import Rows, pick
        from mbolab.methods.blocks.surrogate import Surrogate
        from mbolab.methods.blocks.training import Phase, train

        codec, n, device = Codec(problem.space, problem.x), len(problem.y), context.device
        model, rows = Surrogate(codec, settings.hidden, "leaky").to(device), Rows.of(problem, codec, device)
        count, horizon = min(settings.steps(n), _MOST_TRAJECTORIES), max(2, min(settings.batch_size, n))
        trajectories = torch.as_tensor(quantile_trajectories(problem.y, count, horizon, context.rng), device=device)

        def loss() -> Tensor:
            path = pick(trajectories, 1)[0]
            x, y = rows.features[path], rows.targets[path]
            mismatch = line_integrals(model.rating, x, settings.nodes) - y.diff()
            return mismatch.square().mean() + settings.value_weight * model.errors(x, y).mean()

        train(context, Phase.of("surrogate", model, loss, settings, n))
        return model.cpu()


def line_integrals(score: Callable[[Tensor], Tensor], path: Tensor, nodes: int) -> Tensor:
    """The left Riemann sum of the gradient of `score` along each straight piece of `path` (n, d)."""
    import torch

    from mbolab.methods.blocks.ascent import slope

    moves = path.diff(dim=0)
    points = path[:-1] + (torch.arange(nodes, device=path.device) / nodes)[:, None, None] * moves
    return (slope(score, points.flatten(0, 1), differentiable=True).view_as(points).mean(dim=0) * moves).sum(dim=1)
