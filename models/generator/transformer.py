"""Our own backbone: a window-attention transformer, between a few convolutions that work on each latent frame.

Shape letters: B scenes, t latent frames, h and w a latent's size, C its channels, D the width.
"""

from typing import NamedTuple, cast

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from drivegen.models.generator.conditions import Context
from drivegen.models.generator.frames import Latents, as_latents, as_pictures
from drivegen.models.generator.shape import PATCH, Shape
from drivegen.models.layers import Attention, Keys, Residual, mlp, waves, zeroed

type Grid = Float[Tensor, "B t rows columns D"]

NOISE_WAVES = 5
# About how far latents lie from what the conditions alone predict.
SPREAD = 0.4


class Prepared(NamedTuple):
    """What stays the same through the steps of sampling."""

    keys: list[Keys | None]  # for each block
    pooled: Float[Tensor, "B D"]
    sketch: Tensor | None


class Transformer(nn.Module):
    def __init__(self, shape: Shape, channels: int, sketch_channels: int) -> None:
        super().__init__()
        width, local, (frames, rows, columns) = shape.width, shape.local_width, shape.latents
        self.noise, self.pooled = mlp(2 * NOISE_WAVES + 1, width), nn.Linear(shape.condition_width, width)
        self.modulation = zeroed(nn.Linear(width, 4 * width))
        self.local_modulation = zeroed(nn.Linear(width, 3 * 2 * local))
        self.sketch = nn.Conv2d(sketch_channels, local, 3, padding=1) if sketch_channels else None
        self.noisy = nn.Conv2d(channels, local, 1)
        self.places = nn.Parameter(torch.zeros(rows, columns, local))
        self.stem, self.down = Residual(local), nn.Conv2d(local, width, PATCH, PATCH)
        self.frame_positions = nn.Parameter(0.2 * torch.randn(frames, 1, 1, width))
        self.positions = nn.Parameter(0.2 * torch.randn(rows // PATCH, columns // PATCH, width))
        self.blocks = nn.ModuleList(Block(shape, is_spatial=number % 2 == 0) for number in range(shape.depth))
        self.up = nn.ConvTranspose2d(width, local, PATCH, PATCH)
        self.head = nn.ModuleList([Residual(local), Residual(local)])
        self.out = zeroed(nn.Conv2d(local, channels, 1))

    def prepare(self, context: Context, sketches: Latents | None) -> Prepared:
        keys = [cast(Block, block).keys_of(context) for block in self.blocks]
        sketch = None if self.sketch is None or sketches is None else self.sketch(as_pictures(sketches))
        return Prepared(keys, self.pooled(context.pooled), sketch)

    def forward(self, noisy: Latents, level: Float[Tensor, " B"], prepared: Prepared) -> Latents:
        """The velocity, which is noise less latents, at `level`: 1 is all noise."""
        summary = functional.silu(self.noise(waves(level[:, None], NOISE_WAVES)) + prepared.pooled)
        first, *later = self.local_modulation(summary).repeat_interleave(noisy.shape[1], dim=0).chunk(3, dim=1)
        local = self.noisy(as_pictures(noisy))
        local = local + self.places.movedim(-1, 0).to(local.dtype)
        local = self.stem(local if prepared.sketch is None else local + prepared.sketch, first)

        grid = as_latents(self.down(local), len(noisy)) + self.positions + self.frame_positions
        modulation = self.modulation(summary)
        for block, keys in zip(self.blocks, prepared.keys, strict=True):
            grid = block(grid, modulation, keys)

        local = local + self.up(as_pictures(functional.layer_norm(grid, grid.shape[-1:])))
        for residual, scale_and_shift in zip(self.head, later, strict=True):
            local = residual(local, scale_and_shift)
        return velocity_about(as_latents(self.out(local), len(noisy)).float(), noisy, level)


class Block(nn.Module):
    """As in W.A.L.T, blocks take turns: one sees a whole frame and the conditions, the next a window through time."""

    def __init__(self, shape: Shape, is_spatial: bool) -> None:
        super().__init__()
        width, self.window = shape.width, shape.window
        self.modulation = nn.Parameter(torch.zeros(4 * width))
        self.attention = Attention(width, shape.heads)
        self.cross = Attention(width, shape.heads, shape.condition_width) if is_spatial else None
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.SiLU(), zeroed(nn.Linear(4 * width, width)))

    def keys_of(self, context: Context) -> Keys | None:
        return None if self.cross is None else self.cross.keys_of(context.tokens, context.valid)

    def forward(self, grid: Grid, modulation: Tensor, keys: Keys | None) -> Grid:
        first, second = (modulation + self.modulation)[:, None, None, None].chunk(2, dim=-1)
        grid = grid + self._attend(_modulated(grid, first))
        if self.cross is not None:
            grid = grid + self.cross(functional.layer_norm(grid, grid.shape[-1:]).flatten(1, 3), keys).view_as(grid)
        return grid + self.mlp(_modulated(grid, second))

    def _attend(self, grid: Grid) -> Grid:
        if self.cross is not None:
            tokens = grid.flatten(2, 3).flatten(0, 1)
            return self.attention(tokens, self.attention.keys_of(tokens)).view_as(grid)
        windows = grid.unflatten(3, (-1, self.window)).unflatten(2, (-1, self.window)).permute(0, 2, 4, 1, 3, 5, 6)
        tokens = windows.flatten(3, 5).flatten(0, 2)
        attended = self.attention(tokens, self.attention.keys_of(tokens)).view(windows.shape)
        return attended.permute(0, 3, 1, 4, 2, 5, 6).reshape(grid.shape)


def velocity_about(guess: Latents, noisy: Latents, level: Tensor) -> Latents:
    """Exact if the latents are normal about `guess`, so the network never has to learn to pass its input through."""
    level = level.view(-1, 1, 1, 1, 1)
    return ((level - (1 - level) * SPREAD**2) * noisy - level * guess) / (((1 - level) * SPREAD) ** 2 + level**2)


def _modulated(grid: Grid, scale_and_shift: Tensor) -> Grid:
    scale, shift = scale_and_shift.chunk(2, dim=-1)
    return torch.addcmul(shift, functional.layer_norm(grid, grid.shape[-1:]), 1 + scale)
