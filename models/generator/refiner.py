"""Redraws a generated frame by the sketches at full size, as a far car or a lamp is smaller than one latent cell.

Shape letters: N frames, H and W their size.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from drivegen.datamodules.rendering.sketch import BACKDROP
from drivegen.models.layers import normed_convolution, zeroed

type Frames = Float[Tensor, "N 3 H W"]  # from -1 to 1
type Guides = Float[Tensor, "N 9 H W"]  # the road's sketch, the boxes' and the roadside's, likewise
type Shares = Float[Tensor, "N 1 H W"]

CELL, PAINT_CELLS = 4, 3


class Refiner(nn.Module):
    """A small U-Net. It starts from the draft with each box filled in its mean colour, which saves undoing the blur."""

    def __init__(self, width: int) -> None:
        super().__init__()
        fine, middle, coarse = width, 2 * width, 3 * width
        self.stem = nn.Sequential(normed_convolution(13, middle, 4, 2), normed_convolution(middle, fine, 1))
        self.down = nn.Sequential(normed_convolution(fine, middle, 2, 2), _Residual(middle))
        self.wide = nn.Sequential(
            normed_convolution(middle, coarse, 2, 2),
            _Residual(coarse),
            _Residual(coarse),
            nn.ConvTranspose2d(coarse, middle, 2, 2),
        )
        self.up = nn.Sequential(_Residual(middle), nn.ConvTranspose2d(middle, fine, 2, 2))
        self.head = nn.Sequential(normed_convolution(fine, middle, 3), normed_convolution(middle, middle, 1))
        self.out = zeroed(nn.Conv2d(middle, 2 * 3 * 4, 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, drafts: Frames, guides: Guides) -> Frames:
        cover = (3 * (guides[:, 3:6] - (BACKDROP / 127.5 - 1)).abs().amax(dim=1, keepdim=True)).clamp(max=1)
        drafts = drafts.float().lerp(mean_within(cover, drafts, PAINT_CELLS), cover)
        fine = self.stem(torch.cat([drafts, guides, cover], dim=1).contiguous(memory_format=torch.channels_last))
        middle = self.down(fine)
        change = self.out(self.head(fine + self.up(middle + self.wide(middle))))
        gain, paint = functional.pixel_shuffle(change / 4, 2).chunk(2, dim=1)
        return drafts + gain * (drafts + 1) + paint


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = normed_convolution(width, width, 3), zeroed(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features))


def mean_within(region: Shares, values: Frames, cells: int, more_pixels: float = 1e-3) -> Frames:
    """Of `values` over the region's pixels within a square of `cells`, and as many `more_pixels` of value 0."""
    totals = functional.avg_pool2d(torch.cat([values * region, region], dim=1), CELL, divisor_override=1)
    spread = functional.interpolate(sums_within(totals, cells).float(), scale_factor=CELL, mode="bilinear")
    return spread[:, :3] / (spread[:, 3:] + more_pixels)


def sums_within(values: Tensor, side: int) -> Tensor:
    ones = values.new_ones(values.shape[1], 1, side, side)
    return functional.conv2d(values, ones, padding="same", groups=len(ones))
