"""IOM's surrogate, whose representation is kept apart from its head."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.networks import Mlp
from mbolab.methods.blocks.surrogate import Rater


class InvariantModel(Rater):
    """h(φ(x) / ‖φ(x)‖), with the particles that climbed it while it was trained."""

    particles: Tensor
    moving: Tensor  #: 1 once they may climb, and 0 before

    def __init__(self, codec: Codec, hidden: Sequence[int], size: int, particles: Tensor) -> None:
        super().__init__()
        self.codec = codec
        self.encoder, self.head = Mlp([codec.dim, *hidden, size], "relu"), Mlp([size, *hidden, 1], "relu")
        self.register_buffer("particles", particles)
        self.register_buffer("moving", particles.new_ones(()))

    def represent(self, features: Tensor) -> Tensor:
        return functional.normalize(self.encoder(features), dim=-1)

    def rating(self, features: Tensor) -> Tensor:
        return self.head(self.represent(features))[:, 0]
