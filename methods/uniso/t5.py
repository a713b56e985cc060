"""A quicker forward pass through the T5 stacks of `transformers`. It uses their weights and gives their results.

On a CPU, torch spends longer on drawing dropout masks than on attention itself, so the masks come from raw random
bits. Cross-attention projects the few queries in place of the many keys and values.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

_LARGE_PRODUCT = 8_000_000  # multiplications, from which oneDNN's set-up pays
_MASKED = -1e9
_CACHED = 200_000  # attention weights
_LONG = 64  # positions, from which attention is worth taking row by row


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """Large products on a CPU go to oneDNN, as a convolution of size 1. On AMD's that is twice as fast as MKL."""
    if not (x.is_cpu and torch.backends.mkldnn.is_available() and x.numel() * len(weight) >= _LARGE_PRODUCT):
        return functional.linear(x, weight)
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    product = functional.conv2d(image, weight[:, :, None, None], dilation=2)  # undilated, torch would not use oneDNN
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def _keep_mask(shape: torch.Size, rate: float) -> NDArray[np.bool_]:
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(shape.numel() // 4 + 1)
    return (bits.view(np.uint16)[: shape.numel()] >= round(rate * 2**16)).reshape(shape)


def kept(x: Tensor, rate: float) -> Tensor:
    """`x` with a share `rate` of its entries set to 0, and the others as they are."""
    if not rate:
        return x
    if not x.is_cpu:
        return x * (torch.rand(x.shape, device=x.device) >= rate)
    return x * torch.from_numpy(_keep_mask(x.shape, rate).view(np.uint8))


def dropout(x: Tensor, rate: float) -> Tensor:
    return kept(x, rate).mul_(1 / (1 - rate)) if rate and x.is_cpu else functional.dropout(x, rate)


class DroppedAttention(torch.autograd.Function):
    """Attention with dropout on a CPU, in pieces small enough to stay in its cache.

    Queries, keys and values are (n, heads, positions, width), and `bias` is (1, heads, positions, positions). Each row
    attends to its first `lengths` positions. The output is not yet divided by the share that was kept.
    """

    @staticmethod
    def forward(context: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor, lengths: list[int], rate: float) -> Tensor:
        mixed, context.pieces = q.new_zeros(q.shape), []
        for row, length in enumerate(lengths):
            step = max(1, _CACHED // length**2)
            for first in range(0, q.shape[1], step):
                at = np.s_[row, first : first + step, :length]
                square = np.s_[0, first : first + step, :length, :length]
                weights = torch.baddbmm(bias[square], q[at], k[at].mT).softmax(dim=-1)
                mask = _keep_mask(weights.shape, rate)
                mixed[at] = torch.from_numpy(weights.numpy() * mask) @ v[at]
                context.pieces.append((at, square, weights, mask))
        context.save_for_backward(q, k, v, bias, mixed)
        return mixed

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, bias, mixed = context.saved_tensors
        to_q, to_k, to_v, to_bias = (each.new_zeros(each.shape) for each in (q, k, v, bias))
        totals = (slope * mixed).sum(dim=-1, keepdim=True)
        for at, square, weights, mask in context.pieces:
            dropped = torch.from_numpy(weights.numpy() * mask)
            to_scores = (slope[at] @ v[at].mT).mul_(dropped).addcmul_(weights, totals[at], value=-1)
            to_q[at], to_k[at], to_v[at] = to_scores @ k[at], to_scores.mT @ q[at], dropped.mT @ slope[at]
            to_bias[square].add_(to_scores)
        return to_q, to_k, to_v, to_bias, None, None


class Pass:
    """One pass through an encoder, or through a decoder, which may then go on by calling this again.

    `mask` (n, positions) marks the real positions of the encoder's input. A decoder reads the encoder's output from
    `memory`. With `attentions`, each layer's self-attention weights are added to that list.
    """

    def __init__(
        self, stack: Any, mask: Tensor | None, memory: Tensor | None = None, attentions: list[Tensor] | None = None
    ) -> None:
        self.stack, self.memory, self.attentions = stack, memory, attentions
        self.heads, self.rate = stack.config.num_heads, stack.config.dropout_rate * stack.training
        self.padding = None if mask is None else torch.where(mask, 0.0, _MASKED)[:, None]
        self.past: dict[int, Tensor] = {}
        self.done = 0

    def __call__(self, embedded: Tensor) -> Tensor:
        hidden, bias = dropout(embedded, self.rate), self._bias(embedded.shape[1], embedded.device)
        for index, block in enumerate(self.stack.block):
            own, *cross, last = block.layer
            hidden = self._add(hidden, self._attend(index, own.SelfAttention, _norm(own.layer_norm, hidden), bias))
            for layer in cross:
                hidden = self._add(hidden, self._consult(layer.EncDecAttention, _norm(layer.layer_norm, hidden)))
            hidden = self._add(hidden, self._feed(last.DenseReluDense, _norm(last.layer_norm, hidden)))
        self.done += embedded.shape[1]
        return dropout(_norm(self.stack.final_layer_norm, hidden), self.rate)

    def _add(self, hidden: Tensor, change: Tensor) -> Tensor:
        return hidden.add(kept(change, self.rate), alpha=1 / (1 - self.rate))

    def _bias(self, new: int, device: torch.device) -> Tensor:
        total = self.done + new
        bias = self.stack.block[0].layer[0].SelfAttention.compute_bias(total, total, device).contiguous()
        if self.memory is not None:
            return (bias + torch.full((total, total), _MASKED, device=device).triu(1))[:, :, self.done :]
        return bias

    def _attend(self, index: int, layer: Any, x: Tensor, bias: Tensor) -> Tensor:
        projected = linear(x, torch.cat([layer.q.weight, layer.k.weight, layer.v.weight]))
        if self.memory is not None:
            self.past[index] = projected = torch.cat([self.past[index], projected], dim=1) if self.done else projected
        queries, keys, values = projected.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries = queries[:, :, self.done :] if self.done else queries
        padding = self.padding[:, None] if self.padding is not None and self.memory is None else None
        if x.is_cpu and self.rate and self.memory is None and self.attentions is None and x.shape[1] >= _LONG:
            lengths = [x.shape[1]] * len(x) if padding is None else (padding == 0).sum(dim=(1, 2, 3)).tolist()
            mixed = DroppedAttention.apply(queries, keys, values, bias, lengths, self.rate) / (1 - self.rate)
        elif self.attentions is not None or (x.is_cpu and (self.rate or bias.requires_grad)):
            scores = (queries @ keys.mT).add_(bias)
            weights = (scores if padding is None else scores.add_(padding)).softmax(dim=-1)
            if self.attentions is not None:
                self.attentions.append(weights)
            mixed = kept(weights, self.rate) @ values / (1 - self.rate)
        else:
            bias = bias if padding is None else bias + padding
            mixed = functional.scaled_dot_product_attention(queries, keys, values, bias, self.rate, scale=1)
        return linear(mixed.transpose(1, 2).flatten(2), layer.o.weight)

    def _consult(self, layer: Any, x: Tensor) -> Tensor:
        assert self.memory is not None
        keys, values = (each.weight.unflatten(0, (self.heads, -1)) for each in (layer.k, layer.v))
        queries = torch.einsum("nthd,hdw->nthw", linear(x, layer.q.weight).unflatten(2, (self.heads, -1)), keys)
        scores = queries.flatten(1, 2) @ self.memory.mT
        weights = dropout((scores if self.padding is None else scores + self.padding).softmax(dim=-1), self.rate)
        mixed = torch.einsum("nthw,hdw->nthd", (weights @ self.memory).unflatten(1, (-1, self.heads)), values)
        return linear(mixed.flatten(2), layer.o.weight)

    def _feed(self, layer: Any, x: Tensor) -> Tensor:
        if hasattr(layer, "wi"):
            inner = layer.act(linear(x, layer.wi.weight))
        else:
            inner = layer.act(linear(x, layer.wi_0.weight)) * linear(x, layer.wi_1.weight)
        return linear(dropout(inner, self.rate), layer.wo.weight)


def _norm(layer: Any, x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], layer.weight, layer.variance_epsilon)
