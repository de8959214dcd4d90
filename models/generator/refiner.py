"""Sharpens decoded frames by the sketches at full size: a far car or a lamp is smaller than one latent cell.

Shape letters are those of `frames.py`, and N frames.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from drivegen.datamodules.rendering.sketch import BACKDROP
from drivegen.models.layers import Residual, zeroed

# The decoded frame, the road's sketch and the boxes', from -1 to 1; in an example, then the real frame.
type Drafts = Float[Tensor, "N 9 H W"]
type Examples = Float[Tensor, "N 12 H W"]

BLANK = BACKDROP / 127.5 - 1
BOX_WEIGHT, SQUARED_WEIGHT = 6.0, 3.0


class Refiner(nn.Module):
    """A small U-Net that starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        fine, middle, coarse = width, 2 * width, 3 * width
        self.stem = nn.Conv2d(9, fine, 4, 2, 1)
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

    def forward(self, drafts: Drafts) -> Float[Tensor, "N 3 H W"]:
        fine = self.stem(drafts.contiguous(memory_format=torch.channels_last))
        middle = self.down(fine)
        change = self.out(self.head(fine + self.up(middle + self.wide(middle))))
        return drafts[:, :3] + functional.pixel_shuffle(change, 2) / 2

    def losses(self, examples: Examples) -> dict[str, Tensor]:
        if self.training:
            # Half of the rows, mostly those around the horizon, where the traffic is.
            rows = examples.shape[2] // 2
            first = int((rows * (0.5 + 0.3 * torch.randn(()))).clamp(0, rows))
            examples = examples[:, :, first : first + rows]
        drafts, real = examples.split([9, 3], dim=1)
        in_box = ((drafts[:, 6:] - BLANK).abs().amax(dim=1, keepdim=True) > 0.02).float()
        weights, errors = 1 + (BOX_WEIGHT - 1) * functional.max_pool2d(in_box, 3, 1, 1), self(drafts).float() - real
        return {
            "absolute": (weights * errors.abs()).mean(),
            "squared": SQUARED_WEIGHT * (weights * errors.square()).mean(),
        }
