"""A pre-norm transformer with no positions of its own. The caller's mask says what each token may read."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mbolab.methods.blocks.settings import TransformerSettings


class _Layer(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width, inner, self.heads = settings.width, settings.feed_forward, settings.heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix, self.dropout = nn.Linear(width, width), nn.Dropout(settings.dropout)
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width))

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self.project(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        key, value = key[:, :, : mask.shape[1]], value[:, :, : mask.shape[1]]
        read = functional.scaled_dot_product_attention(query, key, value, mask, self.dropout.p * self.training)
        tokens = tokens + self.dropout(self.mix(read.transpose(1, 2).flatten(2)))
        return tokens + self.dropout(self.feed(tokens))


class Transformer(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """For tokens (batch, n, width). Token i reads token j if `mask[i, j]`; tokens past its columns are not read."""
        for layer in self.layers:
            tokens = layer(tokens, mask)
        return self.norm(tokens)


def causal_mask(tokens: Tensor) -> Tensor:
    """Each token reads itself and those before it."""
    return context_mask(tokens, tokens.shape[1]).tril()


def context_mask(tokens: Tensor, context: int) -> Tensor:
    """Each token reads the first `context` tokens."""
    return torch.ones(tokens.shape[1], context, dtype=torch.bool, device=tokens.device)
