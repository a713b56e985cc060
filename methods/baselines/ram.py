"""Offline model-based optimization by learning to rank (Tan et al., ICLR 2025)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from mbolab.bench import Context, Problem
from mbolab.methods.blocks.climbing import Climber
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.settings import SMALL_NETWORK, WIDE_NETWORK, NetworkSettings, Weight, Widths, paper_ascent

if TYPE_CHECKING:
    from torch import Tensor

    from mbolab.methods.blocks.surrogate import Surrogate


def paper(problem: Problem) -> dict[str, Any]:
    return WIDE_NETWORK | paper_ascent(problem) | {"lists": 8000, "list_length": 1000, "batch_size": 128}


class Ram(Climber):
    """Ascent on a surrogate trained to rank lists of rows, by ListNet or RankCosine (Tan et al. 2025).

    Written from the authors' code: lamda-bbo/Offline-RaM at 389e4bc.

    Departures:
    - A row that is in several of a batch's lists is rated once. The loss is the same.
    - There are no validation lists and the last weights are used, which is what a fresh run of the code does.
    - As in the code, RankCosine centres both vectors and `paper` has 100 epochs. The paper has no centring, and 200.
    """

    name = "ram"
    presets = {"paper": paper, "smoke": SMALL_NETWORK | {"lists": 8, "ascent_steps": 2}}

    class FitSettings(NetworkSettings):
        loss: Literal["listnet", "rankcosine"] = "listnet"
        """listnet or rankcosine."""
        hidden: Widths = (256, 256)
        lists: PositiveInt = 2000
        """Lists to draw, once."""
        list_length: int = Field(128, ge=2)
        """Different rows in each list, if there are so many."""
        epochs: PositiveInt = 100
        """Passes over the lists."""
        max_steps: PositiveInt | None = 2000
        batch_size: PositiveInt = 2
        """Lists in each step."""
        weight_decay: Weight = 1e-5
        """Adam's weight decay."""

    def fit(self, problem: Problem, settings: FitSettings, context: Context) -> Surrogate:
        import torch

        from mbolab.methods.blocks.rows import Rows, pick
        from mbolab.methods.blocks.surrogate import Surrogate
        from mbolab.methods.blocks.training import Phase, train

        codec, n, device = Codec(problem.space, problem.x), len(problem.y), context.device
        model, rows = Surrogate(codec, settings.hidden, "relu").to(device), Rows.of(problem, codec, device)
        drawn = [context.rng.choice(n, min(n, settings.list_length), replace=False) for _ in range(settings.lists)]
        lists, rank_loss = torch.as_tensor(np.array(drawn), device=device), LOSSES[settings.loss]

        def loss() -> Tensor:
            batch = pick(lists, settings.batch_size)
            return rank_loss(rate_lists(model.rating, rows.features, batch), rows.targets[batch]).mean()

        options = {"replay": False, "adam": {"weight_decay": settings.weight_decay}}  # the distinct rows vary in number
        train(context, Phase.of("ranking", model, loss, settings, settings.lists, **options))

        # A ranking has no scale, so the outputs are z-scored over the data.
        ratings = model.rate(problem.x)
        model.biases[-1].sub_(ratings.mean()).div_(ratings.std() or 1)
        model.weights[-1].div_(ratings.std() or 1)
        return model.cpu()


def rate_lists(rating: Callable[[Tensor], Tensor], features: Tensor, lists: Tensor) -> Tensor:
    """The rating of every entry of `lists`, which holds row numbers, computed once for each distinct row."""
    distinct, places = lists.unique(return_inverse=True)
    return rating(features[distinct]).index_select(0, places.flatten()).view_as(places)


def listnet(ratings: Tensor, scores: Tensor) -> Tensor:
    """The cross-entropy of which row comes first in each list (Cao et al. 2007)."""
    return -(scores.softmax(dim=-1) * ratings.log_softmax(dim=-1)).sum(dim=-1)


def rankcosine(ratings: Tensor, scores: Tensor) -> Tensor:
    """One less the cosine between each list's centred ratings and scores (Qin et al. 2008)."""
    from torch.nn.functional import cosine_similarity

    a, b = (values - values.mean(dim=-1, keepdim=True) for values in (ratings, scores))
    return 1 - cosine_similarity(a, b, dim=-1)


LOSSES = {"listnet": listnet, "rankcosine": rankcosine}
