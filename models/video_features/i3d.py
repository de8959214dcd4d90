"""Carreira and Zisserman's I3D, whose Kinetics-400 logits are the standard features of FVD.

Its parts are named as in the published weights, i3d_pretrained_400.pt.
"""

from collections import OrderedDict

import torch
from timm.layers import get_same_padding
from torch import Tensor, nn
from torch.nn import functional

SIDE, CLASSES = 224, 400
# Each block's channels: the 1x1 branch, two branches as (reduced, out), and the pooled branch.
STAGES = {
    3: {"b": (64, 96, 128, 16, 32, 32), "c": (128, 128, 192, 32, 96, 64)},
    4: {
        "b": (192, 96, 208, 16, 48, 64),
        "c": (160, 112, 224, 24, 64, 64),
        "d": (128, 128, 256, 24, 64, 64),
        "e": (112, 144, 288, 32, 64, 64),
        "f": (256, 160, 320, 32, 128, 128),
    },
    5: {"b": (256, 160, 320, 32, 128, 128), "c": (384, 192, 384, 48, 128, 128)},
}
# The window and the stride of the pooling before each stage.
POOLS = {3: ((1, 3, 3), (1, 2, 2)), 4: ((3, 3, 3), (2, 2, 2)), 5: ((2, 2, 2), (2, 2, 2))}


def i3d() -> nn.Sequential:
    """From [clips, 3, frames, 224, 224], between -1 and 1, to [clips, 400, steps, 1, 1]."""
    parts: OrderedDict[str, nn.Module] = OrderedDict(Conv3d_1a_7x7=_convolution(3, 64, 7, stride=2))
    parts.update(pool_2=_pool(*POOLS[3]), Conv3d_2b_1x1=_convolution(64, 64, 1), Conv3d_2c_3x3=_convolution(64, 192, 3))
    width = 192
    for stage, blocks in STAGES.items():
        parts[f"pool_{stage}"] = _pool(*POOLS[stage])
        for letter, channels in blocks.items():
            parts[f"Mixed_{stage}{letter}"] = block = _Mixed(width, *channels)
            width = block.width
    logits = nn.Sequential(OrderedDict(conv3d=nn.Conv3d(width, CLASSES, 1)))
    parts.update(mean=nn.AvgPool3d((2, 7, 7), stride=1), logits=logits)
    return nn.Sequential(parts)


class _Mixed(nn.Module):
    def __init__(
        self, inputs: int, plain: int, to_first: int, first: int, to_second: int, second: int, pooled: int
    ) -> None:
        super().__init__()
        self.width, self.b0 = plain + first + second + pooled, _convolution(inputs, plain, 1)
        self.b1a, self.b1b = _convolution(inputs, to_first, 1), _convolution(to_first, first, 3)
        self.b2a, self.b2b = _convolution(inputs, to_second, 1), _convolution(to_second, second, 3)
        self.b3a, self.b3b = _pool((3, 3, 3), (1, 1, 1)), _convolution(inputs, pooled, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        pairs = (self.b1a, self.b1b), (self.b2a, self.b2b), (self.b3a, self.b3b)
        return torch.cat([self.b0(inputs), *(second(first(inputs)) for first, second in pairs)], dim=1)


class _SamePadding(nn.Module):
    """TensorFlow's, which gives the odd pixel to the end."""

    def __init__(self, window: tuple[int, ...], stride: tuple[int, ...]) -> None:
        super().__init__()
        self.window, self.stride = window, stride

    def forward(self, inputs: Tensor) -> Tensor:
        totals = [get_same_padding(*axis, 1) for axis in zip(inputs.shape[2:], self.window, self.stride, strict=True)]
        return functional.pad(inputs, [side for total in reversed(totals) for side in (total // 2, total - total // 2)])


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    padding, layer = _SamePadding((size,) * 3, (stride,) * 3), nn.Conv3d(inputs, outputs, size, stride, bias=False)
    return nn.Sequential(OrderedDict(padding=padding, conv3d=layer, bn=nn.BatchNorm3d(outputs), relu=nn.ReLU(True)))


def _pool(window: tuple[int, ...], stride: tuple[int, ...]) -> nn.Sequential:
    return nn.Sequential(_SamePadding(window, stride), nn.MaxPool3d(window, stride))
