"""BONET's causal transformer over regret budgets and designs."""

import torch
from torch import Tensor, nn

from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.distribution import Factorized
from mbolab.methods.blocks.settings import TransformerSettings
from mbolab.methods.blocks.transformer import Transformer, causal_mask


class RegretTransformer(nn.Module):
    def __init__(self, codec: Codec, settings: TransformerSettings, horizon: int, window: int) -> None:
        super().__init__()
        self.codec, self.horizon, self.window = codec, horizon, min(window, horizon)
        self.embed_budget, self.embed_design = nn.Linear(1, settings.width), nn.Linear(codec.dim, settings.width)
        self.times = nn.Parameter(0.02 * torch.randn(horizon, settings.width))
        self.transformer, self.head = Transformer(settings), nn.Linear(settings.width, codec.dim)
        self.output = Factorized(codec, deviation=1)

    def forward(self, budgets: Tensor, designs: Tensor, times: Tensor) -> Tensor:
        """For budgets and times (batch, t), each design's prediction from its own budget and all that came before."""
        pairs = torch.stack([self.embed_budget(budgets[..., None]), self.embed_design(designs)], dim=2)
        when = self.times.index_select(0, times.flatten()).view(*times.shape, 1, -1)
        tokens = (pairs + when).flatten(1, 2)
        return self.head(self.transformer(tokens, causal_mask(tokens))[:, ::2])

    def roll_out(self, budgets: Tensor, prefix: Tensor, temperature: float) -> Tensor:
        """The designs that follow `prefix` (batch, p, d), for as long as there are `budgets` (batch, t)."""
        (batch, length), start = budgets.shape, prefix.shape[1]
        designs = nn.functional.pad(prefix, (0, 0, 0, length - start))
        times = torch.arange(length, device=prefix.device).expand(batch, -1)
        for t in range(start, length):
            seen = slice(max(0, t + 1 - self.window), t + 1)
            outputs = self(budgets[:, seen], designs[:, seen], times[:, seen])
            designs[:, t] = self.output.sample(outputs[:, -1], temperature)
        return designs[:, start:]
