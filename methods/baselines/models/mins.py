"""The conditional generator and critic of model inversion networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.distribution import Factorized


class Conditioned(nn.Module):
    """An MLP with layer normalization. Every layer also reads a linear embedding of the score."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, embedding: int) -> None:
        super().__init__()
        self.embed, sizes = nn.Linear(1, embedding), [inputs, *hidden]
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(size + embedding, width), nn.LayerNorm(width), nn.LeakyReLU(0.2))
            for size, width in zip(sizes, hidden, strict=False)
        )
        self.layers.append(nn.Linear(sizes[-1] + embedding, outputs))

    def forward(self, hidden: Tensor, y: Tensor) -> Tensor:
        embedded = self.embed(y[:, None])
        for layer in self.layers:
            hidden = layer(torch.cat([hidden, embedded], dim=1))
        return hidden


class Generator(nn.Module):
    temperature: Tensor  #: of the Gumbel-softmax on its categories

    def __init__(self, codec: Codec, latent: int, hidden: Sequence[int], embedding: int) -> None:
        super().__init__()
        self.codec, self.latent, self.output = codec, latent, Factorized(codec, deviation=1)
        self.network = Conditioned(latent, hidden, codec.dim, embedding)
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, y: Tensor) -> Tensor:
        """A design for each z-score. The largest of a category's relaxed features is an exact draw of it."""
        z = torch.randn(len(y), self.latent, device=y.device)
        return self.output.relax(self.network(z, y), self.temperature)

    def disguise(self, rows: Tensor) -> Tensor:
        """Real rows with their categories relaxed too, or the critic would know them by their exact ones."""
        return self.output.relax(self.output.around(rows), self.temperature)
