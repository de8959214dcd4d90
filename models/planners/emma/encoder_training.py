"""Trains the small base's vision encoder, which has no pretrained weights, before the planner freezes it.

Every frame of a clip is an example, since the clip's poses and the logged future say where the car went from there.
The encoder learns the road ahead, the speeds that followed, and the class of each patch. The heads are not kept.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from drivegen.datamodules.clips.batch import Batch
from drivegen.datamodules.errors import check_number
from drivegen.datamodules.rendering.casting import Label
from drivegen.datamodules.scene.log import FRAME_S, FUTURE_FRAMES, HISTORY_FRAMES, Command
from drivegen.datamodules.scene.planner import Observation
from drivegen.datamodules.scene.poses import wrap_angles
from drivegen.models.planners.emma.collage import resized
from drivegen.models.planners.emma.headings import with_headings
from drivegen.models.planners.emma.small import FRAME_PIXELS, ROWS, small_base
from drivegen.models.planners.learned import LearnedPlanner

# The road is described by the path's heading at each of these distances along it.
MARK_STEP_M = 2.5
MARKS_M = MARK_STEP_M * np.arange(1, 21)
SPEED_SCALE_MPS = 5.0
# Classes are predicted for squares of this many pixels, from features that each cover a patch.
SQUARE, PATCH = 4, 8
HEAD_WIDTH = 256
ROAD_WEIGHT, SPEED_WEIGHT, CLASS_WEIGHT = 10.0, 0.7, 1.0
# Road users are a few pixels each, and matter most.
ROAD_USERS, ROAD_USER_WEIGHT = [Label.VEHICLE, Label.PEDESTRIAN], 5.0


class Examples(NamedTuple):
    """What the driver knew and did, for some frames of each clip."""

    command: Float[Tensor, "frames 4"]
    speed: Float[Tensor, " frames"]
    headings: Float[Tensor, "frames marks"]  # NaN beyond the logged drive, as are the speeds
    speeds: Float[Tensor, "frames 10"]  # the mean of each half second


class EncoderTraining(LearnedPlanner):
    """Also plans, from the last frame alone, so that validation can say how much the encoder sees."""

    sensors, target_fields = ("clip",), ("classes",)

    def __init__(self, base: Mapping[str, int], frames: int = 8, **training: Any) -> None:
        super().__init__(poses=FUTURE_FRAMES, **training)
        check_number("model.frames", frames, 1, 129, whole=True)
        self.frames, parts = frames, small_base(**base).model.model
        self.vision_tower, self.multi_modal_projector = parts.vision_tower, parts.multi_modal_projector
        self.road_head = _head(base["width"] + len(Command), len(MARKS_M))
        self.speed_head = _head(base["width"] + len(Command) + 1, FUTURE_FRAMES)
        self.class_head = nn.Conv2d(2 * base["channels"], len(Label) * (PATCH // SQUARE) ** 2, 1)

    def forward(self, strips: Tensor, command: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.vision_tower.fine((2 * strips - 1).contiguous(memory_format=torch.channels_last))
        known = torch.cat([self.multi_modal_projector(self.vision_tower.coarse(fine)), command], dim=1)
        changes = self.speed_head(torch.cat([known, speed[:, None] / SPEED_SCALE_MPS - 1], dim=1)).float()
        classes = functional.pixel_shuffle(self.class_head(fine), PATCH // SQUARE)
        return self.road_head(known).float().cumsum(1) / 10, speed[:, None] + changes.cumsum(1), classes

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.clip is not None
        assert batch.classes is not None
        # Frames that a clip lacks are drawn only if it has no other, and then have no targets.
        chosen = torch.multinomial(
            (batch.clip.valid & batch.clip.pose_valid) + 1e-9, min(self.frames, batch.classes.shape[1])
        )
        rows = torch.arange(len(chosen), device=self.device)[:, None]
        examples = Examples(*(each.to(self.device) for each in examples_of(batch, chosen.tolist())))
        strips = _disturbed(_strips(batch.clip.video[rows, chosen].flatten(0, 1)))
        headings, speeds, classes = self(strips, examples.command, examples.speed)
        labels = functional.interpolate(batch.classes[rows, chosen], FRAME_PIXELS // SQUARE, mode="nearest-exact")
        labels = labels.flatten(0, 1)[:, ROWS.start // SQUARE : ROWS.stop // SQUARE].long()
        weights = torch.ones(len(Label), device=self.device)
        weights[ROAD_USERS] = ROAD_USER_WEIGHT
        return {
            "road": ROAD_WEIGHT * _mean_error(headings, examples.headings),
            "speed": SPEED_WEIGHT * _mean_error(speeds, examples.speeds),
            "classes": CLASS_WEIGHT * functional.cross_entropy(classes, labels, weights),
        }

    def plan(self, observation: Observation) -> Tensor:
        assert observation.clip is not None
        ego = observation.ego
        outputs = self(_strips(observation.clip.video[:, -1]), ego.command[:, -1], ego.velocity[:, -1].norm(dim=-1))
        headings, steps = outputs[0].cpu().numpy(), outputs[1].clamp(min=0).cpu().numpy() * FRAME_S
        halfway = steps.cumsum(1) - steps / 2
        bearings = np.stack(
            [np.interp(at, [0, *MARKS_M], [0, *road]) for at, road in zip(halfway, headings, strict=True)]
        )
        paths = np.cumsum(steps[..., None] * np.stack([np.cos(bearings), np.sin(bearings)], axis=-1), axis=1)
        return torch.from_numpy(with_headings(paths)).float()


def examples_of(batch: Batch, chosen: list[list[int]]) -> Examples:
    assert batch.clip is not None
    clip, future = batch.clip, batch.future
    ahead = FRAME_S * torch.arange(1, FUTURE_FRAMES + 1, device=clip.times.device).expand(len(chosen), -1)
    all_times, all_poses, all_valid = (
        torch.cat(pair, dim=1).cpu().numpy()
        for pair in ((clip.times, ahead), (clip.poses, future.poses), (clip.pose_valid, future.valid))
    )
    commands, rows = batch.ego.command.cpu().numpy(), []
    for scene, frames in enumerate(chosen):
        valid = all_valid[scene]
        times, poses = all_times[scene, valid], all_poses[scene, valid]
        driven = np.cumsum(np.linalg.norm(np.diff(poses[:, :2], axis=0, prepend=poses[:1, :2]), axis=1))
        headings, speeds = np.unwrap(poses[:, 2]), np.gradient(driven, times) if len(times) > 1 else driven
        for frame in frames:
            now = all_times[scene, frame] if valid[frame] else np.nan
            along = _at(now + FRAME_S * np.arange(FUTURE_FRAMES + 1), times, driven)
            road = wrap_angles(_at(along[0] + MARKS_M, driven, headings) - all_poses[scene, frame, 2])
            speed = np.nan_to_num(_at(now, times, speeds))
            nearest = max(HISTORY_FRAMES - 1 + round(all_times[scene, frame] / FRAME_S), 0)
            rows.append((commands[scene, nearest], speed, road, np.diff(along) / FRAME_S))
    return Examples(*(torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*rows, strict=True)))


def _at(places: Any, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.interp(places, known, values, right=np.nan) if len(known) else places * np.nan


def _head(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, HEAD_WIDTH), nn.GELU(), nn.Linear(HEAD_WIDTH, outputs))


def _mean_error(predicted: Tensor, logged: Tensor) -> Tensor:
    known = ~logged.isnan()
    return (predicted[known] - logged[known]).abs().sum() / known.sum().clamp(min=1)


def _strips(frames: Tensor) -> Tensor:
    if frames.shape[-2:] != (FRAME_PIXELS, FRAME_PIXELS):
        frames = resized(frames, FRAME_PIXELS)
    return frames[..., ROWS, :] / 255


def _disturbed(strips: Tensor) -> Tensor:
    """Other colours, and for half of the frames less detail, as in generated video. So the encoder goes by shapes."""
    strips, count = strips.contiguous(memory_format=torch.channels_last), len(strips)
    with torch.autocast(strips.device.type, enabled=False):
        for part in torch.randperm(count, device=strips.device)[: count // 2].chunk(2):
            size = [round(side / (1.2 + 1.8 * torch.rand(()).item())) for side in strips.shape[-2:]]
            small = functional.interpolate(strips[part], size, mode="bilinear", antialias=True)
            strips[part] = functional.interpolate(small, strips.shape[-2:], mode="bilinear")
        gain = (0.25 * torch.randn(count, 1, 1, device=strips.device)).exp()
        mixing = gain * (torch.eye(3, device=strips.device) + 0.08 * torch.randn(count, 3, 3, device=strips.device))
        offset = 0.04 * torch.randn(count, 1, 1, device=strips.device)
        pixels = torch.baddbmm(offset, strips.movedim(1, -1).flatten(1, 2), mixing).clamp_(0, 1)
    return pixels.unflatten(1, strips.shape[-2:]).movedim(-1, 1)
