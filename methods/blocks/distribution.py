"""A distribution over designs whose variables are independent, given a network's outputs."""

import numpy as np
import torch
from torch import Tensor, nn

from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.networks import BoundedDeviation, gaussian_errors


class Factorized(nn.Module):
    """A categorical for each one-hot variable of `codec`, and a normal for every other feature.

    It reads `size` outputs: a mean or a logit for each feature and then, unless `deviation` is given, a raw log
    deviation for each normal. Outputs may have any leading axes.
    """

    log_deviation: Tensor  #: of each normal, where it is fixed
    uniform: Tensor  #: 1 / C, for each one-hot feature
    gathered: Tensor
    padding: Tensor
    real: Tensor

    def __init__(self, codec: Codec, deviation: float | None = None) -> None:
        super().__init__()
        widths = np.array(codec.widths if codec.one_hot else [], dtype=int)
        self.dim = codec.dim
        self.normals = self.dim - int(widths.sum())
        self.size = self.dim + (0 if deviation else self.normals)
        self.bounded = None if deviation else BoundedDeviation(self.normals)
        # Categories are handled at once, as a table with a row for each variable and -inf in its unused places.
        used = np.arange(widths.max(initial=1)) < widths[:, None]
        self.register_buffer("gathered", torch.tensor(used.cumsum() - 1))
        self.register_buffer("padding", torch.tensor(np.where(used, 0, -np.inf), dtype=torch.float32))
        self.register_buffer("real", torch.tensor(np.flatnonzero(used)))
        self.register_buffer("uniform", torch.tensor(1 / np.repeat(widths, widths), dtype=torch.float32))
        self.register_buffer("log_deviation", torch.full((self.normals,), deviation or 1.0).log())

    def log_prob(self, outputs: Tensor, features: Tensor) -> Tensor:
        """The log density of each design, up to a constant."""
        means, log_deviations, logits = self._split(outputs)
        numbers, chosen = features[..., : self.normals], features[..., self.normals :]
        categories = (chosen * self._flat(logits.log_softmax(dim=-1))).sum(dim=-1)
        return categories - gaussian_errors(means, log_deviations, numbers).sum(dim=-1)

    @torch.no_grad()
    def sample(self, outputs: Tensor, temperature: float = 1.0) -> Tensor:
        """Features. `temperature` multiplies the deviations and divides the logits, so 0 gives the mode."""
        means, log_deviations, logits = self._split(outputs)
        winners = (logits + temperature * _gumbel(logits)).argmax(dim=-1, keepdim=True)
        numbers = means + temperature * log_deviations.exp() * torch.randn_like(means)
        return torch.cat([numbers, self._flat(torch.zeros_like(logits).scatter(-1, winners, 1.0))], dim=-1)

    def relax(self, outputs: Tensor, temperature: Tensor | float) -> Tensor:
        """The means, and Gumbel-softmax draws that a gradient can pass through (Jang, Gu and Poole 2017)."""
        means, _, logits = self._split(outputs)
        noisy = (logits + _gumbel(logits)) / temperature
        return torch.cat([means, self._flat(noisy.softmax(dim=-1))], dim=-1)

    def around(self, features: Tensor, kept: float = 0.99) -> Tensor:
        """Means and logits centred on `features`. Their categories, or shares of them, keep this much probability."""
        shares = torch.lerp(self.uniform, features[..., self.normals :], kept)
        return torch.cat([features[..., : self.normals], shares.log()], dim=-1)

    def _split(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log_deviations = self.bounded(outputs[..., self.dim :]) if self.bounded else self.log_deviation
        return outputs[..., : self.normals], log_deviations, self._table(outputs[..., self.normals : self.dim])

    def _table(self, flat: Tensor) -> Tensor:
        return flat.index_select(-1, self.gathered).view(*flat.shape[:-1], *self.padding.shape) + self.padding

    def _flat(self, table: Tensor) -> Tensor:
        return table.flatten(-2).index_select(-1, self.real)


def _gumbel(like: Tensor) -> Tensor:
    return -torch.rand_like(like).clamp_(min=1e-20).log_().neg_().log_()
