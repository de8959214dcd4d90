"""Redraws a generated frame by the sketches at full size, as a far car or a lamp is smaller than one latent cell.

Shape letters: N frames, H and W their size.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from drivegen.models.layers import Residual, zeroed

type Frames = Float[Tensor, "N 3 H W"]  # from -1 to 1
type Guides = Float[Tensor, "N 9 H W"]  # the road's sketch, the boxes' and the roadside's, likewise


class Refiner(nn.Module):
    """A small U-Net that starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        fine, middle, coarse = width, 2 * width, 3 * width
        self.stem = nn.Conv2d(12, fine, 4, 2, 1)
        self.down = nn.Sequential(nn.SiLU(), nn.Conv2d(fine, middle, 2, 2), Residual(middle))
        self.wide = nn.Sequential(
            nn.Conv2d(middle, coarse, 2, 2),
            Residual(coarse),
            Residual(coarse),
            nn.ConvTranspose2d(coarse, middle, 2, 2),
        )
        self.up = nn.Sequential(Residual(middle), nn.ConvTranspose2d(middle, fine, 2, 2))
        self.head, self.out = Residual(fine), zeroed(nn.Conv2d(fine, 12, 3, padding=1))
        self.to(memory_format=torch.channels_last)

    def forward(self, drafts: Frames, guides: Guides) -> Frames:
        fine = self.stem(torch.cat([drafts, guides], dim=1).contiguous(memory_format=torch.channels_last))
        middle = self.down(fine)
        change = self.out(self.head(fine + self.up(middle + self.wide(middle))))
        return drafts + functional.pixel_shuffle(change, 2) / 2
