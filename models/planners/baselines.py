"""Planners that learn nothing."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from drivegen.datamodules.errors import InputError, check_number
from drivegen.datamodules.scene.log import FRAME_S
from drivegen.datamodules.scene.planner import Observation, Present


@dataclass(frozen=True)
class ConstantVelocity:
    """Straight ahead at the present speed, or gaining speed steadily. Braking ends at a standstill."""

    poses: int = 8
    acceleration_mps2: float = 0.0

    def __post_init__(self) -> None:
        check_number("model.acceleration_mps2", self.acceleration_mps2, -10, 10)

    def plan(self, observation: Observation) -> Tensor:
        speed = observation.ego.velocity[:, -1].norm(dim=-1)
        plans = speed.new_zeros(len(speed), self.poses, 3)
        times = torch.arange(1, self.poses + 1, device=speed.device) * FRAME_S
        if self.acceleration_mps2 < 0:
            times = times.minimum(speed[:, None] / -self.acceleration_mps2)
        plans[..., 0] = (speed[:, None] + self.acceleration_mps2 / 2 * times) * times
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

    def drive(self, present: Present) -> np.ndarray:
        return present.logged_drive()
