"""Layers that several models use."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Residual(nn.Module):
    """Two 3x3 convolutions beside a shortcut. It starts as the identity, so it trains without a norm."""

    def __init__(self, width: int, inner: int | None = None) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, inner or width, 3, padding=1)
        self.second = zeroed(nn.Conv2d(inner or width, width, 3, padding=1))

    def forward(self, features: Tensor, scale_and_shift: Tensor | None = None) -> Tensor:
        inner = self.first(features)
        if scale_and_shift is not None:
            scale, shift = scale_and_shift[..., None, None].chunk(2, dim=1)
            inner = torch.addcmul(shift, inner, 1 + scale)
        return features + self.second(functional.silu(inner))


def normed_convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - stride + 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class Keys(NamedTuple):
    """What attention reads from, split into heads."""

    keys: Tensor
    values: Tensor
    mask: Tensor | None


class Attention(nn.Module):
    """Its keys are made apart from its queries, so that they can be kept while the queries change."""

    def __init__(self, width: int, heads: int, key_width: int | None = None) -> None:
        super().__init__()
        self.heads, self.query, self.out = heads, nn.Linear(width, width), zeroed(nn.Linear(width, width))
        self.key_value = nn.Linear(key_width or width, 2 * width)

    def keys_of(self, tokens: Tensor, valid: Tensor | None = None) -> Keys:
        keys, values = self.key_value(tokens).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return Keys(keys, values, None if valid is None else valid[:, None, None])

    def forward(self, tokens: Tensor, keys: Keys) -> Tensor:
        queries = self.query(tokens).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        if queries.is_cpu and queries.requires_grad:
            # On a CPU the fused kernel's backward pass takes twice as long as this.
            logits = queries @ keys.keys.mT / math.sqrt(queries.shape[-1])
            attended = (logits if keys.mask is None else logits.masked_fill(~keys.mask, -math.inf)).softmax(
                -1
            ) @ keys.values
        else:
            attended = functional.scaled_dot_product_attention(queries, *keys)
        return self.out(attended.transpose(1, 2).flatten(2))


def mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))


def waves(values: Tensor, count: int) -> Tensor:
    """Values of about -1 to 1, with their sines and cosines at `count` doubling rates, along the last axis."""
    angles = (values[..., None] * math.pi * 2 ** torch.arange(count, device=values.device)).flatten(-2)
    return torch.cat([values, angles.sin(), angles.cos()], dim=-1)
