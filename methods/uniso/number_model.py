"""UniSO-N: an embedder that is tuned on the regularisers and then frozen, under a numeric regressor."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.training import Phase
from mbolab.methods.uniso.encoder import Encoder, load_config, load_tokenizer
from mbolab.methods.uniso.heads import Mlp, NeuralProcess
from mbolab.methods.uniso.losses import Regularisers
from mbolab.methods.uniso.model import UnisoModel
from mbolab.methods.uniso.pool import Pool
from mbolab.methods.uniso.scores import normalise
from mbolab.methods.uniso.settings import NumberFitSettings, NumberProposeSettings
from mbolab.methods.uniso.tokens import Tokenizer, Tokens
from mbolab.methods.uniso.training import adamw_phase

_CLIP = 0.5  # on the gradient's norm in the first stage, as in the authors' code


class NumberModel(UnisoModel):
    settings: NumberFitSettings

    def __init__(self, settings: NumberFitSettings, tokenizer: Tokenizer, encoder: Encoder) -> None:
        super().__init__(settings, tokenizer, encoder)
        self.head = (
            Mlp(encoder.width, settings.hidden)
            if settings.head == "mlp"
            else NeuralProcess(encoder.width, settings.tnp_width, settings.tnp_layers, settings.head == "tnp-ucb")
        )

    @classmethod
    def untrained(cls, settings: NumberFitSettings, rng: np.random.Generator) -> Self:
        if (source := settings.embedder) is None:
            return super().untrained(settings, rng)
        config = load_config(source)
        return cls(settings, load_tokenizer(source, config), Encoder(config, source if settings.pretrained else None))

    def phases(self, problems: Sequence[Problem], pool: Pool, context: Context) -> list[Phase]:
        settings, head = self.settings, self.head
        added = Regularisers(settings, self.encoder.width, self.seen).to(context.device)

        def embedder_loss() -> Tensor:
            rows = pool.draw(settings.batch_size)[:, 0]
            tokens, counts = pool.read(rows)
            return added(self.pooled(tokens), pool.y[rows], counts)

        @cache
        def embeddings() -> Tensor:
            """Of every row, once, when the second stage first asks."""
            self.encoder.eval()
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                blocks = torch.arange(pool.size).split(self.tokenizer.block)
                return torch.cat([self.pooled(pool.read(rows)[0]) for rows in blocks])

        def regressor_loss() -> Tensor:
            if isinstance(head, Mlp):
                rows = pool.draw(settings.batch_size)[:, 0]
                return head.loss(embeddings()[rows], pool.y[rows])
            rows = pool.draw(len(problems), settings.tnp_context + -(-settings.batch_size // len(problems)))
            return head.loss(embeddings()[rows], pool.y[rows], settings.tnp_context)

        second = adamw_phase("regressor", head, regressor_loss, settings, pool.size)
        if not added.active:
            return [second]
        tuned, options = nn.ModuleList([self.encoder, added]), {"replay": False, "clip": _CLIP, "watch": added.latest}
        return [adamw_phase("embedder", tuned, embedder_loss, settings.first_stage(), pool.size, **options), second]

    def _scores(self, problem: Problem) -> Tensor:
        return torch.tensor(normalise(problem.y) if len(problem.y) else [], dtype=torch.float32, device=self.device)

    def main_loss(self, problem: Problem) -> tuple[nn.Module, Callable[[Tensor], Tensor]] | None:
        if not isinstance(head := self.head, Mlp):
            return None  # a neural process takes the rows as its context
        embeddings, y = self.over_tokens(problem, self.pooled)(problem.x), self._scores(problem)
        return head, lambda rows: head.loss(embeddings[rows], y[rows])  # the batch norm keeps the fit's statistics

    def rater(self, problem: Problem, settings: NumberProposeSettings | None = None) -> Callable[[ArrayLike], Array]:
        beta = settings.tnp_beta if settings else 0.0
        head = self.head if isinstance(self.head, Mlp) else self._in_context(problem, beta)

        def read(tokens: Tokens) -> Tensor:
            return head(self.pooled(tokens))

        outputs = self.over_tokens(problem, read)
        return lambda x: outputs(x).double().cpu().numpy()

    def _in_context(self, problem: Problem, beta: float) -> Callable[[Tensor], Tensor]:
        best = np.argsort(-problem.y, kind="stable")[: self.settings.tnp_context]
        known = self._scores(problem)[best]
        context = [self.over_tokens(problem, self.pooled)(problem.x[best])] if len(best) else []

        def bound(embeddings: Tensor) -> Tensor:
            mean, deviation = self.head(torch.cat([*context, embeddings])[None], known[None])
            return (mean + beta * deviation)[0]

        return bound
