"""Matrix products on weights that were laid out beforehand. On AMD's processors, torch's run at half this speed."""

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor, nn

from drivegen.datamodules.jit import kernel
from drivegen.models.cpu.lanes import WIDTH, load, prefetch, spread, store

ROWS = 6  # that are multiplied at once
LINE = 16  # floats in a line of the cache


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weights, self.bias = panels(layer.weight.T), layer.bias.detach().numpy()

    @staticmethod
    def can_replace(layer: nn.Module) -> bool:
        return type(layer) is nn.Linear and layer.bias is not None and layer.out_features % WIDTH == 0

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, self.weights.shape[1]).contiguous()
        out = torch.empty(len(rows), len(self.bias))
        _linear(rows.float().numpy(), self.weights, self.bias, out.numpy())
        return out.view(*inputs.shape[:-1], -1)


def panels(weights: Tensor) -> np.ndarray:
    """[..., inputs, outputs] as [..., panels, inputs, WIDTH], so that a product reads straight through it."""
    return weights.detach().unflatten(-1, (-1, WIDTH)).transpose(-2, -3).float().contiguous().numpy()


@register_jitable
def multiply(left: np.ndarray, count: int, right: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """The first `count` rows of `out` become those of `left`, times the panels `right`, plus `bias`."""
    depth, columns, last = right.shape[1], out.shape[1], count - 1
    for panel in range(len(right)):
        column = panel * WIDTH
        for r0 in range(0, count, ROWS):
            # At the end, the last row is worked out several times over.
            r1, r2, r3, r4, r5 = (
                min(r0 + 1, last),
                min(r0 + 2, last),
                min(r0 + 3, last),
                min(r0 + 4, last),
                min(r0 + 5, last),
            )
            x0, x1, x2, x3, x4, x5 = left[r0], left[r1], left[r2], left[r3], left[r4], left[r5]
            s0 = s1 = s2 = s3 = s4 = s5 = load(bias, column)
            # The next panel arrives from memory while this one is in use, a part with each group of rows.
            ahead = (panel + 1) * depth * WIDTH + min(r0 // ROWS * LINE, WIDTH - LINE) * depth
            for k in range(depth):
                prefetch(right, ahead + k * LINE)
                weights = load(right, (panel * depth + k) * WIDTH)
                s0, s1, s2 = s0 + spread(x0[k]) * weights, s1 + spread(x1[k]) * weights, s2 + spread(x2[k]) * weights
                s3, s4, s5 = s3 + spread(x3[k]) * weights, s4 + spread(x4[k]) * weights, s5 + spread(x5[k]) * weights
            store(out, r0 * columns + column, s0)
            store(out, r1 * columns + column, s1)
            store(out, r2 * columns + column, s2)
            store(out, r3 * columns + column, s3)
            store(out, r4 * columns + column, s4)
            store(out, r5 * columns + column, s5)


@kernel
def _linear(rows: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    # Few enough rows at a time that they stay in the cache while the weights go by.
    for first in range(0, len(rows), 16 * ROWS):
        multiply(rows[first:], min(16 * ROWS, len(rows) - first), weights, bias, out[first:])
