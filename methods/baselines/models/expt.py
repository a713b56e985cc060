"""ExPT's encoder and head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.distribution import Factorized
from mbolab.methods.blocks.settings import TransformerSettings
from mbolab.methods.blocks.transformer import Transformer, context_mask
from mbolab.methods.blocks.vae import Vae


class InverseModel(nn.Module):
    """A distribution of designs for each wanted score, given labelled designs as context."""

    def __init__(self, codec: Codec, settings: TransformerSettings, latent: int, head: Sequence[int]) -> None:
        super().__init__()
        self.codec, self.transformer = codec, Transformer(settings)
        self.embed_pair, self.embed_score = nn.Linear(codec.dim + 1, settings.width), nn.Linear(1, settings.width)
        self.head = Vae(Factorized(codec, deviation=0.5), latent, head, settings.width)

    def forward(self, x: Tensor, y: Tensor, wanted: Tensor) -> Tensor:
        """The head's condition (batch, m, width), for context x (batch, n, d) and y, and wanted scores (batch, m)."""
        pairs = self.embed_pair(torch.cat([x, y[..., None]], dim=-1))
        tokens = torch.cat([pairs, self.embed_score(wanted[..., None])], dim=1)
        return self.transformer(tokens, context_mask(tokens, x.shape[1]))[:, x.shape[1] :]
