"""Encodes a scene's boxes, road, ego motion, sun and weather together, as tokens.

Shape letters: B scenes, T frames, t latent frames, N tokens, D their width.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn import functional

from drivegen.datamodules.clips.asking import CONDITIONS
from drivegen.datamodules.clips.batch import Conditions, Layout
from drivegen.datamodules.scene.log import Kind
from drivegen.datamodules.scene.planner import Clip
from drivegen.datamodules.scene.road_map import Mark
from drivegen.datamodules.sources.footage import Weather
from drivegen.models.generator.frames import FRAMES_PER_LATENT, grouped, nearest_valid
from drivegen.models.generator.shape import Shape
from drivegen.models.layers import Attention, mlp, waves

BOXES, MAP, EGO, TIME, WEATHER = range(len(CONDITIONS))
WAVES = 4
PLACE_M, SIZE_M = 100.0, 10.0
# Light changes fastest while the sun is near the horizon. These are steps in its elevation, in radians.
TWILIGHT, TWILIGHT_STEP = torch.linspace(-0.3, 0.3, 7).tolist(), 0.05

type Given = Bool[Tensor, "B 5"]  # which of CONDITIONS the generator is shown


class Setting(NamedTuple):
    """All that a generator knows of a scene, which is none of its pixels."""

    rig: Clip
    layout: Layout
    conditions: Conditions

    @property
    def frames(self) -> Bool[Tensor, "B T"]:
        """Those that the log knows anything of."""
        return self.rig.valid | self.layout.annotated


class Context(NamedTuple):
    tokens: Float[Tensor, "B N D"]
    valid: Bool[Tensor, "B N"]
    pooled: Float[Tensor, "B D"]


class ConditionEncoder(nn.Module):
    def __init__(self, shape: Shape, reads_sun: bool) -> None:
        super().__init__()
        self.shape, self.reads_sun, width = shape, reads_sun, shape.condition_width
        self.box = mlp(5 * (2 * WAVES + 1) + 4 + len(Kind), width)
        self.segment = mlp(2 * (2 * WAVES + 1) + 2 + len(Mark), width)
        self.road_queries = nn.Parameter(torch.randn(shape.road_tokens, width))
        self.road_reader = Attention(width, shape.condition_heads)
        self.ego = mlp(FRAMES_PER_LATENT * 7, width)
        self.time = mlp(len(TWILIGHT) + 3 if reads_sun else 2 * WAVES + 1, width)
        self.weather = nn.Linear(len(Weather), width)
        self.frame_positions = nn.Parameter(0.2 * torch.randn(shape.latent_frames, width))
        layer = nn.TransformerEncoderLayer(
            width, shape.condition_heads, 4 * width, 0, "gelu", batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(
            layer, shape.condition_depth, nn.LayerNorm(width), enable_nested_tensor=False
        )
        self.pool = mlp(3 * width, width)

    def known(self, setting: Setting) -> Given:
        """What a log does not say is treated as dropped."""
        rig, layout, conditions = setting
        time = conditions.sun_elevation if self.reads_sun else conditions.local_hour
        columns = layout.annotated.any(1), layout.road_valid.any(1), rig.pose_valid.any(1), time.isfinite()
        return torch.stack([*columns, conditions.weather != Weather.UNKNOWN], dim=1)

    def forward(self, setting: Setting, given: Given) -> Context:
        _, layout, conditions = setting
        time = self.time(self._time_features(conditions) * given[:, TIME, None])
        weather = self.weather(functional.one_hot(conditions.weather * given[:, WEATHER], len(Weather)).float())
        always = torch.cat([self._ego(setting, given[:, EGO]), time[:, None], weather[:, None]], dim=1)
        (boxes, has_box), road = self._boxes(layout), self._road(layout, given[:, MAP])
        masks = (
            has_box & given[:, BOXES, None],
            given[:, MAP, None].expand(road.shape[:2]),
            has_box.new_ones(always.shape[:2]),
        )
        valid = torch.cat(masks, dim=1)
        tokens = self.encoder(torch.cat([boxes, road, always], dim=1) * valid[..., None], src_key_padding_mask=~valid)
        mean = (tokens * valid[..., None]).sum(1) / valid.sum(1, keepdim=True)
        return Context(tokens, valid, self.pool(torch.cat([mean, time, weather], dim=1)))

    def _boxes(self, layout: Layout) -> tuple[Tensor, Tensor]:
        """Of the last annotated frame in each latent frame."""
        scenes = torch.arange(len(layout.boxes), device=layout.boxes.device)[:, None]
        chosen = scenes, nearest_valid(layout.annotated)[:, ::FRAMES_PER_LATENT], slice(self.shape.boxes)
        boxes, kinds = layout.boxes[chosen], functional.one_hot(layout.box_kinds[chosen].long(), len(Kind))
        place, z, size, heading = boxes.split([2, 1, 3, 1], dim=-1)
        bearing = place[..., 1:].atan2(place[..., :1])
        features = (
            waves(torch.cat([place / PLACE_M, size / SIZE_M], dim=-1), WAVES),
            z,
            bearing,
            heading.cos(),
            heading.sin(),
        )
        tokens = self.box(torch.cat([*features, kinds], dim=-1)) + self.frame_positions[:, None]
        return tokens.flatten(1, 2), layout.box_valid[chosen].flatten(1)

    def _road(self, layout: Layout, is_given: Tensor) -> Tensor:
        road, kinds, valid = (
            each[:, : self.shape.segments] for each in (layout.road, layout.road_kinds, layout.road_valid)
        )
        start, end = road.chunk(2, dim=-1)
        features = waves(start / PLACE_M, WAVES), (end - start) / SIZE_M, functional.one_hot(kinds.long(), len(Mark))
        queries = self.road_queries.expand(len(road), -1, -1)
        # Attention over nothing is undefined. The tokens of a road that is not given are masked afterwards.
        keys = self.road_reader.keys_of(self.segment(torch.cat(features, dim=-1)), valid | ~is_given[:, None])
        return queries + self.road_reader(queries, keys)

    def _ego(self, setting: Setting, is_given: Tensor) -> Tensor:
        rig, exists = setting.rig, setting.frames[..., None]
        has_pose = (rig.pose_valid & is_given[:, None])[..., None]
        place, heading = rig.poses.split([2, 1], dim=-1)
        pose = torch.cat([place / SIZE_M, heading.sin() * math.pi, heading.cos()], dim=-1) * has_pose
        frames = torch.cat([pose, has_pose, rig.times[..., None] * exists, exists], dim=-1)
        return self.ego(grouped(frames).flatten(2)) + self.frame_positions

    def _time_features(self, conditions: Conditions) -> Tensor:
        if not self.reads_sun:
            return waves(conditions.local_hour[:, None] / 12 - 1, WAVES).nan_to_num()
        elevation, bearing = conditions.sun_elevation, conditions.sun_bearing
        steps = [((elevation - step) / TWILIGHT_STEP).tanh() for step in TWILIGHT]
        level = elevation.cos()
        return torch.stack([*steps, elevation.sin(), level * bearing.cos(), level * bearing.sin()], dim=1).nan_to_num()


def without(given: Given, names: Sequence[str]) -> Given:
    return given & torch.tensor([name not in names for name in CONDITIONS], device=given.device)


def randomly_dropped(given: Given, share: float) -> Given:
    """Each goes with probability `share`: half of that all at once, which is what guidance sets against the scene."""
    together = torch.rand(len(given), 1, device=given.device) < share / 2
    alone = torch.rand(given.shape, device=given.device) < share / (2 - share)
    return given & ~together & ~alone
