"""Quicker ways to compute two standard layers on a CPU. Both agree with torch's own to rounding."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class _Mish(torch.autograd.Function):
    """x tanh(softplus x) with one exponential: for p = sigmoid(x) and n = p (2 - p), that tanh is n / (2 - n)."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        p = x.sigmoid()
        gate = torch.addcmul(p, p, 1 - p)
        gate.div_(2 - gate)
        context.save_for_backward(x, p, gate)
        return x * gate

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        x, p, gate = context.saved_tensors
        slope = torch.ops.aten.tanh_backward(x, gate)  # x (1 - gate²)
        return torch.addcmul(gate, slope, p, out=slope).mul_(gradient)


def mish(x: Tensor) -> Tensor:
    return _Mish.apply(x) if x.is_cpu else functional.mish(x)


class Conv5(nn.Conv1d):
    """A convolution of width 5 that keeps the length.

    Wide layers on a CPU use Winograd's F(4, 5), which takes 8 products for 4 outputs in place of 20. With AVX-512,
    torch's direct convolution is as quick.
    """

    winograd = torch.backends.cpu.get_cpu_capability() != "AVX512"

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, kernel_size=5, padding=2)

    def forward(self, x: Tensor) -> Tensor:
        batch, inputs, length = x.shape
        outputs = self.out_channels
        # Operations for each position: those saved in the products, against those spent on the transforms.
        if not (self.winograd and x.is_cpu and 6 * inputs * outputs > 5 * length * (inputs + outputs)):
            return super().forward(x)
        spread, kernel, collect = _transforms(length, x.dtype)
        signal = (spread @ x.reshape(-1, length).T).view(8, -1, inputs)
        filters = (kernel @ self.weight.view(-1, 5).T).view(8, outputs, inputs)
        products = torch.bmm(signal, filters.mT).view(len(spread), -1)
        assert self.bias is not None
        return (products.T @ collect).view(batch, outputs, length) + self.bias[:, None]


@cache
def _transforms(length: int, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Toom-Cook matrices on the points 0, ±1, ±2, ±1/2 and infinity, laid out for all tiles and the padding."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander([0, 1, -1, 2, -2, 0.5, -0.5], terms, increasing=True), np.eye(terms)[-1]])

    tiles, inverse = -(-length // 4), np.linalg.inv(evaluation(8)).T
    spread, collect = np.zeros((8, tiles, 4 * tiles + 4)), np.zeros((8, tiles, 4 * tiles))
    for tile in range(tiles):
        spread[:, tile, 4 * tile : 4 * tile + 8] = inverse
        collect[:, tile, 4 * tile : 4 * tile + 4] = evaluation(4)
    matrices = spread[..., 2 : 2 + length].reshape(-1, length), evaluation(5), collect[..., :length].reshape(-1, length)
    with torch.inference_mode(False):  # they are cached, and may be used in training next
        return tuple(torch.tensor(matrix, dtype=dtype) for matrix in matrices)
