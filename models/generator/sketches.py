"""The layout as an input that lines up with the latents.

The road's sketch and the boxes' go through the video's own tokenizer, which leaves the network little to learn. Their
latents lie side by side, and one more channel says how much of each cell the boxes cover.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from drivegen.datamodules.rendering.sketch import BACKDROP, KIND_COLORS, LAMP_COLORS, sketch_boxes, sketch_road
from drivegen.datamodules.scene.camera import Camera
from drivegen.datamodules.sources.footage import Lamp
from drivegen.models.generator.conditions import BOXES, EGO, MAP, Given, Setting
from drivegen.models.generator.frames import PIXELS_PER_LATENT, Latents, Video, grouped, to_video


@torch.no_grad()
def encoded_sketches(setting: Setting, size: tuple[int, ...], encode: Callable[[Video], Latents]) -> Latents:
    road, boxes = torch.from_numpy(draw_sketches(setting, size)).to(setting.rig.valid.device).movedim(-1, -3)
    cover = grouped(boxes[:, :, 2] != BACKDROP).sum(dim=2, dtype=torch.uint8).float()
    cover = (functional.avg_pool2d(cover, PIXELS_PER_LATENT) / 4).sqrt()
    videos = to_video(road, setting.rig.pose_valid & setting.frames), to_video(boxes, setting.layout.annotated)
    return torch.cat([*(encode(video).float() for video in videos), cover[..., None]], dim=-1)


def shown_sketches(sketches: Latents, setting: Setting, given: Given) -> Latents:
    """Each is zero where what it shows is not given, and has a channel that says whether it is."""
    # The road's sketch moves with the car, so it shows the ego motion too.
    flags = given[:, MAP] & given[:, EGO], given[:, BOXES]
    parts = []
    for sketch, flag in zip(sketches.tensor_split([sketches.shape[-1] // 2], dim=-1), flags, strict=True):
        parts.append(functional.pad(sketch, (0, 1), value=1) * (flag & setting.rig.calibrated).view(-1, 1, 1, 1, 1))
    return torch.cat(parts, dim=-1)


def shown_channels(latent_channels: int) -> int:
    return 2 * latent_channels + 3


def box_cover(sketches: Latents) -> Float[Tensor, "B t h w"]:
    return sketches[..., -1]


def draw_sketches(setting: Setting, size: tuple[int, ...]) -> np.ndarray:
    """[2, B, T, H, W, 3]; blank for a scene without calibration."""
    rig, layout = _in_numpy(setting.rig), _in_numpy(setting.layout)
    drawn = np.full((2, *rig.valid.shape, *size, 3), BACKDROP, np.uint8)
    for scene in np.flatnonzero(rig.calibrated):
        camera, valid = Camera(*(each[scene] for each in Camera.of(rig))), layout.road_valid[scene]
        road = layout.road[scene, valid], layout.road_kinds[scene, valid], layout.ground_z[scene]
        users = layout.boxes[scene], KIND_COLORS[layout.box_kinds[scene]], layout.box_valid[scene]
        lamps = layout.lamps[scene], LAMP_COLORS[layout.lamp_kinds[scene]], layout.lamp_kinds[scene] != Lamp.NONE
        boxes = [np.concatenate(pair, axis=1) for pair in zip(users, lamps, strict=True)]
        drawn[:, scene] = sketch_road(camera, size, rig.poses[scene], *road), sketch_boxes(camera, size, *boxes)
    return drawn


def _in_numpy(tensors: Any) -> Any:
    return type(tensors)(*(None if tensor is None else tensor.cpu().numpy() for tensor in tensors))
