"""3×3 convolution with a quarter of the multiplications: Winograd's F(4×4, 3×3), as in Lavin and Gray (2016).

Each 6×6 tile of the input is transformed, its 36 points are multiplied by the transformed weights, one matrix product
a point, and transformed back into 4×4 outputs. Errors are about 1e-5 of the outputs' size.

Shape letters: B pictures, H and W their size, C channels in, K channels out, T tiles of a block.
"""

from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor, nn

from drivegen.datamodules.jit import kernel
from drivegen.models.cpu.lanes import WIDTH, load, spread, store
from drivegen.models.cpu.product import ROWS, multiply, panels

TILE, STEP = 6, 4
BLOCK = 6 * ROWS  # tiles at a time: more would leave the cache, and fewer would read the weights more often
WEIGHT_TRANSFORM = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


class WinogradConv(nn.Module):
    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        assert layer.bias is not None
        both_ways = torch.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM)
        weights = both_ways @ layer.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)
        self.weights = panels(weights.view(TILE**2, layer.in_channels, layer.out_channels))
        # Every output takes the point (1, 1) once, so the bias goes in there.
        self.bias = np.zeros((TILE**2, layer.out_channels), np.float32)
        self.bias[TILE + 1] = layer.bias.detach().numpy()

    @staticmethod
    def can_replace(layer: nn.Module) -> bool:
        return (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.stride, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
            and (layer.groups, layer.padding_mode) == (1, "zeros")
            and layer.in_channels % WIDTH == layer.out_channels % WIDTH == 0
            and layer.bias is not None
        )

    def forward(self, inputs: Tensor) -> Tensor:
        channels, outputs = self.weights.shape[2], self.bias.shape[1]
        if inputs.shape[1] != channels:
            raise ValueError(f"expected {channels} channels, not {inputs.shape[1]}")
        pictures = inputs.permute(0, 2, 3, 1).float().contiguous()
        out = torch.empty(*pictures.shape[:3], outputs)
        # The spare row keeps the points of a tile from falling on the same lines of the cache.
        points, products = (torch.empty(TILE**2, BLOCK + 1, width) for width in (channels, outputs))
        scratch = torch.empty(TILE**2 * WIDTH)
        _convolve(self.weights, self.bias, *(each.numpy() for each in (pictures, points, products, scratch, out)))
        return out.permute(0, 3, 1, 2)


@kernel
def _convolve(
    weights: np.ndarray,  # [36, panels, C, WIDTH]
    bias: np.ndarray,  # [36, K]
    pictures: np.ndarray,  # [B, H, W, C]
    points: np.ndarray,  # [36, T + 1, C]
    products: np.ndarray,  # [36, T + 1, K]
    scratch: np.ndarray,
    out: np.ndarray,  # [B, H, W, K]
) -> None:
    down, across = -(-pictures.shape[1] // STEP), -(-pictures.shape[2] // STEP)
    tiles, block = len(pictures) * down * across, points.shape[1] - 1
    for first in range(0, tiles, block):
        count = min(block, tiles - first)
        for row in range(count):
            picture, place = divmod(first + row, down * across)
            _transform_input(pictures[picture], place // across * STEP, place % across * STEP, scratch, points, row)
        for point in range(TILE**2):
            multiply(points[point], count, weights[point], bias[point], products[point])
        for row in range(count):
            picture, place = divmod(first + row, down * across)
            _transform_output(products, row, scratch, out[picture], place // across * STEP, place % across * STEP)


@register_jitable
def _transform_input(
    picture: np.ndarray, top: int, left: int, scratch: np.ndarray, points: np.ndarray, row: int
) -> None:
    height, width, channels = picture.shape
    stride = points.shape[1] * channels
    for channel in range(0, channels, WIDTH):
        for i in range(TILE):
            for j in range(TILE):
                y, x = top + i - 1, left + j - 1
                is_inside = 0 <= y < height and 0 <= x < width
                pixel = load(picture, (y * width + x) * channels + channel) if is_inside else spread(0)
                store(scratch, (i * TILE + j) * WIDTH, pixel)
            _forward(scratch, i * TILE * WIDTH, WIDTH, scratch, i * TILE * WIDTH, WIDTH)
        for j in range(TILE):
            _forward(scratch, j * WIDTH, TILE * WIDTH, points, j * stride + row * channels + channel, TILE * stride)


@register_jitable
def _transform_output(
    products: np.ndarray, row: int, scratch: np.ndarray, out: np.ndarray, top: int, left: int
) -> None:
    height, width, channels = out.shape
    stride = products.shape[1] * channels
    for channel in range(0, channels, WIDTH):
        for j in range(TILE):
            _backward(products, j * stride + row * channels + channel, TILE * stride, scratch, j * WIDTH, TILE * WIDTH)
        for i in range(min(STEP, height - top)):
            _backward(scratch, i * TILE * WIDTH, WIDTH, scratch, i * TILE * WIDTH, WIDTH)
            for j in range(min(STEP, width - left)):
                pixel = load(scratch, (i * TILE + j) * WIDTH)
                store(out, ((top + i) * width + left + j) * channels + channel, pixel)


@register_jitable
def _forward(source: np.ndarray, start: int, step: int, out: np.ndarray, first: int, stride: int) -> None:
    """Six pixels in a line into six points."""
    d0, d1, d2, d3, d4, d5 = _six(source, start, step)
    two, four, five = spread(2), spread(4), spread(5)
    store(out, first, four * d0 - five * d2 + d4)
    store(out, first + stride, (d4 - four * d2) + (d3 - four * d1))
    store(out, first + 2 * stride, (d4 - four * d2) - (d3 - four * d1))
    store(out, first + 3 * stride, (d4 - d2) + two * (d3 - d1))
    store(out, first + 4 * stride, (d4 - d2) - two * (d3 - d1))
    store(out, first + 5 * stride, four * d1 - five * d3 + d5)


@register_jitable
def _backward(source: np.ndarray, start: int, step: int, out: np.ndarray, first: int, stride: int) -> None:
    """Six products in a line into four pixels."""
    m0, m1, m2, m3, m4, m5 = _six(source, start, step)
    store(out, first, m0 + (m1 + m2) + (m3 + m4))
    store(out, first + stride, (m1 - m2) + spread(2) * (m3 - m4))
    store(out, first + 2 * stride, (m1 + m2) + spread(4) * (m3 + m4))
    store(out, first + 3 * stride, (m1 - m2) + spread(8) * (m3 - m4) + m5)


@register_jitable
def _six(source: np.ndarray, start: int, step: int) -> tuple[Any, ...]:
    near = load(source, start), load(source, start + step), load(source, start + 2 * step)
    return (*near, load(source, start + 3 * step), load(source, start + 4 * step), load(source, start + 5 * step))
