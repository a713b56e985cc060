"""The numeric, single-task baseline of the UniSO paper (Section 4.2)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike
from pydantic import NonNegativeFloat

from mbolab.bench import Array, Context, Method, Problem
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.searchers.search import search
from mbolab.methods.blocks.searchers.settings import PAPER_SEARCH, SMOKE_SEARCH, Searcher, SearchSettings, unsearchable
from mbolab.methods.blocks.selection import best_first
from mbolab.methods.blocks.settings import GPU_SHARE, AscentSettings, Widths, paper_ascent
from mbolab.methods.uniso.settings import PAPER_TRAINING, AdamWSettings

if TYPE_CHECKING:
    from mbolab.methods.uniso.heads import Mlp


@dataclass
class Expert:
    codec: Codec
    network: "Mlp"

    def rate(self, x: ArrayLike) -> Array:
        features = next(self.network.parameters()).new_tensor(self.codec.encode(x))
        return self.network(features).double().cpu().numpy()


def _paper(problem: Problem) -> dict[str, Any]:
    return PAPER_TRAINING | PAPER_SEARCH | paper_ascent(problem) | {"hidden": (2048, 2048)}


class BnExpert(Method):
    """UniSO-N's regressor on one task's numbers: a batch norm and an MLP, searched by BO, an EA or gradients.

    Departures from the UniSO paper and its code:
    - Training follows the paper's Table 4, since it gives the expert no settings of its own.
    - Gradient search takes its steps in units of the data's deviations, and keeps to the task's hard limits.
    - The other searches are UniSO's, with the departures on the manual's page for it.
    - `quick` has a narrower network, a higher rate, a cap on training steps, and a short EA.
    """

    name = "bn-expert"
    resources = GPU_SHARE
    presets = {"paper": _paper, "smoke": SMOKE_SEARCH | {"hidden": (8,), "max_steps": 4, "ascent_steps": 2}}

    class FitSettings(AdamWSettings):
        hidden: Widths = (256, 256)
        """The widths of the MLP's hidden layers."""
        weight_decay: NonNegativeFloat = 1e-5

    class ProposeSettings(SearchSettings, AscentSettings):
        searcher: Searcher | Literal["gradient"] = "ea"
        """ea, cma-es, gradient, or bo: qEI, and in a categorical space UCB with an overlap kernel."""

    def decline(self, problem: Problem, fit_settings: FitSettings, propose_settings: ProposeSettings) -> str | None:
        return unsearchable(problem.space, propose_settings.searcher)

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> Expert:
        import torch

        from mbolab.methods.blocks.training import train
        from mbolab.methods.uniso.heads import Mlp
        from mbolab.methods.uniso.scores import normalise
        from mbolab.methods.uniso.training import adamw_phase

        codec = Codec(problem.space, problem.x)
        network = Mlp(codec.dim, settings.hidden).to(context.device)
        features = torch.as_tensor(codec.encode(problem.x), device=context.device)
        y = features.new_tensor(normalise(problem.y))

        def loss() -> torch.Tensor:
            rows = torch.randint(len(y), (settings.batch_size,), device=context.device)
            return network.loss(features[rows], y[rows])

        train(context, adamw_phase("regressor", network, loss, settings, len(y)))
        return Expert(codec, network.cpu())

    def propose(
        self, problem: Problem, model: Expert, settings: ProposeSettings, budget: int, context: Context
    ) -> Array:
        from mbolab.methods.blocks.ascent import ascend

        network, codec = model.network.to(context.device), model.codec
        if settings.searcher != "gradient":
            return search(model.rate, problem, settings.searcher, settings, budget, context)
        starts, rates = codec.encode(problem.top(budget)), settings.rates(codec)
        ends = ascend(network, starts, codec.limits(), settings.ascent_steps, rates, context.device, settings.rule)
        designs = codec.decode(ends)
        return best_first(designs, model.rate(designs))

    def predict(self, problem: Problem, model: Expert, x: ArrayLike) -> Array:
        return model.rate(x)
