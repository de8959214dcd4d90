"""A ResNet's max pooling. Torch's also works out where each maximum was, which only training needs."""

import numpy as np
import torch
from torch import Tensor, nn

from drivegen.datamodules.jit import kernel


class StemPool(nn.Module):
    def __init__(self, _: nn.MaxPool2d) -> None:
        super().__init__()

    @staticmethod
    def can_replace(layer: nn.Module) -> bool:
        return type(layer) is nn.MaxPool2d and (
            (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode) == (3, 2, 1, 1, False)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        count, channels, height, width = inputs.shape
        out = torch.empty(count, (height + 1) // 2, (width + 1) // 2, channels)
        _pool(inputs.permute(0, 2, 3, 1).float().contiguous().numpy(), out.numpy())
        return out.permute(0, 3, 1, 2)


@kernel
def _pool(pictures: np.ndarray, out: np.ndarray) -> None:
    count, height, width, channels = pictures.shape
    for picture in range(count):
        for row in range(out.shape[1]):
            for column in range(out.shape[2]):
                largest = out[picture, row, column]
                largest[:] = -np.inf
                for y in range(max(2 * row - 1, 0), min(2 * row + 2, height)):
                    for x in range(max(2 * column - 1, 0), min(2 * column + 2, width)):
                        pixel = pictures[picture, y, x]
                        for channel in range(channels):
                            largest[channel] = np.maximum(largest[channel], pixel[channel])
