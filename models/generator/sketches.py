"""The layout as an input that lines up with the latents.

The road's sketch and the boxes' go through the video's own tokenizer, which leaves the network little to learn. Their
latents lie side by side, and one more channel says how much of each cell the boxes cover.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional

from drivegen.datamodules.rendering.roadside import sketch_roadside
from drivegen.datamodules.rendering.sketch import BACKDROP, sketch_scene
from drivegen.models.generator.conditions import BOXES, EGO, MAP, Given, Setting
from drivegen.models.generator.frames import PIXELS_PER_LATENT, Latents, Video, filled, grouped, to_video

type Drawn = UInt8[Tensor, "B 2 T 3 H W"]  # the road's, and the boxes'


@torch.no_grad()
def encoded_sketches(drawn: Drawn, setting: Setting, encode: Callable[[Video], Latents]) -> Latents:
    road, boxes = drawn.unbind(1)
    cover = grouped(boxes[:, :, 2] != BACKDROP).sum(dim=2, dtype=torch.uint8).float()
    cover = (functional.avg_pool2d(cover, PIXELS_PER_LATENT) / 4).sqrt()
    videos = to_video(road, setting.rig.pose_valid & setting.frames), to_video(boxes, setting.layout.annotated)
    return torch.cat([*(encode(video).float() for video in videos), cover[..., None]], dim=-1)


def shown_sketches(sketches: Latents, setting: Setting, given: Given) -> Latents:
    """Each is zero where what it shows is not given, and has a channel that says whether it is."""
    flags, parts = _shown(given), []
    for sketch, flag in zip(sketches.tensor_split([sketches.shape[-1] // 2], dim=-1), flags, strict=True):
        parts.append(functional.pad(sketch, (0, 1), value=1) * (flag & setting.rig.calibrated).view(-1, 1, 1, 1, 1))
    return torch.cat(parts, dim=-1)


def shown_guides(drawn: Drawn, setting: Setting, given: Given) -> UInt8[Tensor, "B T 9 H W"]:
    """The sketches of the road, the boxes and the roadside, at full size. Each is blank where it is not given."""
    (road, boxes), roadside = drawn.unbind(1), _draw_each(sketch_roadside, setting, drawn.shape[-2:])
    has_pose = setting.rig.pose_valid & setting.frames
    pictures = map(filled, (road, boxes, roadside), (has_pose, setting.layout.annotated, has_pose))
    shows_road, shows_boxes = (flag.view(-1, 1, 1, 1, 1) for flag in _shown(given))
    flags, blanks = (shows_road, shows_boxes, shows_road), (BACKDROP, BACKDROP, 0)
    return torch.cat(list(map(torch.where, flags, pictures, blanks)), dim=2)


def _shown(given: Given) -> tuple[Tensor, Tensor]:
    # The road's sketch moves with the car, so it shows the ego motion too.
    return given[:, MAP] & given[:, EGO], given[:, BOXES]


def shown_channels(latent_channels: int) -> int:
    return 2 * latent_channels + 3


def box_cover(sketches: Latents) -> Float[Tensor, "B t h w"]:
    return sketches[..., -1]


def draw_sketches(setting: Setting, size: tuple[int, ...]) -> Drawn:
    """As a loader's field `sketches`, but of a layout that may have been edited."""
    return _draw_each(sketch_scene, setting, size)


def _draw_each(sketch: Callable[..., np.ndarray], setting: Setting, size: tuple[int, ...]) -> Tensor:
    rigs, layouts = _scenes_of(setting.rig), _scenes_of(setting.layout)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        drawn = np.stack(list(pool.map(sketch, rigs, layouts, repeat(size))))
    return torch.from_numpy(drawn).to(setting.rig.valid.device).movedim(-1, -3)


def _scenes_of(tensors: Any) -> list[Any]:
    columns = (repeat(None) if tensor is None else tensor.cpu().numpy() for tensor in tensors)
    return [type(tensors)(*row) for row in zip(*columns, strict=False)]
