"""What a planner is, and what it is shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from jaxtyping import Bool, Float

from drivegen.datamodules.scene.log import HISTORY_FRAMES, Command, Scene
from drivegen.datamodules.scene.poses import poses_of, poses_to_local

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class EgoHistory[Array]:
    """The ego status that NAVSIM allows a planner: 4 frames at 2 Hz, the scene's own last."""

    poses: Float[Array, "*scenes 4 3"]  # in the scene's ego frame
    velocity: Float[Array, "*scenes 4 2"]  # each in its own frame's
    acceleration: Float[Array, "*scenes 4 2"]
    command: Float[Array, "*scenes 4 4"]  # one-hot: left, straight, right, unknown
    valid: Bool[Array, "*scenes 4"]  # False before the log's start


@dataclass(frozen=True)
class Observation:
    """A batch of scenes as a planner may see them."""

    tokens: Sequence[str]
    ego: EgoHistory[Tensor]
    scenes: Sequence[Scene] = ()  # only for a planner that sets `privileged = True`


class Planner(Protocol):
    def plan(self, observation: Observation) -> Float[Tensor | np.ndarray, "scenes poses 3"]:
        """8 or 10 future poses at 2 Hz, in each scene's ego frame."""


def ego_history(scene: Scene) -> EgoHistory[np.ndarray]:
    numbers = np.arange(scene.frame - HISTORY_FRAMES + 1, scene.frame + 1)
    frames, valid = scene.log.frames[np.maximum(numbers, 0)], numbers >= 0
    poses = poses_of(frames)
    values = (
        poses_to_local(poses[-1], poses),
        frames["velocity"],
        frames["acceleration"],
        np.eye(len(Command))[frames["command"]],
    )
    return EgoHistory(*((value * valid[:, None]).astype(np.float32) for value in values), valid)  # type: ignore[call-arg]
