"""A quicker forward pass through the T5 stacks of `transformers`. It uses their weights and gives their results.

On a CPU, torch spends longer on drawing dropout masks than on attention itself, so the masks come from raw random
bits. Cross-attention projects the few queries in place of the many keys and values.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_LARGE_PRODUCT = 8_000_000  # multiplications, from which oneDNN's set-up pays
_MASKED = -1e9


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """Large products on a CPU go to oneDNN, as a convolution of size 1. On AMD's that is twice as fast as MKL."""
    if not (x.is_cpu and torch.backends.mkldnn.is_available() and x.numel() * len(weight) >= _LARGE_PRODUCT):
        return functional.linear(x, weight)
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    product = functional.conv2d(image, weight[:, :, None, None], dilation=2)  # undilated, torch would not use oneDNN
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def kept(x: Tensor, rate: float) -> Tensor:
    """`x` with a share `rate` of its entries set to 0, and the others as they are."""
    if not rate:
        return x
    if not x.is_cpu:
        return x * (torch.rand(x.shape, device=x.device) >= rate)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(x.numel() // 4 + 1)
    mask = bits.view(np.uint16)[: x.numel()] >= round(rate * 2**16)
    return x * torch.from_numpy(mask.view(np.uint8)).view(x.shape)


def dropout(x: Tensor, rate: float) -> Tensor:
    return kept(x, rate).mul_(1 / (1 - rate)) if rate and x.is_cpu else functional.dropout(x, rate)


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
        if self.attentions is not None or (x.is_cpu and (self.rate or bias.requires_grad)):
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
