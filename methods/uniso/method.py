"""UniSO: "Towards Universal Offline Black-Box Optimization via Learning Language Model Embeddings" (2025)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from mbolab.bench import Array, Context, InputError, Method, Problem
from mbolab.methods.blocks.searchers.search import search
from mbolab.methods.blocks.searchers.settings import unsearchable
from mbolab.methods.uniso.record import leak
from mbolab.methods.uniso.settings import (
    NUMBER_PRESETS,
    TOKEN_PRESETS,
    NumberFitSettings,
    NumberProposeSettings,
    TokenFitSettings,
    TokenProposeSettings,
)

if TYPE_CHECKING:
    from mbolab.methods.uniso.model import UnisoModel


class _Uniso(Method):
    resources = {"cpu": 1, "gpu": 1}  # the published sizes fill a card

    def decline(self, problem: Problem, fit_settings: Any, propose_settings: Any) -> str | None:
        if fit_settings.weights and (reason := leak(fit_settings.saved().seen, problem)):
            return reason
        return unsearchable(problem.space, propose_settings.searcher)

    def propose(self, problem: Problem, model: "UnisoModel", settings: Any, budget: int, context: Context) -> Array:
        if model.reused and (reason := leak(model.seen, problem)):
            raise InputError(f"Refused: {reason}.")
        rate = model.to(context.device).adapted(problem, settings, context).rater(problem, settings)
        return search(rate, problem, settings.searcher, settings, budget, context)

    def predict(self, problem: Problem, model: "UnisoModel", x: ArrayLike) -> Array:
        return model.rater(problem)(x)


class UnisoT(_Uniso):
    """One T5 encoder-decoder that reads any task's designs as strings and spells their scores (UniSO, 2025).

    It is fitted once over all the tasks, with a contrastive and a Lipschitz loss on its embeddings, and then searched
    for each. The manual's page on UniSO lists the departures from the paper and from its code.
    """

    name = "uniso-t"
    presets = TOKEN_PRESETS

    class FitSettings(TokenFitSettings):
        pass

    class ProposeSettings(TokenProposeSettings):
        pass

    def decline(self, problem: Problem, fit_settings: FitSettings, propose_settings: ProposeSettings) -> str | None:
        if propose_settings.decoding == "mean" and fit_settings.in_effect().target != "rank":
            return "decoding: mean needs target: rank, since a raw score's first digit does not order it"
        return super().decline(problem, fit_settings, propose_settings)

    def fit_many(self, problems: Sequence[Problem], settings: FitSettings, context: Context) -> "UnisoModel":
        from mbolab.methods.uniso.token_model import TokenModel

        return TokenModel.fit(problems, settings, context)


class UnisoN(_Uniso):
    """One embedder of any task's designs as strings, under a regressor of normalised scores (UniSO, 2025).

    The embedder is tuned over all the tasks on a contrastive and a Lipschitz loss, and frozen. The regressor is then
    fitted, and searched for each task. The manual's page on UniSO lists the departures from the paper and its code.
    """

    name = "uniso-n"
    presets = NUMBER_PRESETS

    class FitSettings(NumberFitSettings):
        pass

    class ProposeSettings(NumberProposeSettings):
        pass

    def fit_many(self, problems: Sequence[Problem], settings: FitSettings, context: Context) -> "UnisoModel":
        from mbolab.methods.uniso.number_model import NumberModel

        return NumberModel.fit(problems, settings, context)
