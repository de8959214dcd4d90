"""Layers that several models use."""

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


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
