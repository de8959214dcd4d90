"""Planners that learn nothing."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.log import FRAME_S
from drivegen.datamodules.scene.planner import Observation


@dataclass(frozen=True)
class ConstantVelocity:
    """Straight ahead at the present speed."""

    poses: int = 8

    def plan(self, observation: Observation) -> Tensor:
        speed = observation.ego.velocity[:, -1].norm(dim=-1)
        plans = speed.new_zeros(len(speed), self.poses, 3)
        plans[..., 0] = speed[:, None] * torch.arange(1, self.poses + 1, device=speed.device) * FRAME_S
        return plans


@dataclass(frozen=True)
class Human:
    """What the logged driver went on to do."""

    poses: int = 8
    privileged = True

    def plan(self, observation: Observation) -> np.ndarray:
        futures = [scene.future[: self.poses] for scene in observation.scenes]
        if short := [
            token for token, future in zip(observation.tokens, futures, strict=True) if len(future) < self.poses
        ]:
            raise InputError(f"The log of scene {short[0]} ends within {self.poses} poses. Use another planner.")
        return np.stack(futures)
