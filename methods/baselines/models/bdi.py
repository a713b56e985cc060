"""BDI's two mappings through the neural tangent kernel."""

from torch import Tensor, nn

from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.gram import gram, relu_ntk, relu_ntk_diagonal
from mbolab.methods.blocks.surrogate import Rater


class TangentRegression(Rater):
    """Kernel regression on `centres`, which are rows with z-scored `labels`. All are in double precision."""

    def __init__(self, codec: Codec, centres: Tensor, labels: Tensor, coefficients: Tensor) -> None:
        super().__init__()
        self.codec = codec
        self.centres, self.labels, self.coefficients = (
            nn.Parameter(values, requires_grad=False) for values in (centres, labels, coefficients)
        )

    def rating(self, features: Tensor) -> Tensor:
        return gram(relu_ntk, features.double(), self.centres) @ self.coefficients

    def losses(self, features: Tensor, target: float, gamma: float) -> tuple[Tensor, Tensor]:
        """For each point: how far the data's regression is from `target` there, and how badly a regression on that
        one point, labelled `target`, predicts the data.
        """
        points = features.double()
        kernel = relu_ntk(points, self.centres)
        recalled = kernel * (target / relu_ntk_diagonal(points).clamp(min=1e-12))[:, None]
        backward = (recalled - self.labels).square() @ (gamma * self.labels).softmax(dim=0)
        return (kernel @ self.coefficients - target).square() / 2, backward / 2
