"""TransFuser's network: fused features, a decoder with a query for the plan and one an agent, and three heads.

Shape letters: B scenes, H and W a picture's size, A agents, P poses.
"""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from drivegen.models.planners.transfuser.backbone import MLP_RATIO, Backbone, Features, pooled, resized, to_tokens
from drivegen.models.planners.transfuser.shape import Shape

BEV_CLASSES = 7


class Detections(NamedTuple):
    boxes: Float[Tensor, "B A 5"]  # x, y, heading, length, width
    logits: Float[Tensor, "B A"]


class Outputs(NamedTuple):
    plans: Float[Tensor, "B P 3"]
    memory: Float[Tensor, "B tokens width"]  # what the decoder reads
    detections: Detections | None = None
    bev: Float[Tensor, "B 7 ahead across"] | None = None


class Network(nn.Module):
    def __init__(self, shape: Shape, latent: bool, status: int, poses: int, detects: bool, segments: bool) -> None:
        super().__init__()
        self.shape, width = shape, shape.decoder_width
        self.backbone = Backbone(shape, latent)
        self.lidar_memory = nn.Conv2d(self.backbone.width, width, 1)
        self.view_memory = nn.Conv2d(self.backbone.width, width, 1) if shape.decoder_reads_view else None
        self.status_memory = nn.Linear(status, width)
        remembered = math.prod(shape.lidar_grid) + 1 + shape.decoder_reads_view * math.prod(shape.view_grid)
        self.positions = nn.Parameter(torch.randn(remembered, width))
        self.queries = nn.Parameter(torch.randn(1 + shape.agents, width))
        layer = nn.TransformerDecoderLayer(width, shape.decoder_heads, MLP_RATIO * width, dropout=0, batch_first=True)
        self.decoder = nn.TransformerDecoder(layer, shape.decoder_layers)
        self.plan_head = _mlp(width, poses * 3)
        self.detector = Detector(shape) if detects else None
        self.segmenter = Segmenter(self.backbone.width, shape) if segments else None

    def forward(
        self,
        view: Float[Tensor, "B 3 H W"],
        lidar: Float[Tensor, "B 1 H W"] | None,
        status: Float[Tensor, "B status"],
        plans_only: bool = False,
    ) -> Outputs:
        view, ground = self.backbone(view, lidar)
        memory = [
            to_tokens(self.lidar_memory(pooled(ground, self.shape.lidar_grid))),
            self.status_memory(status)[:, None],
        ]
        if self.view_memory is not None:
            memory.append(to_tokens(self.view_memory(pooled(view, self.shape.view_grid))))
        tokens = torch.cat(memory, dim=1) + self.positions
        answers = self.decoder(self.queries.expand(len(status), -1, -1), tokens)
        # In bfloat16, poses beyond 32 m would come in steps of 0.25 m.
        with torch.autocast(answers.device.type, enabled=False):
            poses = self.plan_head(answers[:, 0].to(self.queries.dtype)).float().unflatten(-1, (-1, 3))
        plans = torch.cat([poses[..., :2] * self.shape.plan_unit_m, poses[..., 2:].tanh() * math.pi], dim=-1)
        if plans_only:
            return Outputs(plans, tokens)
        return Outputs(
            plans,
            tokens,
            None if self.detector is None else self.detector(answers[:, 1:]),
            None if self.segmenter is None else self.segmenter(ground),
        )


class Detector(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.range_m = shape.lidar_range_m
        self.box, self.presence = _mlp(shape.decoder_width, 5), nn.Linear(shape.decoder_width, 1)

    def forward(self, answers: Float[Tensor, "B A width"]) -> Detections:
        centre, heading, size = self.box(answers).float().split([2, 1, 2], dim=-1)
        boxes = torch.cat([centre.tanh() * self.range_m, heading.tanh() * math.pi, size], dim=-1)
        return Detections(boxes, self.presence(answers).float().squeeze(-1))


class Segmenter(nn.Module):
    """Classes of the ground ahead. As in the official model, the whole square of features is squeezed onto it."""

    def __init__(self, width: int, shape: Shape) -> None:
        super().__init__()
        self.shape, channels = shape, shape.bev_channels
        self.narrow = nn.Conv2d(width, channels, 1)
        self.coarse, self.fine, self.last = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(3))
        self.classes = nn.Conv2d(channels, BEV_CLASSES, 1)

    def forward(self, ground: Features) -> Float[Tensor, "B 7 ahead across"]:
        features = self.narrow(ground).relu()
        features = self.coarse(resized(features, (2 * ground.shape[2], 2 * ground.shape[3]))).relu()
        features = self.fine(resized(features, (self.shape.lidar_pixels // 4,) * 2)).relu()
        return resized(self.classes(self.last(features).relu()).contiguous(), self.shape.bev_size)


def _mlp(width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, MLP_RATIO * width), nn.ReLU(), nn.Linear(MLP_RATIO * width, outputs))
