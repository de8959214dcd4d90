"""Two convolutional encoders, for the view and the LiDAR histogram, that exchange features after each of four stages.

Shape letters: B scenes, C channels, H and W a feature map's size, T tokens.
"""

import itertools
import math
from typing import Any

import timm
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from drivegen.datamodules.errors import InputError
from drivegen.models.planners.transfuser.shape import Shape, check_heads

type Features = Float[Tensor, "B C H W"]
type Tokens = Float[Tensor, "B T C"]

STAGES = 4
MLP_RATIO = 4
INITIAL_DEVIATION = 0.02


class Backbone(nn.Module):
    def __init__(self, shape: Shape, latent: bool) -> None:
        super().__init__()
        self.view_encoder, self.lidar_encoder = make_encoder(shape, 3), make_encoder(shape, 1)
        self.latent = nn.Parameter(torch.randn(1, 1, shape.lidar_pixels, shape.lidar_pixels)) if latent else None
        self.stages = _stages(self.view_encoder)
        widths = self.view_encoder.feature_info.channels()[-STAGES:]
        self.fusions = nn.ModuleList(Fusion(width, shape) for width in widths)
        self.width = widths[-1]

    def forward(self, view: Features, lidar: Features | None) -> tuple[Features, Features]:
        # The latent is the same for every scene, so it stays a batch of one until the first fusion.
        lidar = lidar if self.latent is None else self.latent
        assert lidar is not None
        for layers, fusion in zip(self.stages, self.fusions, strict=True):
            for name in layers:
                view, lidar = self.view_encoder[name](view), self.lidar_encoder[name](lidar)
            view, lidar = fusion(view, lidar)
        return view, lidar


class Fusion(nn.Module):
    """Self-attention over both maps, each pooled to a coarse grid, whose result is added back to them."""

    def __init__(self, width: int, shape: Shape) -> None:
        super().__init__()
        self.grids = shape.view_grid, shape.lidar_grid
        self.counts = [math.prod(grid) for grid in self.grids]
        self.lidar_in, self.lidar_out = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        self.positions = nn.Parameter(torch.zeros(1, sum(self.counts), width))
        self.dropout = nn.Dropout(shape.fusion_dropout)
        self.blocks = nn.Sequential(*(Block(width, shape) for _ in range(shape.fusion_layers)))
        self.norm = nn.LayerNorm(width)

    def forward(self, view: Features, lidar: Features) -> tuple[Features, Features]:
        view_tokens = to_tokens(pooled(view, self.grids[0]))
        lidar_tokens = to_tokens(self.lidar_in(pooled(lidar, self.grids[1]))).expand(len(view), -1, -1)
        tokens = self.dropout(torch.cat([view_tokens, lidar_tokens], dim=1) + self.positions)
        for_view, for_lidar = map(_to_map, self.norm(self.blocks(tokens)).split(self.counts, dim=1), self.grids)
        return view + resized(for_view, view.shape[2:]), lidar + resized(self.lidar_out(for_lidar), lidar.shape[2:])


class Block(nn.Module):
    """A pre-norm transformer layer."""

    def __init__(self, width: int, shape: Shape) -> None:
        super().__init__()
        check_heads("fusion_heads", shape.fusion_heads, width)
        self.heads = shape.fusion_heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query_key_value, self.attention_out = _linear(width, 3 * width), _linear(width, width)
        self.mlp = nn.Sequential(
            _linear(width, MLP_RATIO * width), nn.ReLU(inplace=True), _linear(MLP_RATIO * width, width)
        )
        self.dropout = nn.Dropout(shape.fusion_dropout)

    def forward(self, tokens: Tokens) -> Tokens:
        projected = self.query_key_value(self.attention_norm(tokens)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, dropout_p=self.dropout.p * self.training)
        tokens = tokens + self.dropout(self.attention_out(attended.transpose(1, 2).flatten(2)))
        return tokens + self.dropout(self.mlp(self.mlp_norm(tokens)))


def make_encoder(shape: Shape, channels: int, pretrained: bool = False) -> Any:
    # timm would also take a hub's address here, which a checkpoint must not be able to name.
    if not timm.is_model(shape.backbone):
        raise InputError(f"model.shape.backbone is {shape.backbone!r}. Give the name of a timm model, like resnet34.")
    narrow: dict[str, Any] = {}
    if widths := shape.backbone_channels:
        if len(widths) != STAGES or not timm.models.is_model_in_modules(shape.backbone, ["resnet"]):
            raise InputError("model.shape.backbone_channels narrows a ResNet. Give null, or four widths and a ResNet.")
        narrow = {"channels": tuple(widths), "stem_width": widths[0] // 2}
    encoder = timm.create_model(shape.backbone, pretrained, in_chans=channels, features_only=True, **narrow)
    if len(getattr(encoder, "return_layers", ())) < STAGES or getattr(encoder, "output_fmt", None) != "NCHW":
        raise InputError(
            f"model.shape.backbone is {shape.backbone!r}. Give a convolutional model of four stages, like resnet34."
        )
    return encoder


def to_tokens(features: Features) -> Tokens:
    return features.flatten(2).transpose(1, 2)


def pooled(features: Features, size: tuple[int, int]) -> Features:
    return features if features.shape[2:] == size else functional.adaptive_avg_pool2d(features, size)


def resized(features: Features, size: tuple[int, ...]) -> Features:
    return features if features.shape[2:] == size else functional.interpolate(features, size, mode="bilinear")


def _to_map(tokens: Tokens, grid: tuple[int, int]) -> Features:
    return tokens.contiguous().unflatten(1, grid).permute(0, 3, 1, 2)


def _stages(encoder: Any) -> list[list[str]]:
    """The names of each stage's layers. The stem goes with the first."""
    names = list(encoder.keys())
    ends = [names.index(name) + 1 for name in encoder.return_layers][-STAGES:]
    return [names[start:end] for start, end in itertools.pairwise([0, *ends])]


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=INITIAL_DEVIATION)
    nn.init.zeros_(layer.bias)
    return layer
