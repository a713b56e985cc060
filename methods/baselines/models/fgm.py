"""FGM's surrogate: a sum of small networks, each over one clique of the variables."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.networks import Mlp
from mbolab.methods.blocks.surrogate import Rater


class AdditiveSurrogate(Rater):
    columns: Tensor  #: the features that each network reads, padded with a column of zeros

    def __init__(self, codec: Codec, cliques: Sequence[Sequence[int]], hidden: Sequence[int]) -> None:
        super().__init__()
        self.codec, self.cliques = codec, cliques
        read = [np.flatnonzero(np.isin(codec.owners, clique)) for clique in cliques]
        width = max(len(features) for features in read)
        padded = [np.pad(features, (0, width - len(features)), constant_values=codec.dim) for features in read]
        self.register_buffer("columns", torch.tensor(np.array(padded)))
        self.networks = Mlp([width, *hidden, 1], "relu", len(cliques))

    def rating(self, features: Tensor) -> Tensor:
        parts = functional.pad(features, (0, 1)).index_select(1, self.columns.flatten())
        outputs = self.networks.outputs(parts.unflatten(1, self.columns.shape).transpose(0, 1))
        return outputs[..., 0].sum(dim=0) / len(self.cliques) ** 0.5
