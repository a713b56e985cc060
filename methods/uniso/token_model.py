"""UniSO-T: a T5 encoder-decoder that spells a design's score in P10 tokens."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional
from transformers.models.t5.modeling_t5 import T5Stack

from mbolab.bench import Array, Context, Problem
from mbolab.methods.blocks.training import Phase
from mbolab.methods.uniso import p10
from mbolab.methods.uniso.encoder import Encoded, Encoder, in_order, pooled, t5_config
from mbolab.methods.uniso.losses import Regularisers
from mbolab.methods.uniso.model import UnisoModel
from mbolab.methods.uniso.pool import Pool
from mbolab.methods.uniso.scores import rank_grades
from mbolab.methods.uniso.settings import TokenFitSettings, TokenProposeSettings
from mbolab.methods.uniso.t5 import Pass
from mbolab.methods.uniso.tokens import Tokenizer, Tokens
from mbolab.methods.uniso.training import adamw_phase


def sample(logits: Tensor, settings: TokenProposeSettings) -> Tensor:
    """One token for each row, by top-k and then nucleus sampling."""
    top, tokens = (logits / settings.temperature).topk(min(settings.top_k, logits.shape[1]))
    chances = top.softmax(dim=1)
    chances = chances * (chances.cumsum(dim=1) - chances < settings.top_p)
    return tokens.gather(1, torch.multinomial(chances, 1))


class TokenModel(UnisoModel):
    settings: TokenFitSettings

    def __init__(self, settings: TokenFitSettings, tokenizer: Tokenizer, encoder: Encoder) -> None:
        super().__init__(settings, tokenizer, encoder)
        size = len(p10.VOCABULARY)
        self.decoder: Any = T5Stack(t5_config(settings, size, settings.decoder_layers, is_decoder=True))
        self.output = nn.Linear(settings.width, size, bias=False)

    def targets(self, y: Array) -> Tensor:
        digits = self.settings.digits
        values = rank_grades(y, digits) if self.settings.target == "rank" else y
        return torch.as_tensor(p10.encode(values, digits), device=self.device)

    def _logits(self, decoding: Pass, tokens: Tensor) -> Tensor:
        return self.output(decoding(self.decoder.embed_tokens(tokens)))

    def _decoding(self, group: Encoded) -> Pass:
        return Pass(self.decoder, group.mask, group.states)

    def cross_entropy(self, groups: Sequence[Encoded], targets: Tensor) -> Tensor:
        given = functional.pad(targets[:, :-1], (1, 0), value=p10.START)
        logits = in_order(groups, [self._logits(self._decoding(group), given[group.rows]) for group in groups])
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def phases(self, problems: Sequence[Problem], pool: Pool, context: Context) -> list[Phase]:
        settings, targets = self.settings, torch.cat([self.targets(problem.y) for problem in problems])
        added = Regularisers(settings, self.encoder.width, self.seen).to(context.device)

        def loss() -> Tensor:
            rows = pool.draw(settings.batch_size)[:, 0]
            tokens, counts = pool.read(rows)
            groups = self.encoder(tokens)
            return added(pooled(groups), pool.y[rows], counts, self.cross_entropy(groups, targets[rows]))

        trained = nn.ModuleList([self, added])
        return [adamw_phase("token", trained, loss, settings, pool.size, replay=False, watch=added.latest)]

    def main_loss(self, problem: Problem) -> tuple[nn.Module, Callable[[Tensor], Tensor]]:
        read, targets = self.tokenizer.reader(self.subject(problem), problem.space, problem.x), self.targets(problem.y)
        return self.train(), lambda rows: self.cross_entropy(self.encoder(read(rows.numpy())), targets[rows])

    def rater(self, problem: Problem, settings: TokenProposeSettings | None = None) -> Callable[[ArrayLike], Array]:
        greedy = {"decoding": "mean" if self.settings.target == "rank" else "sample", "top_k": 1}
        chosen = settings or TokenProposeSettings.parse(greedy)

        def read(tokens: Tokens) -> Tensor:
            groups = self.encoder(tokens)
            mean = chosen.decoding == "mean"
            return in_order(groups, [self._first_digit(g) if mean else self._spell(g, chosen) for g in groups])

        def rate(x: ArrayLike) -> Array:
            values = outputs(x).cpu().numpy()
            return values.astype(np.float64) if chosen.decoding == "mean" else p10.decode(values)

        outputs = self.over_tokens(problem, read)
        return rate

    def _first_digit(self, group: Encoded) -> Tensor:
        """Its expectation. A rank's sign is always plus."""
        given = torch.tensor([p10.START, p10.PLUS], device=self.device).expand(len(group.rows), -1)
        chances = self._logits(self._decoding(group), given)[:, 1, p10.ZERO + 1 : p10.ZERO + 10].softmax(dim=1)
        return chances @ torch.arange(1.0, 10.0, device=self.device)

    def _spell(self, group: Encoded, settings: TokenProposeSettings) -> Tensor:
        """The tokens of one number for each row. Tokens that would not parse are never drawn."""
        decoding, tokens = self._decoding(group), [torch.full((len(group.rows), 1), p10.START, device=self.device)]
        for allowed in torch.as_tensor(p10.grammar(self.settings.digits), device=self.device):
            tokens.append(sample(self._logits(decoding, tokens[-1])[:, 0].masked_fill(~allowed, -torch.inf), settings))
        return torch.cat(tokens[1:], dim=1)
