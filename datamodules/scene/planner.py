"""What a planner is, and what it is shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Bool, Float, UInt8

from drivegen.datamodules.scene.log import FUTURE_FRAMES, HISTORY_FRAMES, TICKS_PER_FRAME, Command, Scene
from drivegen.datamodules.scene.poses import poses_of, poses_to_local

if TYPE_CHECKING:
    from torch import Tensor


class EgoHistory[Array](NamedTuple):
    """The ego status that NAVSIM allows a planner: 4 frames at 2 Hz, the scene's own last."""

    poses: Float[Array, "*scenes 4 3"]  # in the scene's ego frame
    velocity: Float[Array, "*scenes 4 2"]  # each in its own frame's
    acceleration: Float[Array, "*scenes 4 2"]
    command: Float[Array, "*scenes 4 4"]  # one-hot: left, straight, right, unknown
    valid: Bool[Array, "*scenes 4"]  # False before the log's start, or if it has no poses


class Clip(NamedTuple):
    """The front camera's frames up to the scene's moment. A frame that the log lacks is black and not `valid`."""

    video: UInt8[Tensor, "scenes frames 3 height width"]
    times: Float[Tensor, "scenes frames"]  # as recorded, in seconds from the scene's moment
    valid: Bool[Tensor, "scenes frames"]
    poses: Float[Tensor, "scenes frames 3"]  # in the scene's ego frame
    pose_valid: Bool[Tensor, "scenes frames"]
    intrinsics: Float[Tensor, "scenes 4"]  # these four are a Camera's, if `calibrated`
    rotation: Float[Tensor, "scenes 3 3"]
    translation: Float[Tensor, "scenes 3"]
    distortion: Float[Tensor, "scenes 5"]
    calibrated: Bool[Tensor, " scenes"]


@dataclass(frozen=True)
class Observation:
    """A batch of scenes as a planner may see them."""

    tokens: Sequence[str]
    ego: EgoHistory[Tensor]
    # Each of these three is there only for a planner that names it in its `sensors`.
    view: UInt8[Tensor, "scenes 3 height width"] | None = None
    lidar: Float[Tensor, "scenes 1 ahead across"] | None = None
    clip: Clip | None = None
    scenes: Sequence[Scene] = ()  # only for a planner that sets `privileged = True`


class Planner(Protocol):
    def plan(self, observation: Observation) -> Float[Tensor | np.ndarray, "scenes poses 3"]:
        """8 or 10 future poses at 2 Hz, in each scene's ego frame."""


@runtime_checkable
class SamplingPlanner(Planner, Protocol):
    def sample(
        self, observation: Observation, samples: int, temperature: float, seed: int
    ) -> Float[Tensor | np.ndarray, "scenes samples poses 3"]:
        """Plans drawn at random. Each scene's depend on `seed` and its token alone: see `seeds.scene_random`."""


class Present(Protocol):
    """A batch of simulated scenes. A privileged planner with a method `drive(present)` is given this in closed loop."""

    def logged_drive(self) -> Float[np.ndarray, "scenes 51 3"]:
        """Where the logged car is now, and at each tick of the next 5 s, in the simulated car's frame."""

    def surroundings(self) -> Float[np.ndarray, "scenes features"]:
        """Speed and acceleration, then the route ahead, its limit and lights, and the nearest objects."""


def at_2_hz[Array: (np.ndarray, "Tensor")](plans: Array) -> Array:
    """[..., poses, 3] from 2 Hz or 10 Hz; at 10 Hz, with or without a start of their own."""
    poses = plans.shape[-2]
    first = poses % TICKS_PER_FRAME + TICKS_PER_FRAME - 1
    return plans if poses <= FUTURE_FRAMES else plans[..., first::TICKS_PER_FRAME, :]


def logged_future(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """10 poses, and which of them the log has."""
    known, poses = scene.future, np.zeros((FUTURE_FRAMES, 3), np.float32)
    poses[: len(known)] = known
    return poses, np.arange(FUTURE_FRAMES) < len(known)


def ego_history(scene: Scene) -> EgoHistory[np.ndarray]:
    numbers = np.arange(scene.frame - HISTORY_FRAMES + 1, scene.frame + 1)
    frames = scene.log.frames[np.maximum(numbers, 0)]
    return history_of(frames, (numbers >= 0) & frames["has_pose"])


def history_of(frames: np.ndarray, valid: np.ndarray) -> EgoHistory[np.ndarray]:
    """From a log's frames, [..., 4]."""
    poses = poses_of(frames)
    values = (
        poses_to_local(poses[..., -1:, :], poses),
        frames["velocity"],
        frames["acceleration"],
        np.eye(len(Command))[frames["command"]],
    )
    return EgoHistory(*((value * valid[..., None]).astype(np.float32) for value in values), valid)  # type: ignore[call-arg]
